"""Talking to Kafka, and guarding against aiokafka's traps."""

"""Events and records in Avro."""

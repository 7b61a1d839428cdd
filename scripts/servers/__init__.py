"""Real Kafka, etcd and InfluxDB as processes on loopback, each in a folder of its own."""

from scripts.servers.etcd import EtcdServer
from scripts.servers.influx import InfluxServer
from scripts.servers.kafka import KafkaCluster
from scripts.servers.process import Process, ServerError, answers, free_port

__all__ = ["EtcdServer", "InfluxServer", "KafkaCluster", "Process", "ServerError", "answers", "free_port"]

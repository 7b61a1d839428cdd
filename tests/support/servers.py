"""Real servers and programs for tests. What is not installed skips the test, or fails it when `CI` is set."""

import os

import pytest

from scripts.programs import Missing, locate
from scripts.servers import EtcdServer, InfluxServer, KafkaCluster, Process, answers, free_port

__all__ = ["Process", "answers", "etcd_server", "free_port", "influx_server", "kafka_cluster", "require"]


def require(name):
    """The path of a program of `scripts.programs.PROGRAMS`; for `kafka` and `avro`, a Java class path."""
    try:
        return locate(name)
    except Missing as error:
        reason = str(error)
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def kafka_cluster(folder, **options):
    require("java")
    require("kafka")
    return KafkaCluster(folder, **options)


def etcd_server(folder, **options):
    require("etcd")
    require("etcdctl")
    return EtcdServer(folder, **options)


def influx_server(folder, **options):
    require("influxd")
    return InfluxServer(folder, **options)

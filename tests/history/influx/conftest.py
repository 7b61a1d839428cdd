import uuid

import pytest

from keystate.history.influx import InfluxSettings, InfluxWriter
from tests.support.servers import influx_server


@pytest.fixture(scope="session")
def influxdb(tmp_path_factory):
    with influx_server(tmp_path_factory.mktemp("influxdb")) as server:
        yield server


@pytest.fixture
def bucket(influxdb):
    name = uuid.uuid4().hex
    influxdb.create(name)
    return name


@pytest.fixture
async def writer(influxdb, bucket):
    writer = InfluxWriter(InfluxSettings(influx_url=influxdb.url, influx_bucket=bucket))
    yield writer
    await writer.close()


@pytest.fixture
def query(influxdb, bucket):
    return lambda influxql: influxdb.query(influxql, bucket)

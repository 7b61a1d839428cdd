"""Avro in the Schema Registry's framing. The registry is a stand-in that answers as its API's reference says."""

import json
from base64 import b64encode
from datetime import UTC, datetime
from io import BytesIO
from types import SimpleNamespace

import pytest
from fastavro import schemaless_writer

from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.services.collector.reports import Sorting
from keystate.runtime.cluster.services.collector.schema_registry import SchemaRegistry
from keystate.runtime.cluster.settings import KafkaSettings
from tests.support import ROOT
from tests.support.cluster import Cluster, eventually
from tests.support.cluster_load import RULES
from tests.support.receiver import Receiver

PUBLISHED = json.loads((ROOT / "schemas" / "event.state.avsc").read_text())
FIELDS = [
    *({"name": name, "type": "string"} for name in ("scope", "run", "state")),
    {"name": "value", "type": "double"},
    {"name": "time", "type": ["null", {"type": "long", "logicalType": "timestamp-micros"}], "default": None},
]
OWN_DESIGN = {"type": "record", "name": "com.example.Report", "fields": FIELDS}
SHORTER = {**OWN_DESIGN, "name": "StateEvent"}
REPORT = {
    "scope": "shop",
    "run": "r",
    "state": "quality",
    "value": 0.5,
    "time": datetime.fromtimestamp(1_700_000_000, UTC),
}


def framed(schema, data):
    body = BytesIO()
    schemaless_writer(body, schema, data)
    return b"\0" + (7).to_bytes(4) + body.getvalue()


async def entries(registry, *values, **settings):
    settings = KafkaSettings(schema_registry_url=registry and registry.url, **settings)
    messages = [
        SimpleNamespace(offset=offset, timestamp=1_800_000_000_000, timestamp_type=1, value=value, headers=())
        for offset, value in enumerate(values)
    ]
    sorting = Sorting(settings, 0, 1)
    sorting.add(messages, await SchemaRegistry(settings).unframe(messages))
    return sorting.batches(0)[0].entries


def holding(schema, status=200):
    return Receiver(status=status, reply=json.dumps({"schema": json.dumps(schema)}).encode())


@pytest.mark.parametrize("schema", [PUBLISHED, SHORTER, OWN_DESIGN])
async def test_an_event_is_read_by_its_writers_schema_which_is_fetched_once(schema):
    with holding(schema) as registry:
        value = framed(schema, REPORT)
        *events, cut = await entries(
            registry, value, value, value[:12], schema_registry_user="key", schema_registry_password="secret"
        )
    assert [(event.run, event.state, event.value, event.time) for event in events] == [
        ("r", "quality", 0.5, 1_700_000_000_000)
    ] * 2
    assert "garbled" in cut.reason
    (request,) = registry.requests
    assert (request.path, request.headers["authorization"]) == (
        "/schemas/ids/7",
        "Basic " + b64encode(b"key:secret").decode(),
    )


@pytest.mark.parametrize(
    ("schema", "status", "reason"),
    [
        (SHORTER, 404, "has no schema 7"),
        ("string", 200, "not one Avro record"),
        ({**SHORTER, "fields": [*FIELDS, {"name": "colour", "type": "string"}]}, 200, "colour"),
    ],
)
async def test_what_cannot_be_read_is_rejected_with_the_reason(schema, status, reason):
    with holding(schema, status) as registry:
        (rejection,) = await entries(registry, framed(SHORTER, REPORT))
    assert reason in rejection.reason


async def test_a_missing_or_wrong_setting_is_named():
    assert "KEYSTATE_SCHEMA_REGISTRY_URL" in (await entries(None, framed(SHORTER, REPORT)))[0].reason
    with holding(SHORTER, 401) as registry, pytest.raises(Halt, match="KEYSTATE_SCHEMA_REGISTRY_PASSWORD"):
        await entries(registry, framed(SHORTER, REPORT))


@pytest.mark.cluster
def test_reports_in_a_schema_registrys_framing_wait_for_the_registry(tmp_path):
    with (
        Receiver(status=503, reply=b"away") as registry,
        Cluster(tmp_path, RULES, partitions=1, schema_registry_url=registry.url) as cluster,
    ):
        cluster.start("collector", "engine")
        value = framed(OWN_DESIGN, {"scope": "load", "run": "r", "state": "quality", "value": 0.9})
        cluster.report(value)
        eventually(lambda: registry.requests)
        registry.status, registry.reply = 200, json.dumps({"schema": json.dumps(OWN_DESIGN)}).encode()
        eventually(lambda: [record for record in cluster.topic("records") if record.get("status") == "healthy"])
        assert cluster.messages("rejected") == []

"""Writes `stored-1.json`, which every later release must read: python -m tests.runtime.cluster.sample

Do not run it again once the formats are released. A new version of a format gets a new file.
"""

import json
import random
from pathlib import Path

import msgspec

from keystate.collector.avro.encoding import writing_form
from keystate.collector.avro.events import decode_avro_event
from keystate.collector.avro.schema import _at_each_any
from keystate.messages.events import BaseEvent, RunRef
from keystate.messages.log import ChildStarted, Rejection, encode_entry
from keystate.messages.records import encode_record
from keystate.runtime.cluster.topics import output
from scripts.avro_schemas import SENDABLE, schemas
from tests.runtime.cluster.made_up import MadeUp
from tests.support.histories import random_history
from tests.support.transcripts import SCOPE, event

PATH = Path(__file__).with_name("stored-1.json")


def as_avro(event):
    convert = _at_each_any(msgspec.inspect.type_info(type(event)), _wrapped) or dict
    return writing_form(type(event)).write(convert(msgspec.to_builtins(event)))


def _wrapped(value):
    plain = not isinstance(value, dict | list | tuple) and (type(value) is not int or -(2**63) <= value < 2**63)
    return value if plain else {"json": msgspec.json.encode(value).decode()}


def long_history():
    """Long enough to give every kind of record."""
    history = random_history(random.Random(3), 1500)
    history.append(event(history[-1].received, {"run": "mother", "type": "start"}))
    history.append(
        ChildStarted(
            id="1", received=history[-1].received, scope=SCOPE, run="mother", child=RunRef(scope=SCOPE, run="kid")
        )
    )
    disputed = (
        {"state": "facts", "value": 1},
        {"type": "handoff", "edge": "onward", "payload": 1, "context": {"claims": {"c": [1]}}, "authority": {}},
        {"type": "challenge", "agent": "b", "claim": "c", "counter_evidence": {"rows": 0}},
    )
    history += [event(history[-1].received, {"run": "disputed", **fields}) for fields in disputed]
    return [*history, Rejection(reason="no JSON", raw="{", where="here", received=history[-1].received)]


def main():
    history = long_history()
    events = {type(e): as_avro(e) for e in history if isinstance(e, BaseEvent) and type(e) in SENDABLE}
    records = {type(record): record for record in MadeUp(gap="10s").feed(history).records}
    short = MadeUp(gap="10s").feed(random_history(random.Random(5), 12)[:-1])
    sample = {
        "schemas": schemas(),
        "events": {raw.hex(): json.loads(encode_entry(decode_avro_event(raw))) for raw in events.values()},
        "records": {output.encode_avro(r).hex(): json.loads(encode_record(r)) for r in records.values()},
        "log": [[message.timestamp, message.value.hex()] for message in short.log],
        "log_gives": [record.hash for record in short.records],
        "state": {key.decode(): value.hex() for key, value in short.stored.items()},
    }
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(part)}" for name, part in sample.items())
    PATH.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()

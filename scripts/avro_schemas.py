"""Writes the Avro schemas of events and records from their definitions: python -m scripts.avro_schemas

A schema that this replaces is kept in the package, so that messages written with it stay readable. Before a schema
has ever been released, `--forget` drops it instead.
"""

import json
import sys
from pathlib import Path
from typing import Any

from keystate.collector.avro.encoding import RETIRED, header_of
from keystate.collector.avro.events import SENDABLE
from keystate.collector.avro.schema import schema_of
from keystate.runtime.cluster.topics.output import KINDS

FOLDER = Path(__file__).resolve().parent.parent / "schemas"


def schemas() -> dict[str, Any]:
    return {
        f"{family}.{message.__struct_config__.tag}.avsc": schema_of(message)
        for family, messages in (("event", SENDABLE), ("record", KINDS))
        for message in messages
    }


def main(*, forget: bool) -> None:
    retired = json.loads(RETIRED.read_bytes())
    for name, schema in schemas().items():
        path = FOLDER / name
        if path.exists() and not forget and header_of(old := json.loads(path.read_bytes())) != header_of(schema):
            retired.append(old)
        path.write_text(f"{json.dumps(schema, indent=2, ensure_ascii=False)}\n", encoding="utf-8")
    Path(str(RETIRED)).write_text(f"{json.dumps(retired, indent=2)}\n")


if __name__ == "__main__":
    main(forget="--forget" in sys.argv)

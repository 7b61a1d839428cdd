"""Adds new events and fields to schemas/keystate.proto, and writes its Python code: python -m scripts.protobuf_code

It only ever appends to a message, so a field keeps its number.
"""

import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from keystate.collector.events.wire import TYPES
from keystate.messages.events import BaseEvent
from keystate.messages.fields import Sent, fields_of

ROOT = Path(__file__).resolve().parent.parent
SCHEMAS = ROOT / "schemas"
PROTO = SCHEMAS / "keystate.proto"
FOLDER = ROOT / "services" / "keystate" / "collector" / "protobuf"

# protoc's check would demand the newest protobuf of every agent that installs the SDK, whose other libraries often
# forbid it. The rest of the file is a serialised descriptor, which the oldest protobuf that we allow reads as well.
_VERSION_CHECK = re.compile(
    r"^(?:# Protobuf Python Version.*?|from google.protobuf import runtime_version.*?|_runtime_version\..*?^\))\n",
    re.MULTILINE | re.DOTALL,
)
_PROTO_TYPES = {
    **dict.fromkeys(("id", "text", "choice"), "string"),
    **dict.fromkeys(("json", "object"), "Value"),
    **dict.fromkeys(("time", "due"), "google.protobuf.Timestamp"),
    "duration": "google.protobuf.Duration",
    "flag": "optional bool",
    "count": "optional uint64",
    "number": "optional double",
}


def completed(proto: str, types: Mapping[str, type[Struct]] = TYPES) -> str:
    common = fields_of(BaseEvent)
    proto = _with_fields(proto, "Event", common)
    for tag, event in types.items():
        proto = _with_field(proto, "Event", tag.title(), tag, in_oneof=True)
        own = [field for field in fields_of(event) if field not in common]
        proto = _with_fields(_with_message(proto, tag.title(), event), tag.title(), own)
    return proto


def _with_message(proto: str, name: str, message: type) -> str:
    if f"\nmessage {name} {{" in proto:
        return proto
    comment = f"// {message.__doc__.splitlines()[0]}\n" if message.__doc__ else ""
    return f"{proto}\n{comment}message {name} {{\n}}\n"


def _with_fields(proto: str, message: str, fields: Iterable[Sent]) -> str:
    for field in fields:
        if field.kind == "struct":
            name = field.type.__name__
            proto = _with_fields(_with_message(proto, name, field.type), name, fields_of(field.type))
            proto = _with_field(proto, message, name, field.name)
        elif field.kind != "never":
            proto = _with_field(proto, message, _PROTO_TYPES[field.kind], field.name)
    return proto


def _with_field(proto: str, message: str, kind: str, name: str, *, in_oneof: bool = False) -> str:
    start = proto.index(f"\nmessage {message} {{")
    end = proto.index("\n}", start)
    numbers = dict(re.findall(r"(\w+) = (\d+);", proto[start:end]))
    if name in numbers:
        return proto
    at, indent = (proto.index("\n  }", start), "    ") if in_oneof else (end, "  ")
    return f"{proto[:at]}\n{indent}{kind} {name} = {max(map(int, numbers.values()), default=0) + 1};{proto[at:]}"


def generated() -> dict[str, str]:
    with TemporaryDirectory() as folder:
        outputs = [f"--python_out={folder}", f"--pyi_out={folder}"]
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, "keystate.proto"], cwd=SCHEMAS, check=True
        )
        code, types = (Path(folder, f"keystate_pb2.{end}").read_text(encoding="utf-8") for end in ("py", "pyi"))
    return {"keystate_pb2.py": _VERSION_CHECK.sub("", code), "keystate_pb2.pyi": f"# mypy: ignore-errors\n{types}"}


if __name__ == "__main__":
    PROTO.write_text(completed(PROTO.read_text(encoding="utf-8")), encoding="utf-8")
    for file, text in generated().items():
        (FOLDER / file).write_text(text, encoding="utf-8")

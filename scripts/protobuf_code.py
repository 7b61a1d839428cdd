"""Writes the Python code of schemas/keystate.proto: python -m scripts.protobuf_code"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
SCHEMAS = ROOT / "schemas"
FOLDER = ROOT / "services" / "keystate" / "collector" / "protobuf"

# protoc's check would demand the newest protobuf of every agent that installs the SDK, whose other libraries often
# forbid it. The rest of the file is a serialised descriptor, which the oldest protobuf that we allow reads as well.
_VERSION_CHECK = re.compile(
    r"^(?:# Protobuf Python Version.*?|from google.protobuf import runtime_version.*?|_runtime_version\..*?^\))\n",
    re.MULTILINE | re.DOTALL,
)


def generated() -> dict[str, str]:
    with TemporaryDirectory() as folder:
        outputs = [f"--python_out={folder}", f"--pyi_out={folder}"]
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, "keystate.proto"], cwd=SCHEMAS, check=True
        )
        code, types = (Path(folder, f"keystate_pb2.{end}").read_text(encoding="utf-8") for end in ("py", "pyi"))
    return {"keystate_pb2.py": _VERSION_CHECK.sub("", code), "keystate_pb2.pyi": f"# mypy: ignore-errors\n{types}"}


if __name__ == "__main__":
    for file, text in generated().items():
        (FOLDER / file).write_text(text, encoding="utf-8")

"""Fuzzes the readers of events, bodies, files and transcripts: python fuzz/readers.py -max_total_time=60

Whatever the bytes, a reader gives entries or its own refusal; the fast path agrees with the general one; and what was
read comes back the same from an export. Add each finding to tests/collector/test_findings.py.
"""

import sys
import tempfile
from pathlib import Path

import atheris
from harness import ROOT, fuzz

with atheris.instrument_imports(include=["keystate"]):
    sys.path.insert(0, str(ROOT))
    from tests.support.readers import SEEDS, check_readers

TOKENS = (
    *('"scope"', '"run"', '"type"', '"time"', '"received"', '"value"', '"error"', '"due"', '"validations"', '"role"'),
    *("null", "true", "NaN", "1e999", "18446744073709551616", "\\ud800", "\\u0000", "9999-12-31T23:59:59Z", "0,5", "%"),
)
FILES = [
    b"\xef\xbb\xbfsep=,\r\nscope,run,type,name,error.kind,cost,time\r\n"
    b's,7,step,caf\xe9,x,"1,234.5",2026-03-01 10:00 +01\r\n',
    b"Scope\tRun\tState\tValue\tTimestamp\ns\t1\tx\tTRUE\t13/04/2026 1:05 PM\ns\t1\tx\t1e3\t1772359200000\n",
    b"| scope | run | state | value |\n|---|---|---|---|\n| s | r | x | 1 |\n",
    b'```json\n[{"scope": "s", "run": 1,\n "state": "x", "value": [1], "time": 1.5},\n// no\n{"scope": "s"},]\n```',
    b'[{"role": "user"}, {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f"}]}]',
]


if __name__ == "__main__":
    with tempfile.NamedTemporaryFile(prefix="keystate-fuzz-") as file:
        fuzz("readers", lambda data: check_readers(data, Path(file.name)), [*SEEDS, *FILES], TOKENS, 2048)

"""Fuzzes the readers of events, bodies, files and transcripts: python fuzz/readers.py -max_total_time=60

Whatever the bytes, a reader gives entries or its own refusal; the fast path agrees with the general one; and what was
read comes back the same from an export. Add each finding to tests/collector/test_findings.py.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["keystate"]):
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from tests.support.readers import SEEDS, check_readers

TOKENS = (
    *('"scope"', '"run"', '"type"', '"time"', '"received"', '"value"', '"error"', '"due"', '"validations"', '"role"'),
    *("null", "true", "NaN", "1e999", "18446744073709551616", "\\ud800", "\\u0000", "9999-12-31T23:59:59Z", "0,5", "%"),
)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for number, seed in enumerate(SEEDS):
            (corpus / str(number)).write_bytes(seed)
        words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in TOKENS))
        arguments = [sys.argv[0], f"-dict={words}", "-timeout=10", "-max_len=2048", *sys.argv[1:], str(corpus)]
        atheris.Setup(arguments, lambda data: check_readers(data, Path(folder, "input")))
        with suppress(KeyboardInterrupt):
            atheris.Fuzz()


if __name__ == "__main__":
    main()

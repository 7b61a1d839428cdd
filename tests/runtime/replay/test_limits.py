"""Input far past each limit, given to a real process that the system stops if it tries to take it all in."""

import gzip
import json
import os
import resource
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")

MIB = 2**20
CAPS = {resource.RLIMIT_DATA: 256 * MIB, resource.RLIMIT_CPU: 20}
HEAD = "version: 1\nscope: s\n"
COSTLY = "sum(1 for a in value for b in value for c in value for d in value) > 0"
RULES = f"{HEAD}states:\n  x:\n    criteria:\n      healthy: {COSTLY}\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHECK, REPLAY, IMPORT = "check input", "replay --rules s.yaml input", "import chat input"


def bomb(piece):
    """A thousand times the piece, in about the room of one."""
    return gzip.compress(piece) * 1000


def report(value):
    return b'{"scope":"s","run":"r","state":"x","time":1,"value":%b}\n' % value


def as_test(entries):
    return json.dumps({"version": 1, "tests": [{"name": "n", "timeline": [*entries, {"expect": {"run": "live"}}]}]})


CASES = {
    "endless rules": ("check /dev/zero", str, "larger than 512 KiB"),
    "gzipped rules": (CHECK, lambda: bomb(b"#" * MIB), "larger than 512 KiB"),
    "nested rules": (CHECK, lambda: HEAD + "a: " + "[" * 400_000, "more than 64 levels"),
    "tiny values": (CHECK, lambda: HEAD + "a: [" + "1," * 200_000 + "]", "more than 50,000 values"),
    "aliases": (CHECK, lambda: HEAD + ALIASES, "aliases written out"),
    "long expression": (CHECK, lambda: HEAD + "score: " + "1+" * 100_000 + "1", "10,000 characters"),
    "nested expression": (CHECK, lambda: HEAD + "score: " + "(" * 900 + "1" + ")" * 900, "nested"),
    "costly expression": (REPLAY, lambda: report(str(list(range(5000))).encode()), "x failed"),
    "large event": (REPLAY, lambda: report(b'"%b"' % (b"x" * 20 * MIB)), "over the limit of 512 KiB"),
    "nested event": (REPLAY, lambda: report(b"[" * 200_000 + b"]" * 200_000), "nested"),
    "nested array": (REPLAY, lambda: b'[{"value":' + b"[" * 4 * MIB, "nested thousands of levels"),
    "gzipped events": (REPLAY, lambda: bomb(b" " * MIB), "expands to over 500 times"),
    "gzipped chats": (IMPORT, lambda: bomb(b" " * MIB), "expands to over 500 times"),
    "gzipped records": ("audit s r --file input", lambda: bomb(b" " * MIB), "expands to over 500 times"),
    "repeats": ("test", lambda: as_test([{"state": "x", "value": [], "repeat": 10_000}] * 500), "limit is 100,000"),
}


def capped():
    for kind, most in CAPS.items():
        resource.setrlimit(kind, (most, most))


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_within_the_caps(tmp_path, case):
    words, make, said = CASES[case]
    content = make()
    (tmp_path / "s.yaml").write_text(RULES)
    (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
    (tmp_path / "s.test.yaml").symlink_to("input")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KEYSTATE_")}
    command = [sys.executable, "-m", "keystate", *words.split()]
    finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, preexec_fn=capped)
    assert finished.returncode in (0, 1, 2)
    assert "Traceback" not in finished.stderr
    assert said in finished.stdout + finished.stderr

"""Every command takes its rules gzipped, or from standard input."""

import gzip
from pathlib import Path

import pytest

from keystate.cli.commands.rules.pull import _save
from tests.support import ROOT

RULES = """version: 1
scope: café
use: [mine]
states:
  heat: {criteria: {healthy: value < 80}}
slo: {target: 0.9, hops: {baker: {}}}
"""
PATTERN = (ROOT / "rules/patterns/loop_detection.yaml").read_bytes()
TESTS = "version: 1\ntests: [{name: é, timeline: [{state: heat, value: 99, expect: {states: {heat: failed}}}]}]"
COMMANDS = [
    "replay e.csv --rules",
    "analyze e.csv --rules",
    "backtest e.csv --rules",
    "tune e.csv --rules",
    "simulate --runs 3 --rules",
    "budget",
    "contract diff oven.yaml",
]


@pytest.fixture(autouse=True)
def _files(command):
    Path("patterns").mkdir()
    Path("patterns/mine.yaml.gz").write_bytes(gzip.compress(PATTERN))
    Path("oven.yaml").write_bytes(RULES.encode())
    Path("e.csv").write_bytes("time,scope,run,state,value\n2026-03-01,café,1,heat,99\n".encode())


@pytest.mark.parametrize("words", COMMANDS)
def test_the_result_is_that_of_the_plain_file(command, words):
    clean = command(*words.split(), "oven.yaml")
    assert (clean.code, bool(clean.out)) == (0, True)
    packed = gzip.compress(RULES.replace("\n", "\r\n").encode("utf-16"))
    Path("packed.yaml.gz").write_bytes(packed)
    assert command(*words.split(), "packed.yaml.gz") == clean
    assert command(*words.split(), "-", stdin=packed) == clean
    assert command(*words.split(), "-", stdin=RULES.encode("cp1252")) == clean


def test_check_names_standard_input(command):
    assert "stdin: ok, scope café" in command("check", "-", stdin=RULES.encode("utf-8-sig")).out
    assert command("check", "-", stdin=b"version: 1\nscope: s\nownr: a").out.startswith("stdin:3:1: unknown key")


@pytest.mark.parametrize(
    "words",
    [
        *(f"{name} - --rules -" for name in ("replay", "analyze", "tune", "backtest")),
        "backtest e.csv --rules - --against -",
        "simulate --rules - --against -",
        "contract diff - -",
    ],
)
def test_standard_input_serves_one_input(command, words):
    finished = command(*words.split(), stdin=RULES.encode())
    assert (finished.code, finished.err[:36]) == (2, "Standard input can be read only once")


@pytest.mark.parametrize("path", [".", "oven.yaml.gz", "oven.test.yaml.gz"])
def test_gzipped_tests_are_found_beside_a_gzipped_scope(command, path):
    Path("oven.yaml").unlink()
    Path("oven.yaml.gz").write_bytes(gzip.compress(RULES.encode()))
    Path("oven.test.yaml.gz").write_bytes(gzip.compress(TESTS.encode("cp1252")))
    assert command("test", path).out == "oven.test.yaml.gz\n  ok     é\n\n1 passed\n"
    assert command("check", ".").code == 0


def test_piped_tests_have_no_scope_beside_them(command):
    assert "Name the file" in command("test", "-", stdin=TESTS.encode()).err


def test_a_pull_keeps_a_gzipped_file_gzipped():
    assert [_save(Path("oven.yaml.gz"), RULES) for _ in range(2)] == ["pulled", "unchanged"]
    assert gzip.decompress(Path("oven.yaml.gz").read_bytes()).decode() == RULES

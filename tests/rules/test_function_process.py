import pytest

from keystate.engine import Partition
from keystate.messages.records import kind_of
from keystate.rules.expressions import functions
from tests.support.transcripts import ZERO, event, rules

MODULE = """
import os, re, time

def fickle(how):
    if how == "sleep":
        time.sleep(3600)
    if how == "backtrack":
        re.match("(a+)+b", "a" * 99)
    if how == "crash":
        os._exit(1)
    return True
"""
RULES = """
states: {x: {criteria: {healthy: fickle(value)}}}
policies: [{id: p, when: x.failed, action: {type: takeover}}]
"""


@pytest.fixture
def report(tmp_path, monkeypatch):
    (tmp_path / "fickle_rules.py").write_text(MODULE)
    (package := tmp_path / "fickle_rules-1.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: fickle_rules\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[keystate.functions]\nfickle = fickle_rules:fickle\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("KEYSTATE_FUNCTION_TIMEOUT", "1s")
    functions.registered.cache_clear()
    partition = Partition()
    partition.apply(rules(RULES))

    def report(run, value):
        records = partition.apply(event(ZERO, {"run": run, "state": "x", "value": value}))
        return [record for record in records if kind_of(record) in ("state", "action")]

    yield report
    functions.registered.cache_clear()


def test_a_function_that_hangs_quarantines_its_run_and_the_others_go_on(report):
    for how in ("sleep", "backtrack", "crash"):
        assert [record.status for record in report(f"before {how}", "fine")] == ["healthy"]
        [alert] = report(how, how)
        assert (alert.type, alert.command) == ("alert", "quarantined")
        assert "the function fickle hangs" in alert.reason
    # After three hangs it is not called for a while.
    assert [record.reason for record in report("spared", "fine")] == [alert.reason]

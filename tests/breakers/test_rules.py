"""Breakers in scope files, rule tests and replays."""

import pytest

from keystate.analysis.rule_tests.runner import run_test
from keystate.analysis.rule_tests.script import read_tests
from keystate.collector.files.export import export_line
from keystate.engine import Partition, rules_entry
from keystate.messages.log import BreakerChanged, Tick
from keystate.rules import RulesError, compile_scope
from keystate.runtime.replay import replay
from tests.breakers.fleet import RULES
from tests.support.transcripts import SCOPE, ZERO, event

HEAD = f"version: 1\nscope: {SCOPE}\n"
FAILURES = [event(ZERO + n, {"run": f"r{n}", "type": "step", "name": "web_search", "error": "no"}) for n in range(7)]


def policy(when):
    return f"\npolicies: [{{id: p, when: '{when}', action: {{type: alert}}}}]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("breakers: {a: {}}", "3:12: a breaker watches one `step`"),
        ("breakers: {a: {step: s, model: m}}", "Give each its own breaker"),
        ("breakers: {a-b: {step: s}}", "cannot be an id"),
        ("breakers: {a: {edge: e}}", "no edge named 'e'"),
        ("breakers: {a: {step: s, opens: {failure_rate: 50}}}", "3:47"),
        ("breakers: {a: {step: s, cooldown: 1m}}", "cool_down"),
        ("breakers: {search: {step: s}}" + policy("breakers.serch.open"), "Did you mean 'search'"),
        ("breakers: {search: {step: s}}" + policy("breakers.search.closed"), "Write `open`"),
        ("breakers: {search: {step: s}}" + policy("breakers.search"), "as in `breakers.search.open`"),
        (policy("breakers.search.open"), "Declare it under `breakers`"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(RulesError) as caught:
        compile_scope(HEAD + text)
    assert message in str(caught.value)


def test_a_state_called_breakers_keeps_its_name():
    text = "states: {breakers: {criteria: {healthy: 'true'}}}\nbreakers: {value: {step: s}}"
    partition = Partition()
    partition.apply(rules_entry(compile_scope(HEAD + text + policy("breakers.value.open == 1")), ZERO))
    records = partition.apply(event(ZERO, {"state": "breakers", "value": {"open": 1}}))
    assert records[-1].policy == "p"


def test_a_rule_test_can_trip_it():
    tests = """
version: 1
tests:
  - name: the retry waits for the probe
    timeline:
      - {type: step, name: web_search, error: down, repeat: 5}
      - expect: {breakers: {search: closed}, actions: [again]}
      - {type: step, name: web_search, error: down}
      - {at: 10s, expect: {breakers: {search: open}, actions: [breaker_open], held: [{reason: breaker}]}}
      - expect: {policies: {again: {status: held, attempts_used: 1, reason: the breaker search is open}}}
      - {at: 20s, expect: {breakers: {search: half_open}, actions: [again]}}
      - {at: 21s, type: step, name: web_search, output: found}
      - {at: 31s, expect: {breakers: {search: {status: closed, reason: recovered}}}}
"""
    scope = compile_scope(RULES)
    (script,) = read_tests(tests, "t.yaml", scope)
    assert run_test(scope, script).failures == []


def pages(tmp_path, entries, rules=None):
    (tmp_path / "log.jsonl").write_bytes(b"\n".join(map(export_line, [*entries, Tick(received=ZERO + 100)])))
    records = replay([tmp_path / "log.jsonl"], rules and {SCOPE: compile_scope(rules)})
    return [record.reason for record in records if getattr(record, "command", "") == "breaker_open"]


def test_plain_events_compute_the_transitions_and_an_export_uses_the_logged_ones(tmp_path):
    own = rules_entry(compile_scope(RULES), ZERO)
    fields = {"name": "search", "version": 1, "status": "open", "previous": "closed", "reason": "Logged.", "alert": "a"}
    logged = [BreakerChanged(received=ZERO + 50, scope=SCOPE, home=home, **fields) for home in (False, True, False)]
    assert ["6 of 6" in reason for reason in pages(tmp_path, FAILURES, RULES)] == [True]
    assert pages(tmp_path, [own, *FAILURES]) == []
    assert ["Logged." in reason for reason in pages(tmp_path, [own, *FAILURES, *logged], RULES)] == [True]


def test_a_breaker_that_an_export_never_had_is_computed(tmp_path):
    assert len(pages(tmp_path, [rules_entry(compile_scope(HEAD), ZERO), *FAILURES], RULES)) == 1

from pathlib import Path
from textwrap import dedent, indent

import pytest

from keystate.analysis.rule_tests import run_beside
from keystate.registry.files import check_files
from tests.support import ROOT

EXAMPLES = ROOT / "rules"
RULES = """
version: 1
scope: oven
states:
  heat: {criteria: {healthy: value < 80}, score: 1 - value / 300, ttl: 30s}
policies:
  - {id: cool, when: heat.failed, action: {type: retry, target: fan, parameters: {speed: 2}}, then: nothing}
edges:
  serve: {validators: [{opa: kitchen/serve}]}
"""


@pytest.fixture
def run(command):
    Path("oven.yaml").write_text(RULES)

    def run(timeline, *arguments):
        """Its first entry is on line 5, at column 9."""
        head = "version: 1\ntests:\n  - name: it works\n    timeline:\n"
        Path("oven.test.yaml").write_text(head + indent(dedent(timeline).strip(), " " * 6))
        return command("test", *arguments)

    return run


def test_the_examples_pass_their_tests_and_draw_no_warning():
    files = check_files([EXAMPLES])
    assert [str(problem) for file in files for problem in file.problems] == []
    for file in files:
        outcomes = run_beside([file.path])
        assert outcomes, file.path
        assert [str(outcome) for outcome in outcomes if not outcome.passed] == []


def test_a_difference_shows_its_place_both_sides_and_what_happened(run):
    finished = run("""
        - {at: 10s, state: heat, value: 95}
        - expect:
            states: {heat: healthy}
            score: 0.7
            actions: [{policy: cool, parameters: {speed: 3}}]
    """)
    assert finished.code == 1
    assert (
        dedent("""\
            oven.test.yaml
              FAILED it works
                oven.test.yaml:7:26: at 10s, states.heat
                  expected: healthy
                  got:      failed
                  because:  heat is 95, needs value < 80
                oven.test.yaml:8:18: at 10s, score
                  expected: 0.7
        """)
        in finished.out
    )
    assert "- {policy: cool, parameters: {speed: 3}}\n      + {name: cool, policy: cool, parameters: {speed: 2}}" in (
        finished.out
    )
    assert "10s  RETRY cool → fan" in finished.out
    assert finished.out.endswith("0 passed, 1 failed\n")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("score: 0.68", "score: 0.69"),
        ("score: 0.683", "score: null"),
        ("risk: elevated", "risk: low"),
        ("causes: [heat]", "causes: []"),
        ("run: live", "run: ended"),
        ("states: {heat: {value: 95, reason: needs value}}", "states: {heat: {value: '95'}}"),
        ("policies: {cool: waiting}", "policies: {cool: {firings: true}}"),
        ("counters: {steps: 0}", "counters: {steps: 1}"),
        ("actions: [cool]", "actions: []"),
        ("actions: [{type: retry, at: 0}]", "actions: [cool, cool]"),
        ("gates: []", "effects: {p1: sent}"),
    ],
)
def test_each_expectation_can_pass_and_fail(run, right, wrong):
    for expectation, code in ((right, 0), (wrong, 1)):
        finished = run(f"- {{state: heat, value: 95, expect: {{{expectation}}}}}")
        assert (finished.code, "cannot be read" in finished.out) == (code, False), finished.out


def test_timers_of_an_instant_come_after_its_events_and_before_its_last_expectation(run):
    finished = run("""
        - {state: heat, value: 20}
        - {at: 30s, expect: {states: {heat: healthy}}}
        - {at: 30s, state: heat, value: 20}
        - {at: +30, expect: {states: {heat: stale}}}
        - {at: 2m, time: 1m40s, state: heat, value: 20}
        - {at: +10s, expect: {states: {heat: stale}}}
    """)
    assert finished.code == 0, finished.out


def test_a_rejected_event_fails_unless_it_is_expected(run):
    finished = run("- {state: haet, value: 20}\n- expect: {actions: []}")
    assert finished.code == 1
    assert "oven.test.yaml:5:9: the event was rejected" in finished.out
    assert run("- {state: haet, value: 20}\n- expect: {rejected: 1, run: unstarted}").code == 0


def test_validators_pass_unless_the_event_says_otherwise(run):
    finished = run("""
        - {type: handoff, edge: serve}
        - {type: handoff, edge: serve, validations: [{validator: "opa:kitchen/serve", passed: false, reason: raw}]}
        - expect: {gates: [allowed, {refused: raw}]}
    """)
    assert finished.code == 0, finished.out


@pytest.mark.parametrize(
    ("timeline", "said"),
    [
        ("- expect: {states: {haet: failed}}", "5:27: among the states there is no 'haet'. Did you mean 'heat'?"),
        ("- expect: {states: {heat: faild}}", "5:33: this is never 'faild'. Did you mean 'failed'?"),
        ("- expect: {action: []}", "5:18: cannot expect 'action'. Did you mean 'actions'?"),
        ("- expect: {actions: cool}", "5:27: `actions` must be a list"),
        ("- expect: {actions: [{}]}", "5:28: this is empty"),
        ("- expect: {risk: [low]}", "5:24: `risk` is never"),
        ("- expct: {risk: low}", "5:9: unknown key 'expct'. Did you mean 'expect'?"),
        ("- {state: heat, value: 1}", "3:5: this test expects nothing"),
        ("- {state: heat, value: 1, confidance: 1}", "5:33: this event has no field 'confidance'. Did you mean"),
        ("- {state: heat, value: 1, confidence: 9}", "5:45: 'confidence' is 9"),
        ("- {state: heat, value: 1, repeat: 0}", "5:41: `repeat` is 0"),
        ("- {type: tick}", "5:16: no such type of event"),
        ("- {at: 1:30}", "5:14: '1:30' is not a duration"),
        ("- {at: 2m}\n- {at: 1m}", "6:14: this is before the entry above, at 2m"),
        ("- [", "not valid YAML"),
    ],
)
def test_a_mistake_in_a_test_names_its_place_and_fix(run, timeline, said):
    finished = run(timeline)
    assert finished.code == 1
    assert said in finished.out


def test_finding_tests(run, command):
    assert command("test").code == 2
    timeline = "- expect: {run: unstarted}"
    assert run(timeline, "oven.yaml", "oven.test.yaml", ".").out.endswith("\n1 passed\n")
    assert run(timeline, "--match", "WORKS").code == 0
    assert run(timeline, "--match", "other").code == 2
    assert run(timeline, "oven.yaml", "absent.yaml").code == 2
    Path("oven.yaml").write_text("version: 1\nscope: oven\nstats: {}")
    assert "oven.yaml:3:1" in command("test").out
    Path("oven.yaml").unlink()
    assert "there is no oven.yaml beside it" in command("test").out


def test_a_newer_format_is_refused(run, command):
    Path("oven.test.yaml").write_text("version: 2\ntests: []")
    assert "oven.test.yaml:1:10: the version is not 1" in command("test").out

import pytest

from keystate.analysis.rule_tests import run_tests
from keystate.registry.files import load_scopes
from keystate.rules import RulesError, compile_scope
from keystate.rules.compile.use import built_in_patterns
from tests.support import ROOT
from tests.support.rules import HEAD, problems, scope

MINE = """\
parameters:
  state: {description: The state to add.}
  least: {default: 0.5}
  agents: {optional: true}
states:
  ${state}:
    producer: ${agents}
    criteria:
      healthy: value >= ${least}
policies:
  - id: ${state}_low
    when: ${state}.failed
    action: {type: alert}
"""


def test_the_visible_patterns_are_the_built_in_ones():
    visible = (ROOT / "rules/patterns").glob("*.yaml")
    assert {path.stem: path.read_text() for path in visible} == built_in_patterns()
    assert len(built_in_patterns()) == 6


@pytest.mark.parametrize("name", built_in_patterns())
def test_a_built_in_pattern_loads_without_warnings(name):
    arguments = {"consensus": "{voters: [a, b, c]}", "spend_limit": "{cost: 2}"}.get(name, "{}")
    assert problems(f"deadline: 1h\nuse: [{{pattern: {name}, with: {arguments}}}]") == []


def test_a_pattern_can_be_used_twice():
    compiled = scope(
        "use: [{pattern: mine, with: {state: a, agents: [x, y]}}, {pattern: mine, with: {state: b, least: 2}}]",
        patterns={"mine": MINE, "unused": "["},
    )
    assert [(state.producers, state.healthy.text) for state in compiled.states.values()] == [
        (("x", "y"), "value >= 0.5"),
        ((), "value >= 2"),
    ]
    assert list(compiled.policies) == ["a_low", "b_low"]
    assert compiled.patterns == {"mine": MINE}


def test_a_scope_carries_its_patterns_with_it(tmp_path):
    (tmp_path / "patterns").mkdir()
    (tmp_path / "patterns/consensus.yaml").write_text(MINE, encoding="utf-16")
    (tmp_path / "patterns/unreadable.yaml").write_bytes(b"\x81")
    (tmp_path / "a.yaml").write_text(HEAD + "use: [loop_detection, {pattern: consensus, with: {state: own}}]")
    loaded = load_scopes([tmp_path])["example"]
    assert list(loaded.states) == ["own"]
    assert list(loaded.patterns) == ["loop_detection", "consensus"]
    assert compile_scope(loaded.text, patterns=loaded.patterns).revision == loaded.revision


@pytest.mark.parametrize(
    ("use", "pattern", "expected"),
    [
        ("[mien]", MINE, "1:7: no pattern named 'mien', built in or under patterns/. Did you mean 'mine'?"),
        ("[spend_limit]", MINE, "1:7: the pattern needs one of cost, tokens, model_calls"),
        ("[mine]", MINE, "1:7: the pattern needs 'state' (The state to add)"),
        ("[{pattern: mine, with: {state: a, lest: 1}}]", MINE, "1:40: the pattern has no parameter 'lest'"),
        ("[{pattern: mine, with: {state: a, agents: {b: 1}}}]", MINE, "1:48: a text is needed here"),
        (
            "[{pattern: mine, with: {state: a}}]",
            MINE.replace("value >=", "valeu >="),
            "1:17: in the pattern, at patterns/mine.yaml:9:16: unknown name 'valeu'",
        ),
        (
            "[{pattern: mine, with: {state: a}}]",
            MINE.replace("${least}", "${lest}"),
            "1:17: in the pattern, at patterns/mine.yaml:9:25: no parameter named 'lest'",
        ),
        ("[mine]\nstates: {a: {criteria: {healthy: value}}}", "states: {a: {}}", "1:7: the pattern adds a state 'a'"),
    ],
)
def test_a_fault_is_told_where_it_can_be_fixed(use, pattern, expected):
    [problem] = problems(f"use: {use}", patterns={"mine": pattern})
    assert problem.startswith(expected)


def test_a_pattern_cannot_blow_up_a_scope():
    pattern = "parameters: {a: }\npolicies:\n  - " + "${a}" * 2000
    with pytest.raises(RulesError, match="too large"):
        scope(f"use: [{{pattern: mine, with: {{a: {'x' * 2000}}}}}]", patterns={"mine": pattern})


TIMELINES = {
    "loop_detection": """
      - {at: 0s, type: step, name: search, input: q, repeat: 6, every: 1s}
      - {at: 2m, expect: {actions: [loop_retry, loop_escalate], run: paused}}
    """,
    "{pattern: empty_results, with: {tools: search, limit: 2}}": """
      - {at: 0s, type: step, name: shell, output: '', repeat: 3, every: 1s}
      - {at: 5s, type: step, name: search, output: []}
      - {at: 6s, expect: {actions: [empty_retry]}}
      - {at: 7s, type: step, name: search, output: []}
      - {at: 8s, expect: {actions: [empty_escalate]}}
    """,
    "{pattern: spend_limit, with: {cost: 1, model_calls: 50}}": """
      - {at: 0s, type: model, cost: 0.1, repeat: 7, every: 1s}
      - {at: 10s, expect: {actions: []}}
      - {at: 11s, type: step, name: search, cost: 0.1}
      - {at: 12s, expect: {actions: [spend_downgrade], run: live}}
      - {at: 13s, type: model, cost: 0.2}
      - {at: 14s, expect: {actions: [spend_escalate], run: paused}}
    """,
    "{pattern: spend_limit, with: {tokens: 1000, escalate: alert}}": """
      - {at: 0s, type: model, model: home-made, input_tokens: 900, output_tokens: 100}
      - {at: 1s, expect: {actions: [spend_downgrade, spend_escalate], run: live}}
    """,
    "empty_results": """
      - {at: 0s, type: step, name: search, output: []}
      - {at: 5s, type: step, name: search, output: [found]}
      - {at: 2m, expect: {actions: [empty_retry], run: live}}
    """,
    "{pattern: consensus, with: {voters: [a, b, c]}}": """
      - {at: 0s, state: consensus, agent: a, value: refund}
      - {state: consensus, agent: b, value: deny}
      - {state: consensus, agent: c, value: wait}
      - {at: 5s, state: consensus, agent: c, value: deny}
      - {at: 2m, expect: {actions: [consensus_retry], states: {consensus: healthy}}}
    """,
    "time_slack": """
      - {at: 0s, type: start}
      - {at: 11m, expect: {actions: [time_hurry, time_downgrade, time_escalate], mode: quick}}
    """,
    "{pattern: human_spot_check, with: {when: labels.sampled}}": """
      - {at: 0s, type: start, labels: {sampled: true}}
      - {at: 1m, state: spot_check, value: false}
      - expect: {actions: [spot_check_request, spot_check_escalate], run: paused}
    """,
}


@pytest.mark.parametrize("use", TIMELINES)
def test_a_built_in_pattern_acts_as_described(tmp_path, use):
    (file := tmp_path / "a.test.yaml").write_text(f"version: 1\ntests:\n  - name: acts\n    timeline:{TIMELINES[use]}")
    [outcome] = run_tests(scope(f"deadline: 10m\nuse: [{use}]"), file)
    assert outcome.failures == []

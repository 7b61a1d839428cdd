import pytest

from tests.support.rules import problems

STATE = "states: {x: {criteria: {healthy: value > 1}}}\n"


def policy(when, kind="alert", name="p", more="", action=""):
    return f'- {{id: {name}, when: "{when}", action: {{type: {kind}, target: t, {action}}}, {more}}}\n'


def policies(*entries, head=""):
    return f"{head}policies:\n{''.join(entries)}"


def staged(count):
    names = [f"s{number}" for number in range(count)]
    states = "".join(f"  {name}: {{criteria: {{healthy: value}}}}\n" for name in names)
    return f"states:\n{states}stages: {{all: {{states: [{', '.join(names)}]}}}}"


UP = policy("step.failed", "retry", "up", action="command: UP")
DERIVED = "states: {x: {derive: run.errors, criteria: {healthy: value < 3}}}\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (staged(6), "has 6 states"),
        (STATE, "nothing reads the state 'x'"),
        (policies(policy("run.errors > 2", "retry")), "can never recover"),
        (policies(policy("step.failed or 1 <= run.repeats + run.empties", "retry")), "can never recover"),
        (policies(policy("x.unhealthy", "retry"), head=DERIVED), "can never recover"),
        ("policies: [{id: p, action: {type: alert}}]", "no `then` leads to it"),
        (policies(policy("step.failed", more="then: q"), "- {id: q, action: {type: abort}}"), "never exhausted"),
        (policies(policy("false")), "never true"),
        (policies(policy("x.degraded"), head=STATE), "no `failed` criterion"),
        (policies(policy("x.stale"), head=STATE), "no `ttl`"),
        (policies(policy("x.healthy and x.failed"), head=STATE), "never true"),
        (policies(policy("x.value > 5 and x.value < 3"), head=STATE), "never true"),
        (policies(policy("run.score > 1")), "never true"),
        (policies(policy("run.score")), "never true"),
        (policies(policy("run.mode == 'quick'")), "never true"),
        (policies(policy("run.slack < 0.2")), "`deadline`"),
        (policies(policy("step.failed", "retry"), policy("step.failed", "abort", "q")), "end the run first"),
        (policies(UP, policy("step.empty", "retry", action="command: DOWN")), "in different ways"),
        (policies(policy("x.failed or x.status == 'faild'"), head=STATE), "Did you mean 'failed'?"),
        (policies(policy("step.failed or step.error != null")), "known(x)"),
        ("score: sum(e.name == 'a' for e in run.effects)", "sum(1 for"),
        ("invariants: [environment]\nscore: invariants.enviroment", "Did you mean 'environment'?"),
        ("edges: {e: {schema: {properties: {a: {minimun: 1}}}}}", "Did you mean 'minimum'?"),
        (policies(policy("step.failed", "retry", action="mode: quick")), "only a downgrade"),
    ],
)
def test_warning(body, words):
    [problem] = problems(body)
    assert "warning: " in problem
    assert words in problem


@pytest.mark.parametrize(
    "body",
    [
        staged(5),
        policies(policy("run.risk == 'critical'"), head=STATE),
        policies(policy("run.errors > 2 and step.failed", "retry")),
        policies(policy("run.errors / run.steps > 0.5", "retry")),
        policies(policy("run.errors > 2", "downgrade")),
        policies(policy("3 < x.value < 3.5 or x.stale"), head=STATE),
        policies(policy("x.value * 2 == 7"), head=STATE),
        policies(policy("not known(x.value)"), head=STATE),
        policies(policy("labels.tier != 'a' and labels.tier != 'b'")),
        policies(UP, policy("not step.failed", "retry", action="command: DOWN")),
        policies(UP, policy("step.empty", "retry", more="priority: 1", action="command: DOWN")),
        policies(UP, policy("step.empty", "retry", more="then: up", action="command: DOWN")),
        policies(UP, policy("step.empty", "downgrade", action="command: DOWN")),
    ],
)
def test_sound_rules_have_no_warning(body):
    assert problems(body) == []

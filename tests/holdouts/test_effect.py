from random import Random

import pytest

from benchmarks.holdouts import trials as simulated
from keystate.holdouts import Trial, effects
from keystate.registry.files import load_scopes
from tests.support.embedded import Server
from tests.support.learning import command

RULES = """version: 1
scope: s
states: {q: {criteria: {healthy: value >= 0.7}}}
policies: [{id: again, when: q.failed, action: {type: retry, target: a}, then: nothing, holdout: %s}]
"""


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "s.yaml").write_text(RULES % 0.2)
    return tmp_path / "s.yaml"


@pytest.fixture
def scope(rules):
    return load_scopes([rules])["s"]


def trials(dice, runs, with_it, without, share=0.2):
    held = [dice.random() < share for _ in range(runs)]
    outcomes = ["success" if dice.random() < (without if out else with_it) else "failure" for out in held]
    return [
        Trial(0, {"again": (share, out)}, outcome, cost=dice.expovariate(1))
        for out, outcome in zip(held, outcomes, strict=True)
    ]


def test_the_share_of_runs_is_held_out(scope):
    assert sum(scope.policies["again"].is_dry_in(f"run-{n}") for n in range(10_000)) == pytest.approx(2000, abs=120)


@pytest.mark.parametrize(("runs", "rate"), [(60, 0.1), (60, 0.9), (300, 0.5)])
def test_a_useless_policy_is_seldom_called_useful(scope, runs, rate):
    dice = Random(1)
    found = [effects(scope, trials(dice, runs, rate, rate))[0] for _ in range(400)]
    assert sum(effect.finding == "helps" for effect in found) <= 20
    assert sum(effect.cost.high < 0 for effect in found if effect.cost) <= 20


@pytest.mark.parametrize(("with_it", "finding"), [(0.7, "helps"), (0.3, "harms"), (0.5, "no_effect")])
def test_enough_runs_give_a_finding(scope, with_it, finding):
    (effect,) = effects(scope, trials(Random(1), 10_000, with_it, 0.5))
    assert (effect.finding, effect.more_runs) == (finding, None)
    assert effect.success.low < with_it - 0.5 < effect.success.high


def test_runs_under_an_earlier_share_and_unfinished_ones_are_left_out(scope):
    earlier = trials(Random(1), 500, 1, 0, share=0.5)
    (effect,) = effects(
        scope, [*earlier, Trial(0, {"again": (0.2, False)}), Trial(0, {"again": (0.2, True)}, "failure")]
    )
    assert (effect.fired, effect.held_out, effect.unfinished, effect.success) == (0, 1, 1, None)
    assert "about 45 more runs" in effect.conclusion


def test_simulate_recovers_a_known_effect_and_analyze_agrees(rules, tmp_path):
    world = ("--failure", 1, "--harmless", 0.4, "--recovery", 0.5, "--runs", 600, "--events", tmp_path / "e.jsonl")
    (effect,) = command("simulate", "--rules", rules, *world, "--format", "json").json["result"]["holdouts"]
    assert effect["finding"] == "helps"
    assert effect["success"]["low"] < 0.6 * 0.5 < effect["success"]["high"]
    assert command("analyze", tmp_path / "e.jsonl", "--format", "json").json["scopes"]["s"]["holdouts"] == [effect]
    assert "again: It helps" in command("analyze", tmp_path / "e.jsonl").out


def test_a_holdout_of_all_runs_is_refused(rules):
    rules.write_text(RULES % 1)
    checked = command("check", rules)
    assert checked.code
    assert "leaves no runs to compare with" in checked.out + checked.err


def test_the_server_measures_what_analyze_does(tmp_path):
    events = []
    for number in range(80):
        run = {"scope": "s", "run": f"r{number}"}
        events += [run | {"state": "q", "value": 0}, run | {"type": "step", "name": "n", "cost": number % 7}]
        events.append(run | {"type": "end", "outcome": "success" if number % 3 else "failure"})
        events += [run | {"type": "verdict", "judge": "human", "passed": False}] * (number % 10 == 0)
    with Server(tmp_path, RULES % 0.4, "--gap", "10m") as server:
        server.send(*events, {"scope": "s", "run": "unfinished", "state": "q", "value": 0})
        (effect,) = server.get("/v1/scopes/s/holdouts")["holdouts"]
        assert (effect["fired"] + effect["held_out"], effect["unfinished"]) == (80, 1)
        assert command("analyze", "--data", server.data, "--format", "json").json["scopes"]["s"]["holdouts"] == [effect]


def test_a_retry_that_mends_nothing_is_seldom_called_useful_in_simulations():
    found = simulated(recovery=0, count=20, runs=80)
    assert sum(effect.success is not None for effect in found) >= 15
    assert sum(effect.finding == "helps" for effect in found) <= 1

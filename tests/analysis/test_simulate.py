import pytest

from keystate.registry.files import load_scopes
from tests.support import ROOT
from tests.support.learning import command

EXAMPLES = load_scopes([ROOT / "rules"])
STATE = "states:\n  q: {criteria: {healthy: value >= 0.7}, ttl: 30s, hysteresis: {worsen: 2, recover: 2}}\n"
RETRY = "policies:\n  - {id: again, when: q.unhealthy, action: {type: retry, target: a}, attempts: 2, then: %s}\n"


@pytest.fixture
def simulated(tmp_path):
    def simulate(rules, *flags, runs=300):
        (tmp_path / "s.yaml").write_text(f"version: 1\nscope: s\n{rules}")
        return command("simulate", "--rules", tmp_path / "s.yaml", "--runs", runs, "--format", "json", *flags)

    return simulate


@pytest.mark.parametrize(
    ("rules", "flags", "expected"),
    [
        (STATE, [], 0.5),
        (STATE + RETRY % "nothing", [], 1 - 0.5 * 0.6**2),
        (STATE + RETRY % "nothing", ["--unnoticed", "1"], 0.5),
        (STATE + RETRY % "nothing", ["--silent", "1"], 1 - 0.5 * 0.6**2),
        ("dry_run: true\n" + STATE + RETRY % "nothing", [], 0.5),
        (
            STATE + RETRY % "p" + "  - {id: p, action: {type: takeover}}",
            ["--recovery", "p=50%"],
            1 - 0.5 * 0.6**2 * 0.5,
        ),
        (STATE + RETRY % "d" + "  - {id: d, action: {type: downgrade, target: a}}", ["--recovery", "downgrade=1"], 1),
        ("policies: [{id: p, when: step.failed, action: {type: retry, target: a}}]", ["--steps", "1"], 1 - 0.5 * 0.6),
    ],
    ids=["no policy", "retries", "unnoticed", "silent", "dry run", "takeover", "downgrade", "steps"],
)
def test_success_is_what_the_arithmetic_says(simulated, rules, flags, expected):
    result = simulated(rules, "--failure", "0.5", "--recovery", "0.4", *flags).json["result"]
    assert result["success"]["rate"] == pytest.approx(expected, abs=0.07)
    assert result["without_reaction"]["rate"] == pytest.approx(0.5, abs=0.07)


def test_the_seed_decides_the_result(simulated):
    first, again, other = (simulated(STATE + RETRY % "nothing", "--seed", seed, runs=100).json for seed in (1, 1, 2))
    assert first == again
    assert first["result"] != other["result"]


def test_other_rules_meet_the_same_faults(simulated, tmp_path):
    (tmp_path / "old.yaml").write_text(f"version: 1\nscope: s\n{STATE}")
    both = simulated(STATE + RETRY % "nothing", "--against", tmp_path / "old.yaml", runs=100).json
    assert both["result"]["without_reaction"] == both["against"]["success"]
    assert both["result"]["successes"] > both["against"]["successes"]


def test_its_history_replays_to_the_same_outcomes(simulated, tmp_path):
    rules = STATE + RETRY % "p" + "  - {id: p, action: {type: takeover}}"
    result = simulated(rules, "--failure", "0.8", "--recovery", "0.3", "--events", tmp_path / "e.jsonl", runs=60).json
    report = command("analyze", tmp_path / "e.jsonl", "--format", "json").json
    assert (report["rejected"], report["scopes"]["s"]["outcomes"]) == (0, result["result"]["outcomes"])


@pytest.mark.parametrize(
    "state",
    [
        "{criteria: {healthy: value}, schema: {type: boolean}}",
        "{criteria: {healthy: 600 <= value <= 1000, failed: value < 200}, schema: {type: integer}}",
        "{criteria: {healthy: \"value.status == 'ok' and value.tests.failed == 0\"}}",
        "{criteria: {healthy: len(value) >= 3}}",
        "{criteria: {healthy: value > -5.5}, window: 4}",
        "{criteria: {healthy: value >= 0.66}, combine: agreement, producer: [a, b, c]}",
    ],
)
def test_it_works_out_values_from_the_criteria(simulated, state):
    rules = f"states:\n  q: {state}\npolicies: [{{id: p, when: q.unhealthy, action: {{type: alert}}}}]"
    result = simulated(rules, "--failure", "q=0.5", runs=20).json["result"]
    assert 0 < result["verified"]["count"] == result["successes"] == 20 - result["paged"]["count"] < 20


def test_it_asks_for_a_value_that_it_cannot_work_out(simulated):
    rules = "states: {q: {criteria: {healthy: value * value == 1369}}}"
    assert "--healthy q=VALUE" in simulated(rules).err
    assert simulated(rules, "--healthy", "q=37", "--failure", "0", runs=5).json["result"]["verified"]["count"] == 5


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_scope_can_be_simulated_and_succeeds_without_faults(name):
    flags = ["simulate", "--rules", ROOT / "rules", "--scope", name, "--runs"]
    assert command(*flags, 3, "--failure", "0", "--format", "json").json["result"]["successes"] == 3
    assert "These agents are made up" in command(*flags, 10, "--failure", "0.5").out


@pytest.mark.parametrize(
    ("flags", "told"),
    [(["--failure", "z=0.1"], "q, steps"), (["--recovery", "70"], "95%"), (["--pace", "fast"], "not a duration")],
)
def test_a_mistake_gets_a_message(simulated, flags, told):
    done = simulated(STATE, *flags)
    assert (done.code, told in done.err) == (2, True), done.err

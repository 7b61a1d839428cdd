import json

import pytest
from typer.testing import CliRunner

from keystate.cli.errors import CannotRun
from keystate.cli.main import app

OLD = """
version: 1
scope: s
edges:
  first: {checks: [payload.n > 0]}
  second: {after: [first]}
policies: [{id: stop, when: run.denials > 1, action: {type: takeover}}]
"""
HANDOFFS = [("first", {"n": 0}), ("first", {"n": 1}), ("first", {"n": 2}), ("first", {"n": 3}), ("second", {})]


@pytest.fixture
def replay(tmp_path):
    about = {"scope": "s", "run": "r", "type": "handoff", "contract_version": 1, "time": "2020-01-01T00:00:00Z"}
    events = (about | {"edge": edge, "payload": payload} for edge, payload in HANDOFFS)
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    (tmp_path / "old.yaml").write_text(OLD)

    def run(new, *flags, against=("--against", tmp_path / "old.yaml")):
        (tmp_path / "new.yaml").write_text(new)
        arguments = [
            "contract",
            "replay",
            "--rules",
            tmp_path / "new.yaml",
            tmp_path / "events.jsonl",
            *against,
            *flags,
        ]
        return CliRunner().invoke(app, [*map(str, arguments)])

    return run


def edges(result):
    return {edge["edge"]: edge for edge in json.loads(result.stdout)["edges"]}


def test_it_shows_the_payloads_that_a_tighter_edge_would_refuse_and_blames_no_other(replay):
    result = replay(OLD.replace("n > 0", "n > 2"), "--format", "json")
    assert result.exit_code == 1
    assert [(edge["refused"], edge["allowed"]) for edge in edges(result).values()] == [(2, 3), (0, 1)]
    assert [example["payload"] for example in edges(result)["first"]["examples"]] == [{"n": 1}, {"n": 2}]
    assert "and 1 more" in replay(OLD.replace("n > 0", "n > 2"), "--limit", 1).stdout
    assert replay(OLD).exit_code == 0


@pytest.mark.parametrize(
    ("second", "says"),
    [
        ("third: {}", "declares no edge"),
        ("second: {context: [objective]}", "lacks its objective"),
        ("second: {to: b, authority: required}", "requires authority"),
        ("second: {contract_version: 2, deprecated: {1: 2021-01-01}}", "version 1 ended"),
    ],
)
def test_every_term_of_the_edge_is_judged_as_of_today(replay, second, says):
    result = replay(OLD.replace("second: {after: [first]}", second), "--edge", "second")
    assert result.exit_code == 1
    assert says in result.stdout


def test_what_the_history_cannot_show_is_named(replay):
    new = OLD.replace("{after: [first]}", "{checks: [fresh.healthy], validators: [{opa: a}]}")
    result = replay(new + "states: {fresh: {criteria: {healthy: value}}}", "--format", "json")
    assert edges(result)["second"]["not_judged"] == ["the check fresh.healthy", "the validator opa:a"]


def test_a_history_that_says_nothing_is_no_success(replay):
    for result, says in (
        (replay(OLD, against=()), "--against"),
        (replay(OLD, "--edge", "frist"), "no allowed handoff"),
    ):
        assert isinstance(result.exception, CannotRun)
        assert says in str(result.exception)

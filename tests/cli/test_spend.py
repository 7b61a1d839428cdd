"""Calls and spend as the commands show them, and the files that commands may not replace."""

import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from keystate.cli.errors import CannotRun
from keystate.cli.main import app
from keystate.messages.spend import cost_text
from tests.runtime.embedded.shop import RULES, Shop, end, event, step

EVENTS = [
    *(step("dear", "search", input={"q": "boots"}, output="x" * 500, cost=0.25) for _ in range(2)),
    step("dear", "pay", error={"kind": "refusal", "message": "no\x1b[2J"}),
    *(event("dear", "model", id="1", model="gpt-4o", input_tokens=1_000_000) for _ in range(2)),
    event("dear", "model", model="home-made", output_tokens=5),
    end("dear", "failure"),
    event("open", "model", model="small", cost=1),
]


def keystate(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"}).stdout


@pytest.fixture
def files(tmp_path):
    (tmp_path / "shop.yaml").write_text(RULES)
    lines = "".join(json.dumps({**each, "time": "2026-03-01T10:00:00Z"}) + "\n" for each in EVENTS)
    for name in ("a.jsonl", "b.jsonl"):
        (tmp_path / name).write_text(lines)
    return tmp_path


@pytest.fixture
def data(tmp_path):
    with closing(Shop(tmp_path / "data")) as shop:
        shop.send(*EVENTS)
    return shop.data


@pytest.mark.parametrize(("cost", "text"), [(1234.5, "1,234.50"), (0.5, "0.50"), (0.00001234, "0.0000123")])
def test_a_small_cost_does_not_read_as_zero(cost, text):
    assert cost_text(cost) == text


def test_calls(data):
    text = keystate("calls", "shop", "dear", "--data", data)
    for said in ("same call ×2", "refusal: no\\x1b[2J", "1,000,000 tokens, cost 2.50", "no known price", "x…"):
        assert said in text
    found = json.loads(keystate("calls", "shop", "dear", "--data", data, "--last", 2, "--format", "json"))
    assert [call["name"] for call in found["calls"]] == ["gpt-4o", "home-made"]
    with pytest.raises(CannotRun, match="has no run 'nobody'"):
        keystate("calls", "shop", "nobody", "--data", data)


def test_status_and_the_timeline_say_that_a_cost_is_incomplete(data, files):
    spent = "cost at least 3.00, 1,000,005 tokens, 2 model calls (1 with no known price)"
    assert spent in keystate("status", "shop", "dear", "--data", data)
    assert "≥ 3.00" in keystate("status", "shop", "--data", data)
    assert f"Spend of the ended runs: {spent}" in keystate("replay", files / "a.jsonl", "--rules", files / "shop.yaml")


def test_analyze_gives_the_same_spend_from_events_as_from_a_server(data, files):
    given = files / "a.jsonl", "--rules", files / "shop.yaml"
    for history in (given, ("--data", data)):
        report = json.loads(keystate("analyze", *history, "--format", "json"))["scopes"]["shop"]
        spend = report["spend"]
        assert (report["steps"], spend["total"]["cost"], spend["total"]["unpriced"]) == (3, 4, 1)
        assert {row["outcome"]: row["spent"]["cost"] for row in spend["by_outcome"]} == {"failure": 3, "unfinished": 1}
        assert [(row["model"], row["spent"]["cost"]) for row in spend["by_model"]] == [
            *(("gpt-4o", 2.5), ("small", 1), ("home-made", 0))
        ]
    for form in ("text", "html"):
        assert "No price is known for 1 model call" in keystate("analyze", *given, "--format", form)


@pytest.mark.parametrize("name", ["a.jsonl", "b.jsonl", "shop.yaml", "link.html", "data/keystate.db"])
def test_no_output_replaces_an_input_or_a_data_file(files, data, name):
    (files / "link.html").symlink_to(files / "a.jsonl")
    before, rules = (files / name).read_bytes(), ("--rules", files / "shop.yaml")
    for command in (("analyze", files / "b.jsonl", "--html"), ("simulate", "--runs", 1, "--events")):
        with pytest.raises(CannotRun, match="nothing was written"):
            keystate(*command, files / name, *rules)
    assert (files / name).read_bytes() == before


def test_a_command_replaces_its_own_earlier_output(files):
    rules = "--rules", files / "shop.yaml"
    for runs in (1, 2):
        keystate("simulate", *rules, "--runs", runs, "--events", files / "made-up.jsonl")
        keystate("analyze", files / "made-up.jsonl", "--html", files / "report")
    assert "of 2 runs" in (files / "report").read_text()

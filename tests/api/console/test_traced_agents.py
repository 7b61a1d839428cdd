"""The main job, from end to end: agents without keystate code export their spans, and a person is told about one."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.console import card, row
from tests.support.embedded import Server, clean_environment, eventually
from tests.support.receiver import Receiver

pytestmark = pytest.mark.browser

RULES = """\
version: 1
scope: support
use:
  - loop_detection
  - pattern: spend_limit
    with: {cost: 0.5}
"""


def run_agents(server):
    environment = clean_environment(
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{server.url}/v1/traces",
        OTEL_EXPORTER_OTLP_TIMEOUT="60",
        OTEL_RESOURCE_ATTRIBUTES="keystate.scope=support",
    )
    program = [sys.executable, Path(__file__).with_name("traced_agents.py")]
    return subprocess.run(program, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def test_an_agent_that_loops_and_overspends_is_reported_and_one_that_polls_is_left_alone(tmp_path, visit):
    with Receiver() as pager, Server(tmp_path, RULES, "--webhook", pager.url, "--gap", "10m") as server:
        polling, looping = run_agents(server)
        eventually(lambda: server.standing("support", looping)["counters"]["model_calls"] == 11)
        notification = pager.wait_for(1)[0].json
        assert (notification["run"], notification["type"]) == (looping, "takeover")
        assert 'search_orders gave the same result 6 times for {"customer":"C-17"}' in notification["text"]
        assert "180,600 tokens, 6 model calls" in notification["text"]
        assert server.standing("support", polling)["counters"]["steps"] == 10
        assert server.records("support", polling, "action") == []

        # Eleven calls of 30,000 tokens in and 100 out, at 2.50 and 10.00 a million.
        page = visit(f"{server.url}/#/runs/support/{looping}", viewport={"width": 360, "height": 740})
        expect(card(page, "Nobody has claimed it")).to_contain_text("search_orders gave the same result 10 times")
        expect(card(page, "Nobody has claimed it")).to_contain_text("0.836")
        expect(card(page, "Nobody has claimed it")).to_contain_text("loop_escalate asked for a takeover: search_orders")
        expect(card(page, "Nobody has claimed it")).to_contain_text(
            "spend_escalate asked for a takeover: The run's cost"
        )

        page.goto(f"{server.url}/#/rules/support")
        expect(row(card(page, "OpenTelemetry spans"), "GenAI execute_tool")).to_contain_text("20")
        expect(row(card(page, "OpenTelemetry spans"), "GenAI invoke_agent")).to_contain_text("Not a tool call")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.close()

"""`rules push` and `check --against`, with a real server that has the rules which etcd has."""

import json
import os
import sys
from pathlib import Path

import pytest

from keystate.messages.records import encode_record
from keystate.registry.etcd.layout import RULES
from keystate.runtime.embedded.export import stored_records
from keystate.runtime.replay import replay
from tests.support.embedded import Server, eventually, keystate
from tests.support.etcd_rules import scope_text

pytestmark = pytest.mark.cluster

PERSON = "policies: [{id: person, when: quality.unhealthy, action: {type: takeover}}]\n"
OLD, HARSH = scope_text(0.5, more=PERSON), scope_text(0.9, more=PERSON)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("preview"), OLD) as server:
        for value in (0.95, 0.8):  # The second report is steady, so only the journal has it.
            server.send(*({"scope": "content", "run": f"r{n}", "state": "quality", "value": value} for n in range(200)))
        yield server


@pytest.fixture
def push(rules):
    def push(text, *flags):
        Path("content.yaml").write_text(text)
        return rules("push", "content.yaml", *flags)

    assert push(OLD).code == 0
    return push


def test_a_script_is_warned_or_refused(server, push, etcdctl):
    refused = push(HARSH, "--url", server.url, "--safe-only")
    assert (refused.code, etcdctl.get(f"{RULES}content")) == (1, OLD)
    assert "content: would pause 200 of 200 live runs, at once" in refused.out
    warned = push(HARSH, "--url", server.url)
    assert (warned.code, etcdctl.get(f"{RULES}content")) == (0, HARSH)
    assert "would pause or end live runs" in warned.err
    assert "runs other rules" in push(OLD, "--url", server.url).err


@pytest.mark.parametrize(("answer", "code", "stored"), [("n", 1, OLD), ("y", 0, HARSH)])
def test_a_terminal_is_asked(server, push, etcdctl, monkeypatch, answer, code, stored):
    ours, theirs = os.openpty()
    with os.fdopen(ours, "w") as keyboard, os.fdopen(theirs) as terminal:
        print(answer, file=keyboard, flush=True)
        monkeypatch.setattr(sys, "stdin", terminal)
        pushed = push(HARSH, "--url", server.url)
    assert "Push anyway?" in pushed.err + pushed.out
    assert (pushed.code, etcdctl.get(f"{RULES}content")) == (code, stored)


def test_a_push_says_that_it_has_no_preview(push):
    assert push(HARSH, "--safe-only").code == 1
    pushed = push(HARSH)
    assert (pushed.code, "no preview" in pushed.err) == (0, True)


def test_check_foresees_what_the_edit_then_does(server, tmp_path):
    (draft := tmp_path / "content.yaml").write_text(HARSH)
    checked = keystate("check", draft, "--against", server.url, "--strict", "--format", "json")
    [paused] = json.loads(checked.stdout)["previews"][0]["consequences"]
    assert (checked.returncode, paused["type"], paused["runs"]) == (1, "takeover", 200)
    assert server.get("/v1/runs", status="paused")["total"] == 0
    broken = server.http.post("/v1/scopes/content/preview", json={"text": "version: 1"})
    assert (broken.status_code, "'scope' is missing" in broken.text) == (400, True)

    server.rules.write_text(HARSH)
    eventually(lambda: server.get("/v1/runs", status="paused")["total"] == 200)
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, server.exported())))
    assert [encode_record(record) for record in replay([log])] == list(stored_records(server.data))

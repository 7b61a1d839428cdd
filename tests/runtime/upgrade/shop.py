"""Work that the first release leaves half done, and that today's code must finish."""

import json
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.environment import first_release
from keystate.cli.remote import run_path
from tests.support.embedded import KEYSTATE, clean_environment, eventually
from tests.support.learning import command
from tests.support.receiver import Receiver

RULES = """\
version: 1
scope: shop
owner: storefront
use: [{pattern: loop_detection, with: {wait: 1h}}]
states:
  quality: {criteria: {healthy: value >= 0.7, failed: value < 0.3}, ttl: 1h, optional: true}
  stock: {criteria: {healthy: value}, optional: true}
  steady: {criteria: {healthy: value}, hysteresis: {worsen: 3}, optional: true}
policies:
  - {id: improve, when: quality.degraded, action: {type: retry, target: writer}, attempts: 2, wait: 1h}
  - {id: hand_over, when: quality.failed, action: {type: takeover}, wait: 1h}
  - {id: restock, when: stock.failed, action: {type: takeover}, wait: 1h}
effects:
  refund:
    approval: {when: intent.amount > 100, expires: 1h}
    receipt_within: 1h
slo: {target: 0.5, window: 30d}
"""
_NOTIFY = """\
version: 1
channels:
  people: {{type: webhook, url: "{0}/people", settle: 1s}}
agents:
  writer: {{scope: shop, url: "{0}/writer"}}
"""
_RUNS = ("paged", "parked", "retried", "streak", "sent", "paid", "looping")


def released():
    """The first release's command."""
    return first_release() or pytest.skip("this copy of the project lacks the history of commit c937323")


def switch(process, keystate):
    """Its next start runs this command, with the same arguments."""
    process.command = [*keystate, *process.command[process.command.index("keystate") + 1 :]]


def event(run, kind, **fields):
    return {"scope": "shop", "run": run, "type": kind, **fields}


def report(run, state, value, **fields):
    return event(run, "state", state=state, value=value, **fields)


def refund(run, status, **fields):
    return event(run, "effect", effect="r1", name="refund", status=status, intent={"amount": 40}, **fields)


def only(records, kind):
    (record,) = [record for record in records if record["kind"] == kind]
    return record


class Shop(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.receiver = self.enter_context(Receiver())
        self.notify = folder / "notify.yaml"
        self.notify.write_text(_NOTIFY.format(self.receiver.url))

    def begin(self, server):
        """Ends with the receiver down, and with pages and an instruction that wait for it."""
        self.server, send = server, server.send
        assert server.http.get("/v1/incidents").status_code == 404, "this is not the first release"
        self.paged = only(send(report("paged", "quality", 0.1)), "action")
        eventually(lambda: server.get(f"{run_path('shop', 'paged')}/deliveries")["deliveries"])
        self.receiver.status = 503
        self.parked = only(send(report("parked", "stock", False)), "action")
        self.retry = only(send(report("retried", "quality", 0.5)), "action")
        send(*(report("streak", "steady", value, id=f"s{n}") for n, value in enumerate([True, False, False])))
        send(refund("sent", "planned"), refund("sent", "sent"))
        send(refund("paid", "planned"), refund("paid", "sent"), refund("paid", "confirmed", receipt="T-0"))
        send(event("paid", "end", outcome="success"))
        send(*(event("looping", "step", name="poll", input="job", output=f"{share}% done") for share in (10, 20)))
        assert server.http.post("/v1/events", json=report("typo", "qualty", 1)).status_code == 400
        self._start_agent()
        (self.approval,) = eventually(lambda: server.get("/v1/approvals")["effects"])
        eventually(lambda: len({request.headers["webhook-id"] for request in self.receiver.requests}) >= 4)
        eventually(lambda: server.get("/v1/rejected")["total"])
        self.standings = {run: server.standing("shop", run) for run in _RUNS}
        self.records = {run: server.records("shop", run) for run in _RUNS}

    def _start_agent(self):
        python = [part for part in released() if part not in KEYSTATE[1:]]
        script = [*python, Path(__file__).with_name("agent.py"), self.server.url]
        self.agent = self.enter_context(subprocess.Popen(script, stdout=subprocess.PIPE, env=clean_environment()))
        self.callback(self.agent.kill)

    def assert_kept(self):
        """No run has lost or changed anything, nor been acted against."""
        for run in _RUNS:
            records = self.server.records("shop", run)
            assert records[: len(self.records[run])] == self.records[run]
            if run != "looping":
                assert records == self.records[run], records
                changes = list(_changes(self.standings[run], self.server.standing("shop", run)))
                assert not changes, (run, changes)
        assert [each["intent_hash"] for each in self.server.get("/v1/approvals")["effects"]] == [
            self.approval["intent_hash"]
        ]

    def finish(self):
        self.assert_kept()
        self._deliver()
        self._resume()
        self._go_on()
        self._approve()
        for run in (*_RUNS, "approval"):
            audit = command("audit", "shop", run, "--verify", "--url", self.server.url)
            assert audit.code == 0, audit.out + audit.err
        eventually(lambda: self.server.get("/v1/objectives")["objectives"][0]["runs"] == 2)

    def _deliver(self):
        self.receiver.status = 200
        waiting = {("/people", self.parked["id"]), ("/writer", self.retry["id"])}
        eventually(lambda: waiting <= self._taken().keys())
        eventually(lambda: any(request.json.get("command") == "approval_needed" for request in self.receiver.taken))
        assert self._taken()["/people", self.paged["id"]] == 1

    def _taken(self):
        return Counter((request.path, request.headers["webhook-id"]) for request in self.receiver.taken)

    def _resume(self):
        """A run that fails like one from before the upgrade joins its incident and its page."""
        self.server.send(report("later", "quality", 0.1))
        incidents = self.server.get("/v1/incidents")["incidents"]
        assert [incident["runs"] for incident in incidents] == [2, 1]
        self.server.send(*(report(run, "quality", 0.9) for run in ("paged", "later")))
        done = self.server.http.post(f"/v1/incidents/{incidents[0]['id']}/control", json={"command": "resume"})
        assert done.json()["done"] == 2

        def pages():
            return [request.json["page"] for request in self.receiver.taken if request.path == "/people"]

        (resolve,) = eventually(lambda: [page for page in pages() if page["message"] == "resolve"])
        assert (resolve["id"], resolve["count"]) == (self.paged["id"], 2)

    def _go_on(self):
        send = self.server.send
        second = only(send(event("retried", "ack", action=self.retry["id"], status="failed")), "action")
        assert (second["attempt"], second["id"] == self.retry["id"]) == (2, False)
        assert only(send(report("streak", "steady", False, id="s2")), "ignored")["reason"] == "duplicate"
        assert only(send(report("streak", "steady", False, id="s3")), "state")["status"] == "failed"
        assert not only(send(refund("sent", "sent")), "gate")["allowed"]
        assert only(send(refund("sent", "confirmed", receipt="T-2")), "gate")["allowed"]
        assert not only(send(refund("paid", "planned")), "gate")["allowed"]
        # The first release took this polling for a loop, and its retry was open.
        send(event("looping", "step", name="poll", input="job", output="30% done"))
        records = self.server.records("shop", "looping")
        assert only(records, "resolved")["actions"] == [only(records, "action")["id"]]
        eventually(lambda: len(self.server.get(f"{run_path('shop', 'looping')}/calls")["calls"]) == 3)
        assert any(group["count"] == 1 for group in self.server.get("/v1/rejected/groups", run="typo")["groups"])

    def _approve(self):
        hashes = {
            "intent_hash": self.approval["intent_hash"],
            "evidence_hash": self.approval["detail"]["evidence_hash"],
        }
        decision = event("approval", "approval", effect="r1", decision="approve", agent="ann", **hashes)
        assert only(self.server.send(decision), "gate")["allowed"]
        said = json.loads(self.agent.communicate(timeout=120)[0])
        eventually(lambda: self.server.standing("shop", "approval")["outcome"] == "success")
        standing = self.server.standing("shop", "approval")
        assert standing["counters"]["steps"] == said["steps"] > 0
        assert (standing["effects"]["r1"]["status"], standing["effects"]["r1"]["sends"]) == ("confirmed", 1)


def _changes(old, new, path=()):
    """New fields do not count, nor does wording, nor the revision of a scope whose built-in pattern has changed."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - {"reason", "rules", "when"}:
            yield from _changes(old[key], new.get(key), (*path, key))
    elif old != new:
        yield path, old, new

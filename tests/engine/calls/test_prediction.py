"""`run.failure_risk`, its reason, and the alert when its false alarms drift."""

import json
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from keystate.engine import Partition, rules_entry
from keystate.messages.log import RulesEntry
from keystate.messages.records import kind_of
from keystate.rules import compile_scope
from keystate.rules.predictor import VERSION
from tests.support.predictors import WARNED, model
from tests.support.restoring import Store
from tests.support.transcripts import SCOPE, ZERO, event

SAMPLES = Path(__file__).parent / "models"


class Agent:
    """With `restarts`, the engine is restored from its stored state after each entry."""

    def __init__(self, rules=WARNED, text=None, *, restarts=False):
        self.store, self.restarts, self.now, self.records = Store(), restarts, ZERO, []
        self.partition = self.store.open()
        self.edit(rules, text)

    def apply(self, entry):
        self.now += 10
        records = list(self.partition.apply(replace(entry, received=self.now)))
        self.records += records
        if self.restarts:
            self.store.save(self.partition)
            self.partition = self.store.open()
        return records

    def edit(self, rules=WARNED, text=None):
        scope = compile_scope(f"version: 1\nscope: {SCOPE}\n{rules}", patterns={"model.json": text or model()})
        return self.apply(rules_entry(scope, 0))

    def send(self, kind="step", run="r", **fields):
        return self.apply(event(0, {"type": kind, "run": run, **({"name": "pay"} if kind == "step" else {}), **fields}))

    def risk(self, run="r"):
        facts = self.partition.facts(SCOPE, run)
        return facts.run("failure_risk"), facts.run("likely_to_fail")

    def finish(self, flags, outcome="success"):
        """One run for each flag. Gives the records about drift."""
        before = len(self.records)
        for flagged in flags:
            run = f"r{self.now}"
            self.send(run=run, **({"error": "declined"} if flagged else {}))
            self.send(run=run)
            self.send("end", run, outcome=outcome)
        return [record for record in self.records[before:] if getattr(record, "command", "") == "predictor_drift"]


@pytest.mark.parametrize("restarts", [False, True])
def test_the_risk_moves_with_each_step_and_the_reason_names_the_signal(restarts):
    agent = Agent(restarts=restarts)
    agent.send("model")
    assert agent.risk() == (None, False)
    agent.send(output="paid")
    assert agent.risk() == (0.119203, False)
    (alert,) = agent.send(error="declined")
    assert alert.reason == (
        "The run's risk of failure is 0.68, above the learned threshold of 0.50. "
        "What weighs most: 1 failed step in a row."
    )
    assert [(kind_of(record), record.reason) for record in agent.send(output="paid")] == [("resolved", "recovered")]


def test_a_policy_can_set_its_own_limit_on_the_risk():
    agent = Agent(WARNED.replace("run.likely_to_fail", "run.failure_risk > 0.9"))
    assert not [record for record in agent.send(error="declined") if kind_of(record) == "action"]
    (alert,) = agent.send(error="declined")
    assert "2 failed steps in a row. The run's risk of failure is 0.916, above 0.9." in alert.reason


def test_a_new_attempt_starts_afresh():
    agent = Agent()
    agent.send(error="declined")
    agent.send("end", outcome="failure")
    agent.send("start", again=True)
    assert agent.risk() == (None, False)
    agent.send(error="declined")
    assert agent.risk() == (0.684081, True)


def test_a_run_is_scored_only_by_a_model_that_saw_all_its_steps():
    agent = Agent("")
    agent.send(run="early")
    agent.edit()
    for run in ("early", "r"):
        agent.send(run=run, error="declined")
    assert [agent.risk("early"), agent.risk()] == [(None, False), (0.684081, True)]
    assert not agent.edit(WARNED + "deadline: 1h", json.dumps(json.loads(model()), indent=4))
    assert agent.risk() == (0.684081, True)
    assert [record.reason for record in agent.edit(text=model(bias=-1))] == ["rules_changed"]
    agent.send(error="declined")
    assert agent.risk() == (None, False)


def test_a_long_run_takes_no_more_room():
    agent, sizes = Agent(restarts=True), []
    for number in range(200):
        agent.send(name=f"tool_{number:03}", input=f"{number:03}", output=f"{number:03}" * 5000)
        sizes.append(len(agent.store.parts(SCOPE, "r")["run"]))
    assert sizes[-1] < sizes[70] + 10


@pytest.mark.parametrize("restarts", [False, True])
def test_the_owner_is_told_once_of_drift_and_when_it_is_over(restarts):
    agent = Agent(restarts=restarts)
    assert not agent.finish([True] * 25, outcome="failure")
    (alert,) = agent.finish([True] * 25)
    assert (alert.type, alert.owner, alert.run, alert.parameters["runs"]) == ("alert", "support", None, 20)
    assert "flagged 20 of the latest 20 runs that succeeded (100%), where about 10% was expected" in alert.reason
    (cleared,) = agent.finish([False] * 150)
    assert cleared.actions == [alert.id]


def test_chance_alone_is_not_drift():
    dice = Random(1)
    assert not Agent().finish(dice.random() < 0.12 for _ in range(2000))


def test_a_model_that_has_gone_silent_is_drift_too():
    (alert,) = Agent().finish([False] * 200)
    assert "It may be missing failures" in alert.reason
    assert not Agent(text=model(flagged=0)).finish([False] * 200)


@pytest.mark.parametrize("change", ["replaced", "removed", "deleted"])
def test_the_alert_ends_with_its_model(change):
    agent = Agent(restarts=True)
    (alert,) = agent.finish([True] * 20)
    assert not agent.edit(WARNED + "deadline: 1h")
    if change == "deleted":
        (cleared,) = agent.apply(RulesEntry(scope=SCOPE, text=None))
    else:
        (cleared,) = agent.edit(text=model(bias=-1.9)) if change == "replaced" else agent.edit("")
    assert cleared.actions == [alert.id]
    agent.edit()
    assert not agent.finish([True] * 19)


def test_a_scope_without_a_predictor_derives_nothing():
    derived = []
    partition = Partition(on_derived=derived.append)
    partition.apply(rules_entry(compile_scope(f"version: 1\nscope: {SCOPE}"), ZERO))
    partition.apply(event(ZERO, {"type": "step", "name": "pay"}))
    assert partition.apply(event(ZERO, {"type": "end", "outcome": "success"}))
    assert not derived


SAMPLE_CALLS = [
    {"name": "find_customer", "input": {"name": "Zebedeea"}, "output": 7},
    {"kind": "model", "error": "overloaded"},
    {"name": "check_stock", "input": {"item": 3}, "output": "Item 3 is BACKORDERED"},
    {"name": "email", "input": {"n": 1}, "error": "timed out after 3 s"},
    {"name": "email", "input": {"n": 1}, "error": "timed out after 40 s"},
    {"name": "note", "input": "größer", "output": ""},
    {"name": "check_stock", "input": {"item": 3}, "output": "Item 3 is BACKORDERED"},
]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_model_gives_the_risks_that_it_always_gave(version):
    """A sample is never changed. If this fails, the signals have changed, and that needs a new version of the file."""
    agent, risks = Agent(text=(SAMPLES / f"v{version}.json").read_text()), []
    for call in SAMPLE_CALLS:
        agent.send(**call)
        risks.append(agent.risk()[0])
    assert risks == {1: [0.365511, 0.365511, 0.908258, 0.915413, 0.928706, 0.903458, 0.98921]}[version]
    (reason,) = [record.reason for record in agent.records if kind_of(record) == "action"]
    assert "What weighs most: the result of check_stock" in reason

"""What records say, beyond their kind and status."""

import pytest

from keystate.engine import Partition
from keystate.messages.records import encode_record, kind_of
from tests.support.story import Story
from tests.support.transcripts import ZERO, event, rules

LADDER = """
owner: newsroom
states:
  outline:
    producer: writer
    criteria: {healthy: value >= 0.7}
    hysteresis: {worsen: 2}
  tone: {criteria: {healthy: value == 'calm'}, optional: true}
policies:
  - id: mend
    when: outline.failed
    action: {type: retry, target: writer, parameters: {goal: 0.75}}
    attempts: [{parameters: {focus: flow}}, {parameters: {model: stronger}}]
    then: person
  - {id: person, action: {type: takeover}}
edges:
  publish:
    from: writer
    to: printer
    owner: desk
    runbook: see the desk's page
    context: [objective]
    schema: {type: object}
    checks: [outline.healthy]
effects:
  pay: {approval: {blind: true}}
slo: {target: 0.9, hops: {writer: {}, printer: {}}}
"""


@pytest.fixture
def failing():
    story = Story(LADDER)
    story.send(state="tone", value="calm")
    story.send(state="outline", value=0.6)
    story.send(state="outline", value=0.65)
    return story


def test_a_reason_gives_the_value_the_need_and_the_streak(failing):
    sentence = "outline is 0.65, needs value >= 0.7 (2 readings in a row)"
    assert failing.of("state")[-1].reason == sentence
    assert failing.of("action")[0].reason == f"{sentence}."


def test_a_retry_says_what_was_tried_and_a_takeover_holds_everything(failing):
    failing.send(5, type="ack", action=failing.of("action")[0].id, status="failed", note="no better")
    failing.wait(100)
    first, second, takeover = failing.of("action")
    assert (first.parameters, second.parameters) == (
        {"goal": 0.75, "focus": "flow"},
        {"goal": 0.75, "model": "stronger"},
    )
    assert [(tried.id, tried.ack, tried.note) for tried in second.tried] == [(first.id, "failed", "no better")]
    assert takeover.reason.endswith("(2 readings in a row). mend did not help in 2 attempts.")
    snapshot = takeover.snapshot
    assert {name: state.value for name, state in snapshot.states.items()} == {"outline": 0.65, "tone": "calm"}
    assert snapshot.causes == ["outline"]
    assert [tried.attempt for tried in snapshot.tried] == [1, 2]
    assert [recent.kind for recent in snapshot.recent] == ["run", "state", "state", "action", "ack", "action"]


def test_a_late_answer_to_an_earlier_attempt_does_not_end_the_wait(failing):
    failing.wait(61)
    failing.send(62, type="ack", action=failing.of("action")[0].id, status="failed")
    assert [action.type for action in failing.of("action")] == ["retry", "retry"]


def test_a_refusal_names_every_reason_and_its_owner_who_then_gets_the_page(failing):
    failing.send(1, type="handoff", edge="publish", payload=3)
    gate = failing.of("gate")[0]
    assert (gate.owner, gate.runbook, len(gate.reasons)) == ("desk", "see the desk's page", 3)
    assert gate.reasons[-1] == "the check outline.healthy is false (outline.healthy is false)"
    failing.wait(200)
    assert [action.owner for action in failing.of("action")] == ["newsroom", "desk", "desk"]


def test_the_summary_blames_the_hop_that_failed(failing):
    failing.send(1, type="step", name="print", agent="printer", caller="writer", cost=2)
    failing.send(2, type="verdict", judge="machine", passed=True)
    failing.send(3, type="end", outcome="success")
    ended = failing.of("run")[-1]
    assert (ended.verified, ended.reason) == (False, "outline is failed")
    summary = ended.summary
    assert {name: (hop.failed, hop.callers) for name, hop in summary.hops.items()} == {
        "writer": (True, ()),
        "printer": (False, ("writer",)),
    }
    assert (summary.steps, summary.cost, summary.verdicts, summary.firings) == (1, 2, {"machine": True}, {"mend": 1})


def test_a_standing_says_why_each_policy_did_or_did_not_fire(failing):
    failing.send(10, state="outline", value=0.1)
    policies = failing.standing().policies
    assert (policies["mend"].status, policies["person"].status) == ("waiting", "idle")
    assert policies["mend"].reason.startswith("attempt 1 has another 50s to work")
    assert policies["person"].reason == "mend is not exhausted"


def test_a_blind_review_shows_the_recommendation_only_after_the_decision():
    story = Story(LADDER)
    story.send(type="effect", effect="p", name="pay", status="planned", intent=5, evidence="late", recommendation="PAY")
    waiting = story.standing().effects["p"]
    assert (waiting.recommendation, waiting.evidence["facts"]) == (None, "late")
    assert not any(b"PAY" in encode_record(record) for record in story.records)
    hashes = {"intent_hash": waiting.intent_hash, "evidence_hash": waiting.evidence_hash}
    story.send(9, type="approval", effect="p", decision="approve", agent="finance", **hashes)
    gate = story.of("gate")[-1]
    assert (gate.review.agent, gate.review.seconds, gate.evidence) == ("finance", 9, waiting.evidence)
    assert story.of("effect")[-1].recommendation == story.standing().effects["p"].recommendation == "PAY"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"state": "outlien", "value": 1}, "no state 'outlien'. Did you mean 'outline'?"),
        ({"state": "outline", "value": 1, "agent": "editor"}, "reported by writer, not by 'editor'"),
        ({"type": "stage", "stage": "x", "status": "done"}, "no stage 'x'"),
        ({"type": "ack", "policy": "mnd", "status": "done"}, "Did you mean 'mend'?"),
        ({"type": "start", "scope": "other"}, "no scope 'other'"),
    ],
)
def test_a_refused_event_changes_nothing(fields, reason):
    partition = Partition(keep_changes=True)
    partition.apply(rules(LADDER))
    partition.take_changes()
    (record,) = partition.apply(event(ZERO, fields), lambda: (b"as sent", "here"))
    assert (kind_of(record), record.raw, record.where) == ("rejected", "as sent", "here")
    assert reason in record.reason
    assert partition.take_changes() == []


def test_two_lives_of_one_id_share_no_action_id_even_after_their_ends():
    story = Story("remember: 1m")
    for start in (0, 600):
        story.send(start, type="end", outcome="success")
        story.send(start + 1, type="effect", effect="p", status="confirmed", receipt=1)
        story.send(start + 2, type="effect", effect="p", status="not_committed")
    assert len({action.id for action in story.of("action")}) == 2

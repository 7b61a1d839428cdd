import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keystate.engine import once
from keystate.rules import RulesError, compile_scope
from keystate.runtime.replay import replay
from tests.support.story import Story
from tests.support.transcripts import ZERO

RULES = "remember: 1h\neffects: {pay: {once_per: intent.order, receipt_within: 30s}, ship: {once_per: intent.order}}"


def claim(story, run, status, order="A-17", seconds=0, effect="p", name="pay", **fields):
    about = {"effect": effect, "name": name, "status": status, "intent": {"order": order}}
    story.send(seconds, type="effect", run=run, **about, **fields)
    return story.of("gate")[-1]


def send(story, run, order="A-17", seconds=0, **fields):
    claim(story, run, "planned", order, seconds, **fields)
    return claim(story, run, "sent", order, seconds, **fields)


@pytest.fixture
def story():
    return Story(RULES)


def test_a_second_run_is_told_who_holds_the_key_until_it_is_freed(story):
    assert send(story, "first").allowed
    story.restart()
    refused = send(story, "second")
    assert (refused.allowed, refused.held_by) == (False, "first")
    assert "the run first holds" in refused.reasons[0]
    assert send(story, "first", effect="again").held_by == "first"
    assert send(story, "second", effect="s", name="ship").allowed
    claim(story, "first", "not_committed")
    assert claim(story, "second", "sent").allowed
    assert send(story, "first").held_by == "second"


def test_a_key_is_held_for_as_long_as_its_run_is_remembered_or_unsettled(story):
    for run in ("paid", "lost"):
        send(story, run, run)
        story.send(run=run, type="end", outcome="success")
    claim(story, "paid", "confirmed", receipt="t1")
    assert not send(story, "early", "paid", seconds=3599).allowed
    assert send(story, "late", "paid", seconds=3601).allowed
    assert send(story, "much later", "lost", seconds=10**6).held_by == "lost"


def test_a_late_receipt_takes_the_key_back(story):
    send(story, "first")
    claim(story, "first", "not_committed")
    assert claim(story, "first", "confirmed", receipt="t1").status == "human_review"
    assert send(story, "second").held_by == "first"


@pytest.mark.parametrize("spelling", [17.0, "17", " 17 "])
def test_an_order_is_the_same_however_its_number_is_written(story, spelling):
    send(story, "first", 17)
    assert send(story, "second", spelling).held_by == "first"


@pytest.mark.parametrize("order", [None, "", " ", True, {"id": 1}, [], "x" * 513])
def test_a_plan_without_a_usable_key_is_refused(story, order):
    assert "once_per has no key" in claim(story, "r", "planned", order).reasons[0]


@pytest.mark.parametrize(
    "verdict",
    [{"passed": False, "reason": "etcd does not answer"}, {"passed": True, "claimed_at": ZERO}],
    ids=["not claimed", "claimed too long ago"],
)
def test_a_claim_that_fails_refuses_without_blaming_the_run(story, verdict):
    claim(story, "r", "planned")
    verdicts = [{"validator": "once_per", "key": "pay/A-17", **verdict}]
    assert not claim(story, "r", "sent", seconds=once.CLAIM_LASTS // 1000 + 1, validations=verdicts).allowed
    assert story.standing().counters["denials"] == 0


def test_a_claim_that_the_gate_has_answered_allows_nothing_more(story):
    """Another run may have taken the key over, seeing that this effect does not hold it."""
    verdicts = [{"validator": "once_per", "key": "pay/A-17", "passed": True, "claimed_at": ZERO}]
    claim(story, "r", "planned")
    assert claim(story, "r", "sent", validations=verdicts).allowed
    claim(story, "r", "not_committed")
    claim(story, "r", "planned")
    assert not claim(story, "r", "sent", validations=verdicts).allowed


moves = st.tuples(
    st.sampled_from("abc"), st.sampled_from(["pay", "pay", "not_committed", "unknown", "confirmed", "end", "restart"])
)


@settings(max_examples=60)
@given(st.lists(moves, max_size=25))
def test_no_two_runs_may_send_at_once(history):
    story, senders = Story(RULES), set()
    for run, move in history:
        if move == "restart":
            story.restart()
        elif move == "end":
            story.send(run=run, type="end", outcome="failure")
        elif move == "pay":
            if send(story, run).allowed:
                assert not senders
                senders.add(run)
        elif claim(story, run, move, receipt="t").allowed and move == "not_committed":
            senders.discard(run)


def test_a_replay_of_plain_events_keeps_the_keys_in_memory(tmp_path):
    about = {"scope": "s", "type": "effect", "effect": "p", "name": "pay", "intent": {"order": 1}, "time": ZERO // 1000}
    events = [about | {"run": run, "status": status} for run in "ab" for status in ("planned", "sent")]
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    records = replay([tmp_path / "events.jsonl"], {"s": compile_scope(f"version: 1\nscope: s\n{RULES}")})
    assert [record.held_by for record in records if hasattr(record, "held_by")] == [None, None, None, "a"]


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        ("effects: {pay: {once_per: run.steps}}", "a key must be the same in every run"),
        ("effects: {pay: {receipt: {checks: [run.steps > 1]}}}", "a receipt can come after the run's end"),
        ("effects: {pay: {checks: [receipt.id]}}", "under an effect's `receipt`"),
        ("edges: {e: {authority: required}}", "Name that agent with `to`"),
    ],
)
def test_rules_that_could_not_be_kept_are_refused(rules, says):
    with pytest.raises(RulesError, match=says):
        compile_scope(f"version: 1\nscope: s\n{rules}")

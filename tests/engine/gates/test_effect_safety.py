from typing import get_args

from hypothesis import given, settings, target
from hypothesis import strategies as st

from keystate.engine import Partition, intent_hash
from keystate.engine.gates.effect_gate import ALLOWED_FROM
from keystate.messages.events import EffectClaim
from keystate.messages.log import Gap
from keystate.messages.records import GateRecord
from tests.support.transcripts import RUN, SCOPE, ZERO, apply, event, rules

RULES = "effects: {pay: {approval: {expires: 2m}, receipt_within: 30s, reconcile: {target: payer, attempts: 1}}}"
EXPIRES = 120_000


def claim(status, amount, id_=None):
    fields = {"type": "effect", "effect": "p", "name": "pay", "status": status, "intent": {"amount": amount}}
    return fields | {"agent": "payer", "receipt": "r", "id": id_}


def approval(amount, decision="approve", agent="finance", id_=None):
    digest = intent_hash(SCOPE, RUN, "p", "pay", {"amount": amount})
    return {"type": "approval", "effect": "p", "decision": decision, "intent_hash": digest, "agent": agent, "id": id_}


amounts, ids = st.sampled_from([50, 500]), st.sampled_from([None, "a", "b", "c", "d"])
single_moves = st.one_of(
    st.builds(claim, st.sampled_from(get_args(EffectClaim)), amounts, ids),
    st.builds(approval, amounts, st.sampled_from(["approve", "reject"]), st.sampled_from(["finance", "payer"]), ids),
    st.sampled_from([{"type": "control", "command": command} for command in ("pause", "resume")]),
    st.sampled_from([("wait", 1000), ("wait", 40_000), ("wait", 130_000), ("outage", 200_000)]),
)
# Runs of moves that belong together, so that most histories get as far as a leave.
phrases = st.one_of(
    single_moves.map(lambda move: [move]),
    amounts.map(lambda amount: [claim("planned", amount), approval(amount)]),
    st.builds(lambda amount, id_: [claim("sent", amount, id_)], amounts, ids),
    st.just([claim("not_committed", 50)]),
)


@settings(max_examples=300)
@given(st.lists(phrases, min_size=5, max_size=30))
def test_leave_is_given_once_and_only_for_what_was_approved(history):
    partition, now = Partition(), ZERO
    partition.apply(rules(RULES))
    approved, planned_at, leave, paused, leaves = None, None, None, False, 0
    for move in (move for phrase in history for move in phrase):
        if isinstance(move, tuple):
            since, now = now, now + move[1]
            if move[0] == "outage":
                partition.apply(Gap(since=since, received=now, grace=30_000))
            continue
        records = apply(partition, event(now, move))
        if move["type"] == "control":
            paused = move["command"] == "pause"
        gate = next((record for record in records if isinstance(record, GateRecord)), None)
        if gate is None or not gate.allowed:
            continue
        if move.get("status") == "sent":
            assert not paused
            assert approved == intent_hash(SCOPE, RUN, "p", "pay", move["intent"])
            if gate.replayed:
                assert leave == move
            else:
                assert leave is None
                assert now <= planned_at + EXPIRES
                leave, leaves = move, leaves + 1
        elif gate.replayed:
            continue
        elif move.get("status") == "not_committed":
            leave = approved = None
        elif move.get("status") == "planned":
            approved, planned_at = None, now
        elif move.get("decision") == "approve":
            assert move["agent"] != "payer"
            approved = move["intent_hash"]
    target(leaves)


def test_every_claim_has_its_transitions():
    assert set(ALLOWED_FROM) == set(get_args(EffectClaim))

"""An action on the outside world, taken at most once: plan, approval, permission, receipt."""

import logging
import time
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any

import msgspec

from keystate.messages.records import EffectStatus
from keystate.sdk.errors import Aborted, AlreadyConfirmed, ApprovalPending, Refused, Unreachable, Unsettled
from keystate.sdk.runs.mirror import UNSETTLED, Action
from keystate.sdk.transport.channel import Channel
from keystate.sdk.transport.link import Json, Stop
from keystate.sdk.transport.waiting import Waiter
from keystate.sdk.values import describe, encode, exact, is_empty

log = logging.getLogger("keystate")

_LOOK_AGAIN = 20.0
"""A decision or a resume wakes a wait at once. The end of the run does not."""
_RESUME = "its run to be resumed"


class Effect:
    """Say what became of it with `confirm` or `not_committed`. That is reported when the block or handler ends."""

    def __init__(self, name: str, id: str, intent: Any) -> None:  # noqa: A002
        self.name = name
        self.id = id
        self.intent = intent
        """A copy of what was allowed, in plain JSON types."""
        self.receipt: Any = None
        self.status: EffectStatus | None = None
        """Once the block has ended, what keystate made of it: `human_review` if it refused the receipt."""
        self._claim: Json | None = None

    def confirm(self, receipt: Any) -> None:
        """It happened, and `receipt` proves it."""
        if is_empty(receipt):
            raise ValueError(f"An empty receipt does not prove that effect {self.id!r} happened")
        self.receipt = receipt
        self._claim = {"status": "confirmed", "receipt": _snapshot(receipt)}

    def not_committed(self, note: str | None = None) -> None:
        """It certainly did not happen, so it may be tried again. A time-out is no such certainty."""
        if self.receipt is not None:
            raise ValueError(f"Effect {self.id!r} has a receipt, so it did happen")
        self._claim = {"status": "not_committed", "note": note}


class Ledger:
    """The conversation about one effect."""

    def __init__(self, channel: Channel, agent: str | None, name: str, effect: str, intent: Any) -> None:
        self._channel = channel
        self._agent = agent
        self._intent = exact(intent, "An effect's intent")
        self.effect = Effect(name, effect, exact(self._intent, "An effect's intent"))
        self._awaited = f"Effect {effect!r} needs approval."
        self._send: int | None = None
        """Which sending of the effect this is about. A late word on it must not be taken for the next one's fate."""

    @classmethod
    def to_reconcile(cls, channel: Channel, agent: str | None, action: Action) -> "Ledger":
        about = action.parameters
        return cls(channel, agent, about["name"], about["effect"], about.get("intent"))

    async def open(self, review: Json, wait: float | None, waiter: Waiter) -> Effect:
        """Returns only if the gate allows the effect."""
        session = self._channel.session
        self._channel.planned.discard(self.effect.id)
        deadline = None if wait is None else time.monotonic() + wait
        # The time runs from now. In an outage, many runs may be queuing for a worker.
        seq: int | None = await waiter.call(
            session.workers, partial(self._plan, review, time.monotonic() + session.timeout)
        )
        while seq is not None:
            try:
                self._send = (await self._await_turn(seq, deadline, waiter)).get("sends", 0) + 1
            finally:
                self._channel.go_on(self._awaited)
            seq = await waiter.call(session.workers, self._try_to_send, self._abandon)
        return self.effect

    def plan(self, review: Json, deadline: float, stop: Stop) -> EffectStatus:
        """Gives its status, having planned it if it is new, expired or not committed."""
        known = self._known(self._channel.standing(stop, deadline))
        if known.get("intent_hash") != self._intent_hash() or known["status"] in ("expired", "not_committed"):
            known = self._ask({"status": "planned", "intent": self._intent, "notify": True, **review}, stop)
            if not known["allowed"]:
                raise self._refusal(known, stop)
        status: EffectStatus = known["status"]
        (self._channel.planned.add if status == "planned" else self._channel.planned.discard)(self.effect.id)
        return status

    async def close(self, error: BaseException | None, waiter: Waiter) -> None:
        await waiter.call(self._channel.session.workers, lambda _: self._close(error))

    def _close(self, error: BaseException | None) -> None:
        """Never raises: the effect may have happened, and an error here would read as if it had not."""
        if self.effect._claim is None:
            why = describe(error) if error else "the block ended without a receipt"
            log.warning("What became of effect %r is unknown: %s", self.effect.id, why)
            self.effect._claim = {"status": "unknown", "note": why}
            self._channel.acting.pop(self, None)  # The reconciler is about to be asked.
        try:
            self._report()
        finally:
            self._channel.acting.pop(self, None)

    def _abandon(self, paused_at: int | None) -> None:
        """Gives back a permission that nobody used."""
        if paused_at is None:
            self.effect.not_committed("it was cancelled before it began")
            self._close(None)

    def reconcile(self, find_out: Callable[[Effect], object]) -> None:
        self._send = self._reconciling()
        if self._send is None:
            return
        find_out(self.effect)
        # Meanwhile a person may have settled it and an agent sent it anew, of which the finding says nothing.
        if self.effect.receipt is not None or self._send == self._reconciling():
            self._report()

    def _try_to_send(self, stop: Stop) -> int | None:
        """None if it may be sent. If the run has just been paused, the `seq` from which a standing shows that."""
        gate = self._ask_leave(stop)
        if gate["allowed"]:
            return None
        seq: int = gate.get("seq") or 0
        if gate.get("status") != "authorized" or self._standing(seq, stop).get("status") != "paused":
            raise self._refusal(gate, stop)
        return seq

    def _ask_leave(self, stop: Stop) -> Json:
        # It counts as acting from the asking on. A permission can arrive late, and if our own reconciler had meanwhile
        # found that nothing happened, a second attempt could be allowed beside this one.
        self._channel.acting[self] = self.effect.id
        allowed = False
        try:
            # The id is new each time. Were it derived from the effect, a restart would get the old permission again.
            gate = self._ask({"status": "sent", "intent": self._intent}, stop)
            allowed = gate["allowed"]
            return gate
        finally:
            if not allowed:
                self._channel.acting.pop(self, None)

    def _reconciling(self) -> int | None:
        """The sending that is being reconciled, if one is."""
        known = self._known(self._standing(0, Stop()))
        return known["sends"] if known.get("status") == "reconciling" else None

    def _report(self) -> None:
        claim = self.effect._claim
        if claim is None:
            return
        line = self._channel.line(self._event(claim | {"send": self._send}), self._agent)
        try:
            gate = self._channel.gate(line, Stop())
            self.effect.status = gate.get("status")
            if not gate["allowed"] and claim["status"] != "unknown":
                raise Refused("; ".join(gate.get("reasons", ())))
        except Unreachable as error:
            log.warning("Effect %r is %s, but keystate has not heard so: %s", self.effect.id, claim["status"], error)
            self._channel.session.direct.put(line, vital=True)
        except Refused as error:
            log.error("keystate did not accept that effect %r is %s: %s", self.effect.id, claim["status"], error)

    def _plan(self, review: Json, deadline: float, stop: Stop) -> int:
        """Plans it, or takes up the plan from before a restart. Gives the `seq` from which a standing is current."""
        # Looking first keeps a restart from counting among the run's denials.
        known = self._known(self._channel.standing(stop, deadline))
        if known.get("intent_hash") == self._intent_hash():
            if known["status"] in ("planned", "authorized"):
                return 0
            if known["status"] == "confirmed" and known.get("receipt") is not None:
                raise self._confirmed(known["receipt"])
        gate = self._ask({"status": "planned", "intent": self._intent, "notify": True, **review}, stop)
        if not gate["allowed"]:
            raise self._refusal(gate, stop)
        return gate.get("seq") or 0

    async def _await_turn(self, seq: int, deadline: float | None, waiter: Waiter) -> Json:
        """Waits while the effect needs approval or the run is paused. Gives the effect's standing."""
        channel = self._channel
        while True:
            news = channel.news()
            standing = await waiter.call(channel.session.workers, partial(self._standing, seq))
            known = self._known(standing)
            if standing.get("outcome") == "aborted":
                raise Aborted(f"Run {self._channel.run!r} was aborted before effect {self.effect.id!r} was sent")
            if known.get("status") in ("denied", "expired"):
                notes = [
                    f"{review['agent']}: {review['note']}" for review in known.get("reviews", ()) if review.get("note")
                ]
                raise Refused("; ".join([f"Effect {self.effect.id!r} is {known['status']}", *notes]))
            if known.get("status") != "planned" and standing.get("status") != "paused":
                channel.mirror.held = False
                return known
            channel.mirror.held = standing.get("status") == "paused"
            left = _LOOK_AGAIN if deadline is None else deadline - time.monotonic()
            if left <= 0:
                kind, what = (ApprovalPending, "approval") if known.get("status") == "planned" else (Refused, _RESUME)
                raise kind(f"Effect {self.effect.id!r} still waits for {what}. Its plan stands, so ask again later")
            if known.get("status") == "planned":
                # keystate sees this wait by itself, but only until a sibling reports a step.
                channel.suspend(self._awaited, self._agent)
            with channel.session.follower.watching(channel):
                await waiter.wait(news, min(left, _LOOK_AGAIN))

    def _known(self, standing: Json | None) -> Json:
        return (standing or {}).get("effects", {}).get(self.effect.id) or {}

    def _standing(self, seq: int, stop: Stop) -> Json:
        """A cluster's view can lag behind a gate's answer, and would then show the effect's earlier life."""
        deadline = time.monotonic() + self._channel.session.timeout
        while (standing := self._channel.standing(stop) or {}).get("seq", 0) < seq:
            if stop.wait(0.02) or time.monotonic() > deadline:
                raise Unreachable(f"keystate's view of run {self._channel.run!r} is out of date")
        return standing

    def _ask(self, claim: Json, stop: Stop) -> Json:
        if stop.is_set():
            raise Refused(f"Effect {self.effect.id!r} was cancelled")
        return self._channel.ask(self._event(claim), self._agent, stop)

    def _event(self, claim: Json) -> Json:
        return {"type": "effect", "effect": self.effect.id, "name": self.effect.name, **claim}

    def _refusal(self, gate: Json, stop: Stop) -> Refused:
        if gate.get("status") in UNSETTLED:
            return Unsettled(
                f"Effect {self.effect.id!r} was sent before and is {gate['status']}. "
                "A reconciler or `keystate effects settle` must say what became of it",
                gate.get("reasons", ()),
            )
        if gate.get("status") == "confirmed":
            self._standing(gate.get("seq") or 0, stop)
            for record in self._channel.records(0, ["effect"], stop):
                if (record["effect"], record["status"]) == (self.effect.id, "confirmed"):
                    if record.get("intent_hash") == self._intent_hash():
                        return self._confirmed(record.get("receipt"))
                    return Refused(f"Effect {self.effect.id!r} is confirmed, but with another intent. Use a new id")
        return refusal(f"Effect {self.effect.id!r}", gate)

    def _confirmed(self, receipt: Any) -> AlreadyConfirmed:
        return AlreadyConfirmed(f"Effect {self.effect.id!r} has already happened", receipt)

    def _intent_hash(self) -> str:
        import rfc8785

        about = {"scope": self._channel.scope, "run": self._channel.run, "effect": self.effect.id}
        try:
            return sha256(rfc8785.dumps({**about, "name": self.effect.name, "intent": self._intent})).hexdigest()
        except ValueError:
            return ""  # The gate refuses such an intent, and says why.


def refusal(what: str, gate: Json) -> Refused:
    reasons = gate.get("reasons", ())
    owner, runbook = gate.get("owner"), gate.get("runbook")
    text = f"{what} was refused: {'; '.join(reasons)}"
    text += f". Owner: {owner}" if owner else ""
    text += f". Runbook: {runbook}" if runbook else ""
    refused = Refused(text, reasons, owner, runbook)
    refused.held_by = gate.get("held_by")
    return refused


def _snapshot(receipt: Any) -> Any:
    """By now the effect has happened, so any receipt is taken, as well as JSON can hold it."""
    return msgspec.Raw(encode(receipt))

"""What each kind of record says to a person."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from keystate.messages import records
from keystate.messages.records import Record, kind_of
from keystate.messages.spend import SPEND, spend_text


class Wording(NamedTuple):
    """`headline` is shown in `style`, after `mark`; `notes` go on lines of their own."""

    mark: str
    style: str
    headline: str
    detail: str = ""
    notes: tuple[str, ...] = ()


_STATES = {
    "healthy": ("●", "green"),
    "degraded": ("◐", "yellow"),
    "failed": ("✗", "red"),
    "stale": ("◌", "yellow"),
    "missing": ("◌", "red"),
}
_RISKS = {"low": "dim", "elevated": "yellow", "critical": "red"}
_TIERS = ("bold yellow", "bold cyan", "bold magenta", "bold red")
_EFFECTS = {"confirmed": "green", "denied": "red", "expired": "red", "human_review": "red"}
_EFFECTS |= dict.fromkeys(("unknown", "reconciling"), "yellow")
_REASONS = {
    "recovered": "recovered",
    "excused": "excused",
    "run_ended": "the run ended",
    "rules_changed": "the rules changed",
}


def wording(record: Record) -> Wording:
    word = _KINDS.get(kind := kind_of(record))
    return word(record) if word else Wording("·", "dim", kind)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _joined(*parts: object) -> str:
    return " · ".join(str(part) for part in parts if part)


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _value(value: Any) -> str:
    return _short(msgspec.json.format(msgspec.json.encode(value), indent=0).decode(), 80)


def _pairs(values: Mapping[str, Any]) -> str:
    return _short(", ".join(f"{name}={_value(value)}" for name, value in values.items()), 240)


def _score(score: float | None) -> str:
    return "none" if score is None else f"{score:.2f}"


def _by(agent: str | None) -> str:
    return f" by {agent}" if agent else ""


def _causes(causes: Iterable[str]) -> str:
    return f"caused by {listed}" if (listed := ", ".join(causes)) else ""


def _run(record: records.RunRecord) -> Wording:
    if record.status != "ended":
        mark = "▶" if record.status in ("started", "resumed") else "‖"
        by = "" if record.status == "started" else _by(record.agent)
        by += f" again: attempt {record.attempt}" if record.attempt > 1 else ""
        return Wording(mark, "bold", f"run {record.status}{by}", _joined(record.reason, record.note))
    style = "green" if record.verified else "yellow" if record.outcome == "success" else "red"
    standing = ", verified" if record.verified else ", not verified" if record.outcome == "success" else ""
    figures = _figures(record.summary) if record.summary else ""
    return Wording("■", f"bold {style}", f"run ended: {record.outcome}{standing}", _joined(record.reason, figures))


def _figures(summary: records.Summary) -> str:
    counts = {"step": summary.steps, "error": summary.errors, "repeat": summary.repeats}
    counts |= {"empty result": summary.empties, "refusal": summary.denials, "unsettled effect": summary.unsettled}
    return _joined(
        summary.score is not None and f"score {_score(summary.score)}",
        *(counted(count, noun) for noun, count in counts.items() if count),
        spend_text({name: getattr(summary, name) for name in SPEND}),
    )


def _pinned(record: records.PinnedRecord) -> Wording:
    given = {"invariants": record.invariants, "labels": record.labels}
    pins = (f"{name}: {_pairs(each)}" for name, each in given.items() if each)
    detail = _joined(record.reason, record.parent and f"parent: {record.parent}", *pins)
    return Wording("·", "yellow" if record.reason else "dim", "pinned", detail)


def _wait(record: records.WaitRecord) -> Wording:
    who = record.agent or "the run"
    if record.status == "started":
        return Wording("‖", "blue", f"{who} waits", _joined(record.reason, f"until {record.until} at the latest"))
    headline = f"{who} {'has waited too long' if record.timed_out else 'has stopped waiting'}"
    return Wording("▶", "yellow" if record.timed_out else "blue", headline, record.reason or "")


def _child(record: records.ChildRecord) -> Wording:
    style = "blue" if record.status == "started" else "green" if record.outcome == "success" else "red"
    headline = f"child {record.child} {record.status}{f': {record.outcome}' if record.outcome else ''}"
    spent = spend_text({"cost": record.cost, "tokens": record.tokens})
    return Wording(
        "↳", style, headline, _joined(record.attempt > 1 and f"attempt {record.attempt}", record.reason, spent)
    )


def _state(record: records.StateRecord) -> Wording:
    mark, style = _STATES.get(record.status, ("○", "dim"))
    reason = record.reason.removeprefix(f"{record.state} is ").removeprefix(f"{record.status}: ")
    return Wording(mark, style, f"{record.state} {record.status}", reason)


def _stage(record: records.StageRecord) -> Wording:
    return Wording("▸", "blue", f"stage {record.stage} {'reopened' if record.reopened else record.status}")


def _reliability(record: records.ReliabilityRecord) -> Wording:
    stages = ", ".join(f"{stage} {_score(score)}" for stage, score in record.stages.items() if score is not None)
    headline = f"score {_score(record.score)}, risk {record.risk}"
    return Wording("≈", _RISKS[record.risk], headline, _joined(_causes(record.causes), stages))


def _action(record: records.ActionRecord) -> Wording:
    name = record.policy or (record.command if record.command != record.type else None)
    to = record.target or (record.owner if record.type in ("alert", "takeover") else None)
    dry_run = "(held out)" if record.holdout else "(dry run)"
    headline = " ".join(filter(None, (record.type.upper(), name, to and f"→ {to}", dry_run if record.dry_run else "")))
    order = _joined(
        record.attempt > 1 and f"attempt {record.attempt}",
        record.policy and record.command,
        record.policy and _pairs(record.parameters),
        record.mode and f"mode {record.mode}",
        record.skip and f"skips {', '.join(record.skip)}",
    )
    notes = (order, _tried(record.snapshot), record.runbook and f"runbook: {record.runbook}")
    style = "dim" if record.dry_run else _TIERS[record.tier]
    return Wording("!" if record.type == "alert" else "»", style, headline, record.reason, tuple(filter(None, notes)))


def _tried(snapshot: records.Snapshot | None) -> str:
    if snapshot is None or not snapshot.tried:
        return ""
    tried = (f"{each.type} {each.policy}{f' ({each.ack})' if each.ack else ''}" for each in snapshot.tried)
    return f"tried before: {', '.join(tried)}"


def _held(record: records.HeldRecord) -> Wording:
    return Wording("…", "dim" if record.dry_run else "cyan", f"{record.policy} held ({record.reason})", record.detail)


def _resolved(record: records.ResolvedRecord) -> Wording:
    style = "green" if record.reason == "recovered" and not record.dry_run else "dim"
    return Wording("✓", style, f"{record.policy} resolved", _REASONS[record.reason])


def _cleared(record: records.ClearedRecord) -> Wording:
    return Wording("✓", "dim", f"{record.command} cleared", record.reason)


def _ack(record: records.AckRecord) -> Wording:
    headline = f"{record.policy or record.action} acknowledged{_by(record.agent)}: {record.status}"
    return Wording("«", "dim" if record.status == "done" else "yellow", headline, record.note or "")


def _gate(record: records.GateRecord) -> Wording:
    subject = record.edge or f"{record.effect} ({record.claim}{_by(record.agent)})"
    if record.gate == "challenge":
        subject = f"of {record.claim}{_by(record.agent)}"
    answer = ("allowed" if record.allowed else "REFUSED") + (" again" if record.replayed else "")
    headline = f"{record.gate} {subject} {answer}"
    if record.allowed:
        return Wording("✓", "green", headline, f"it grants {_value(record.authority)}" if record.authority else "")
    ask = _joined(record.owner and f"owner: {record.owner}", record.runbook and f"runbook: {record.runbook}")
    first, *rest = record.reasons or ("",)
    return Wording("✗", "bold red", headline, first, tuple(filter(None, (*rest, ask))))


def _effect(record: records.EffectRecord) -> Wording:
    headline = f"{record.name or 'effect'} {record.effect} is {record.status}"
    given = {"intent": record.intent, "receipt": record.receipt}
    shown = (f"{name} {_value(value)}" for name, value in given.items() if value is not None)
    return Wording("◆", _EFFECTS.get(record.status, "blue"), headline, _joined(record.reason, *shown, record.note))


def _challenge(record: records.ChallengeRecord) -> Wording:
    given = {"against it:": record.counter_evidence, "missing:": record.missing_evidence, "evidence:": record.evidence}
    shown = (f"{name} {_value(value)}" for name, value in given.items() if value is not None)
    style = {"open": "yellow", "answered": "yellow", "upheld": "red"}.get(record.status, "green")
    deed = {"open": "opened", "withdrawn": "claim withdrawn", "accepted": "evidence accepted"}.get(record.status)
    headline = f"challenge of {record.claim}: {deed or record.status}{_by(record.agent)}"
    return Wording("?", style, headline, _joined(*shown, record.note))


def _commitment(record: records.CommitmentRecord) -> Wording:
    style = {"fulfilled": "green", "partial": "yellow", "overdue": "red"}.get(record.status, "blue")
    who = f"{_by(record.agent)}{f' to {record.to}' if record.to else ''}".strip()
    detail = _joined(who, record.due and f"due {record.due}")
    return Wording("◇", style, f"commitment {record.commitment} {record.status}", detail)


def _verdict(record: records.VerdictRecord) -> Wording:
    mark, style, word = ("✓", "green", "passed") if record.passed else ("✗", "red", "failed")
    return Wording(mark, style, f"{record.judge} verdict{_by(record.agent)}: {word}", record.note or "")


def _rejected(record: records.RejectedRecord) -> Wording:
    notes = (_short(record.raw, 160),) if record.raw else ()
    return Wording("✗", "bold red", f"REJECTED {record.where or ''}".rstrip(), record.reason, notes)


def _ignored(record: records.IgnoredRecord) -> Wording:
    return Wording("·", "dim", f"ignored ({record.reason})", record.detail)


def _blind(record: records.BlindRecord) -> Wording:
    return Wording("◌", "bold yellow", "blind", record.reason)


_KINDS: Mapping[str, Callable[[Any], Wording]] = {
    "run": _run,
    "pinned": _pinned,
    "state": _state,
    "stage": _stage,
    "reliability": _reliability,
    "action": _action,
    "held": _held,
    "resolved": _resolved,
    "cleared": _cleared,
    "ack": _ack,
    "gate": _gate,
    "effect": _effect,
    "challenge": _challenge,
    "commitment": _commitment,
    "verdict": _verdict,
    "rejected": _rejected,
    "ignored": _ignored,
    "blind": _blind,
    "wait": _wait,
    "child": _child,
}

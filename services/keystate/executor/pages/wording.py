"""The words of a page: what is wrong, why, what was tried, who owns it, and where to look."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from keystate.executor.settings.model import name_of
from keystate.executor.stored import Message, Tally
from keystate.messages.causes import opens_incident
from keystate.messages.records import ActionRecord, Attempt, Snapshot
from keystate.messages.spend import spend_text

HEADLINES = {
    "exhausted": "Automatic recovery did not help",
    "aborted": "A run was aborted",
    "abandoned": "A run went silent",
    "still_paused": "A run is still paused",
    "approval_needed": "Approval needed",
    "approval_expired": "An approval expired",
    "human_review": "An effect needs a person to settle it",
    "quarantined": "A run was quarantined",
    "breaker_open": "A circuit breaker is open",
    "observer_late": "An observer is not reporting",
    "unpriced": "A model has no known price",
    "predictor_drift": "The learned warning's false-alarm rate has drifted",
    "blind": "keystate could not receive or act",
    "rules_lost": "etcd has lost rules",
}
CLOSINGS = {
    "recovered": "it recovered",
    "excused": "a person resumed the run",
    "rules_changed": "the rules changed, which does not mean that it recovered",
    "run_ended": "the run ended, which does not mean that it recovered",
}
LISTED = 5

# Line breaks would let a value forge a line of the page or a mail header; bidi controls would reorder one.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")
_TAG = re.compile(r"<(?=[^\s=\d.-])")
_MENTION_OR_LINK = re.compile(r"(?<=@)(?=[\w&!])|(?<=\])(?=\()")


@dataclass(frozen=True, slots=True)
class Wording:
    title: str
    body: str
    """Without the title and the link."""
    link: str | None

    @property
    def text(self) -> str:
        return "\n".join(part for part in (self.title, self.body, self.link) if part)


def one_line(text: str, longest: int = 200) -> str:
    """Text that no channel reads as a tag or as a second line. `a < b` and `a <= b` stay as they are."""
    line = _TAG.sub("‹", _UNPRINTABLE.sub(" ", text[: longest + 1]))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def inert(text: str, longest: int = 200) -> str:
    """Also breaks mentions and Markdown links, with a zero-width space: we cannot know what will show this text."""
    return _MENTION_OR_LINK.sub("\u200b", one_line(text, longest))


def word(message: Message, console_url: str | None) -> Wording:
    action, tally = message.action, message.tally or Tally()
    lines = [*_closing(message), *_count(action, tally), *_problem(message, tally), *_responsible(action)]
    body = "\n".join(f"{label}: {inert(text, 700)}" for label, text in lines)
    incident = tally.group if tally.count > 1 and opens_incident(action) else None
    return Wording(_title(message, tally), body, link_to(action, console_url, incident))


def link_to(action: ActionRecord, console_url: str | None, incident: str | None = None) -> str | None:
    if console_url is None:
        return None
    effect = action.parameters.get("effect")
    if incident:
        path = ["incidents", incident]
    elif action.scope is None:
        path = []
    elif action.policy is None and action.command in ("unpriced", "predictor_drift"):
        path = ["rules", action.scope]
    elif action.policy is None and action.command == "breaker_open":
        path = ["traffic"]
    elif action.run is None:
        path = ["objectives"]
    elif action.policy is None and action.command == "approval_needed" and isinstance(effect, str):
        path = ["approvals", action.scope, action.run, effect]
    else:
        path = ["runs", action.scope, action.run]
    return f"{console_url.rstrip('/')}/#/" + "/".join(quote(part, safe="") for part in path)


def _title(message: Message, tally: Tally) -> str:
    action, name = message.action, name_of(message.action)
    if action.type == "takeover":
        what = f"A person must take over ({name})"
    else:
        what = HEADLINES.get(name, name) if action.policy is None else name
    if action.policy is None and name == "breaker_open":
        what += f" ({action.parameters.get('breaker')})"
    if tally.count > 1:
        what += f", {tally.count:,} times"
    elif action.run is not None:
        what += f", run {action.run}"
    where = f"[{action.scope}] " if action.scope else ""
    return inert(("Resolved: " if message.kind == "resolve" else "") + where + what)


def _closing(message: Message) -> list[tuple[str, str]]:
    if message.closing is None:
        return []
    label = "Over" if message.tally is None or message.tally.count == 1 else "The last is over"
    return [(label, CLOSINGS.get(message.closing.reason, message.closing.reason))]


def _count(action: ActionRecord, tally: Tally) -> list[tuple[str, str]]:
    if tally.count == 1:
        return []
    still = "" if action.final else f", {tally.open:,} still open"
    runs = [("Latest runs", ", ".join(one_line(run, 60) for run in tally.runs))] if tally.runs else []
    return [("Count", f"{tally.count:,} with this cause since {action.time}{still}"), *runs]


def _problem(message: Message, tally: Tally) -> list[tuple[str, str]]:
    action = message.action
    which = f" (in {inert(action.run, 60)}, the first)" if tally.count > 1 and action.run is not None else ""
    lines = [(("Was" if message.kind == "resolve" else "Why") + which, action.reason)]
    states = action.snapshot.states if action.snapshot else {}
    for cause in action.causes[:LISTED]:
        reason = states[cause].reason if cause in states else None
        if (reason or cause) not in action.reason:
            lines.append(("Cause", reason or cause))
    if action.snapshot is not None:
        lines += _calls(action.snapshot, action.reason)
    if action.refusal is not None:
        lines.append(("Refused", f"at {action.refusal.edge}: {'; '.join(action.refusal.reasons)}"))
    tried = action.tried or (action.snapshot.tried if action.snapshot else ())
    lines += [("Tried", _attempt(attempt)) for attempt in tried[-LISTED:]]
    if not tried and action.type == "takeover":
        lines.append(("Tried", "nothing; this policy calls a person first"))
    return lines


def _calls(snapshot: Snapshot, reason: str) -> list[tuple[str, str]]:
    """Which call, how often, and at what cost."""
    lines, calls, stuck = [], snapshot.calls, snapshot.stuck_reason
    if stuck and stuck.rstrip(".") not in reason:
        lines.append(("Stuck", stuck))
    failed = next((call for call in reversed(calls) if call.error), None)
    if shown := failed or next((call for call in reversed(calls) if stuck and call.type == "step"), None):
        name = shown.name if shown.type == "step" else f"model {shown.name or 'unnamed'}"
        call = " ".join(
            filter(None, (name, shown.input and one_line(shown.input), shown.agent and f"by {shown.agent}"))
        )
        if failed:
            count = sum(bool(other.error) and other.name == failed.name for other in calls)
            often = f" ({count} of the last {len(calls)} calls)" if count > 1 else ""
            lines.append(("Failed call", f"{call}{often}: {failed.error}"))
        else:
            lines.append(("Last call", call + (f" returned {one_line(shown.output)}" if shown.output else "")))
    if spent := spend_text(snapshot.counters):
        lines.append(("Spend", spent))
    return lines


def _attempt(attempt: Attempt) -> str:
    what = " ".join(part for part in (attempt.type, attempt.command) if part)
    target = f" to {attempt.target}" if attempt.target else ""
    answer = {"done": "acknowledged", "failed": "it failed", None: "no answer"}[attempt.ack]
    note = f" ({attempt.note})" if attempt.note else ""
    outcome = "" if attempt.type in ("alert", "takeover") else f": {answer}{note}"
    return f"{what}{target} ({attempt.policy}, attempt {attempt.attempt}){outcome}"


def _responsible(action: ActionRecord) -> list[tuple[str, str]]:
    refusal = action.refusal
    named = [
        ("Owner", action.owner),
        ("Runbook", action.runbook),
        ("Edge's owner", refusal.owner if refusal and refusal.owner != action.owner else None),
        ("Edge's runbook", refusal.runbook if refusal and refusal.runbook != action.runbook else None),
    ]
    return [(label, text) for label, text in named if text]

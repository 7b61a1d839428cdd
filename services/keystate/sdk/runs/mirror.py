"""What an agent must know of its run, worked out from the run's records. It does no I/O."""

from dataclasses import dataclass, field
from typing import get_args

import msgspec

from keystate.messages.records import ActionRecord, ActionType
from keystate.sdk.transport.link import Json

Action = ActionRecord
INSTRUCTIONS = ("retry", "downgrade")
"""The actions that an agent acknowledges."""
NOTICES = ("takeover", "pause", "resume", "abort", "mode")
"""The actions that every agent of the run hears."""
KINDS = ("run", "action", "ack", "resolved", "cleared", "effect", "wait")
"""The records that a mirror reads."""
UNSETTLED = ("sent", "unknown", "reconciling", "human_review")


@dataclass(slots=True)
class _Open:
    action: Action
    takers: set[str | None] = field(default_factory=set)


class Mirror:
    def __init__(self) -> None:
        self.seq = 0
        self._has_caught_up = False
        self.paused = False
        self.held = False
        """This process has waited on the pause, so it has not finished its work."""
        self.note: str | None = None
        """What the operator said on resuming, until a model has been told."""
        self.outcome: str | None = None
        self.abort_reason = ""
        self.mode = "normal"
        self.unsettled: set[str] = set()
        self.unresolved: set[str] = set()
        """The ids of the retries whose policies are still wanted."""
        # An action takes the place of an earlier one on the same subject, so a restart obeys only the latest.
        self._open: dict[tuple[str, str | None], _Open] = {}

    def read(self, record: Json) -> None:
        if (record.get("seq") or 0) <= self.seq:
            return
        self.seq = record["seq"]
        match record.get("kind"):
            case "run":
                self._read_run(record)
            case "action" if record["type"] in get_args(ActionType):
                self._read_action(msgspec.convert(record, Action))
            case "ack" if record.get("action"):
                self._close([record["action"]], None)
            case "ack":
                self._open.pop(("policy", record.get("policy")), None)
            case "resolved" | "cleared":
                self._close(record.get("actions", []), record["time"])
                self.unresolved.difference_update(record.get("actions", []))
            case "effect":
                self._read_effect(record)
            case "wait" if record["status"] == "started" and not self._has_caught_up:
                self.note = None  # An earlier process went on working after the resume.

    def forget_old_news(self) -> None:
        """A resume from before this process listened is nothing to act on."""
        if not self._has_caught_up:
            self._has_caught_up = True
            self._open.pop(("notice", "resume"), None)

    def untaken(self, agent: str | None) -> list[Action]:
        """What is open for an agent, oldest first. An agent with no name stands for all of them."""
        found = [
            entry.action
            for entry in self._open.values()
            if (agent not in entry.takers if entry.action.type in NOTICES else not entry.takers)
            and (agent is None or entry.action.type in NOTICES or entry.action.reaches(agent))
            and not (self.paused and entry.action.type in INSTRUCTIONS)
        ]
        return sorted(found, key=lambda action: action.seq or 0)

    def take(self, action: Action, agent: str | None) -> None:
        self._open[_subject(action)].takers.add(agent)

    def give_back(self, action: Action) -> None:
        if (entry := self._open.get(_subject(action))) and entry.action is action:
            entry.takers.clear()

    def _read_effect(self, record: Json) -> None:
        effect = record["effect"]
        self._open.pop(("decision", effect), None)
        if record["status"] in UNSETTLED:
            self.unsettled.add(effect)
        else:
            self.unsettled.discard(effect)
            self._open.pop(("effect", effect), None)

    def _read_run(self, record: Json) -> None:
        match record["status"]:
            case "started":
                self.outcome, self.mode = None, "normal"
                self.unresolved.clear()
            case "paused":
                self.paused = True
                self._open.pop(("notice", "resume"), None)
            case "resumed":
                self.paused = self.held = False
                self.note = record.get("note")
                for notice in ("takeover", "pause"):
                    self._open.pop(("notice", notice), None)
            case "ended":
                self.paused = self.held = False
                self.note = None
                self.outcome = record.get("outcome")
                self._open = {key: e for key, e in self._open.items() if e.action.type in ("abort", "reconcile")}

    def _read_action(self, action: Action) -> None:
        if not action.for_agents:
            return
        self.mode = action.mode or self.mode
        if action.type == "mode":
            self._open = {key: entry for key, entry in self._open.items() if entry.takers or not entry.action.mode}
        if action.type == "retry":
            self.unresolved.add(action.id)
        if action.type == "abort":
            self.abort_reason = action.reason
        self._open[_subject(action)] = _Open(action)

    def _close(self, ids: list[str], resolved_at: str | None) -> None:
        self._open = {
            subject: entry
            for subject, entry in self._open.items()
            if entry.action.id not in ids or _resolved_itself(entry.action, resolved_at)
        }


def _resolved_itself(action: Action, resolved_at: str | None) -> bool:
    """An abort's end, or a downgrade's mode or skip, can remove its reason at once. The agents must still follow."""
    return action.type == "abort" or (action.time == resolved_at and bool(action.mode or action.skip))


def _subject(action: Action) -> tuple[str, str | None]:
    if action.type in NOTICES:
        return "notice", action.type
    if action.type == "reconcile":
        return "effect", action.parameters.get("effect")
    if action.type == "decision":
        return "decision", action.parameters.get("effect")
    return "policy", action.policy

"""The SDK's link to an engine in its own process. Events take the same way through the collector as on a server."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from keystate.collector.events.parse import Unreadable, decode_event
from keystate.collector.prepare import prepare
from keystate.engine import Partition, describe, read_handoff, rules_entry
from keystate.messages.events import EffectEvent
from keystate.messages.log import Entry, Rejection, Tick
from keystate.messages.records import Record, RejectedRecord, RunRecord, VerdictRecord, kind_of
from keystate.messages.standing import RunStanding
from keystate.rules.model import Scope
from keystate.runtime.silence import LongSilence, cross
from keystate.sdk.transport.link import Json, Query, RunKey, Stop


class LocalLink:
    def __init__(self, now: int) -> None:
        self.now = now
        self.history: list[Record] = []
        self.rejections: list[str] = []
        self._changed = threading.Condition()
        self._partition = Partition(keep_changes=True)
        self._parts: dict[tuple[str, str], dict[str, bytes]] = defaultdict(dict)
        self._lives: dict[tuple[str, str], list[Record]] = defaultdict(list)

    def load(self, scope: Scope) -> None:
        with self._changed:
            self._apply(rules_entry(scope, self.now))

    def advance(self, length: int) -> None:
        with self._changed:
            try:
                for records in cross(self._partition, self.now + length):
                    self._keep(records)
            except LongSilence as silence:
                self.now = self._partition.clock
                raise ValueError(f"{silence}. Advance by less, or resume or end the run first") from None
            self.now += length
            self._apply(Tick(received=self.now))

    def post(self, events: Sequence[bytes], *, wait: bool, timeout: float, follow: Query | None = None) -> Json:
        records: list[Record] = []
        rejected = []
        with self._changed:
            for index, line in enumerate(events):
                try:
                    event, _ = prepare(decode_event(line), line, self._partition.known_scopes, self.now)
                except Unreadable as error:
                    event = Rejection(reason=str(error), raw="")
                for record in self._apply(replace(event, received=self.now)):
                    if type(record) is RejectedRecord:
                        rejected.append({"index": index, "reason": record.reason})
                        self.rejections.append(record.reason)
                    else:
                        records.append(record)
        return {"accepted": len(events) - len(rejected), "rejected": rejected, "records": _as_json(records)}

    def describe(self, scope: str, run: str) -> RunStanding | None:
        with self._changed:
            if scope not in self._partition.scopes:
                return None
            life = self._lives[scope, run]
            ended = next((r for r in reversed(life) if isinstance(r, RunRecord) and r.status == "ended"), None)
            starts = [n for n, r in enumerate(life) if isinstance(r, RunRecord) and r.attempt > 1 and not r.outcome]
            life = life[max(starts, default=0) :]
            verdicts = {str(r.judge): r.passed for r in life if isinstance(r, VerdictRecord)}
            rules = self._partition.scopes[scope]
            return describe(rules, run, self._parts[scope, run], self.now, ended=ended, verdicts=verdicts)

    def standing(self, scope: str, run: str, timeout: float) -> Json | None:
        return msgspec.json.decode(msgspec.json.encode(self.describe(scope, run)), type=Json | None)

    def received(self, scope: str, run: str, edge: str, timeout: float) -> Json | None:
        with self._changed:
            stored = self._parts[scope, run].get(f"handoff/{edge}")
        return msgspec.json.decode(msgspec.json.encode(read_handoff(stored)), type=Json) if stored else None

    def records(
        self, after: Mapping[RunKey, int], kinds: Sequence[str], wait: float, stop: Stop, timeout: float
    ) -> tuple[list[Json], bool]:
        def found() -> list[Record]:
            return [r for key, seq in after.items() for r in self._lives[key][seq:] if kind_of(r) in kinds]

        with stop.interrupting(self._wake), self._changed:
            self._changed.wait_for(lambda: stop.is_set() or found(), wait)
            return _as_json(found()), False

    def close(self) -> None:
        """Several clients share this link, and it holds nothing to release."""

    def forked(self) -> None:
        self._changed = threading.Condition()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _apply(self, entry: Entry) -> Sequence[Record]:
        if isinstance(entry, EffectEvent):
            entry = self._partition.claim_key(entry)
        return self._keep(self._partition.apply(entry))

    def _keep(self, records: Sequence[Record]) -> Sequence[Record]:
        for key, value in self._partition.take_changes():
            if value is None:
                self._parts[key.scope, key.run].pop(key.part, None)
            else:
                self._parts[key.scope, key.run][key.part] = value
        for record in records:
            if record.scope and record.run and record.seq:
                self._lives[record.scope, record.run][record.seq - 1 :] = [record]
        self.history += records
        self._changed.notify_all()
        return records


def _as_json(records: Sequence[Record]) -> list[Json]:
    return msgspec.json.decode(msgspec.json.encode(records), type=list[Json])

"""The tool calls and model calls of one transcript, as its format's reader finds them."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from keystate.calls import Result, read_input
from keystate.collector.events.values import encode_json
from keystate.collector.transcripts.shapes import Data
from keystate.messages.limits import KIB

_LARGEST_PART = 128 * KIB
_MOST_MODEL_CALLS = 100_000


@dataclass(slots=True, eq=False)
class Call:
    type: str
    fields: Data
    time: int
    id: str = ""
    turn: int = 0
    began: int | None = None
    """Its message's own time, which a made-up time is not."""


class Timeline:
    def __init__(self, agent: str, time: int) -> None:
        self.calls: list[Call] = []
        self.unread: Counter[str] = Counter()
        """The calls that could not be read, by what they were."""
        self.found = 0
        """How many calls and results have been met."""
        self.memory: dict[Hashable, Any] = {}
        """What a reader must remember from one message to the next."""
        self.agent = agent
        self.time = time
        self.own_time: int | None = None
        self.turn = 0
        self._waiting: list[Call] = []
        self._by_id: dict[str, Call] = {}
        self._by_key: dict[Hashable, Call] = {}

    def call(self, call_id: str, name: str, arguments: Any, key: Hashable = None) -> Call:
        """A call whose result comes later. Streaming writes a call several times, under one `key`."""
        call = self._by_key.get(key)
        if call is None or call not in self._waiting:
            call = self._step(name, key)
            call.id, call.began = call_id, self.own_time
            self._waiting.append(call)
            self._by_id[call_id] = call
        self._set_input(call, arguments)
        return call

    def answer(self, call_id: str, result: Result, name: str = "", seconds: Any = None) -> None:
        self.found += 1
        # A second result of a call replaces the first, as when it was interrupted and resumed.
        call = self._take_waiting(call_id, name) or (call_id and self._by_id.get(call_id))
        self._finish(call or self._step(name or "tool"), result, seconds)

    def step(self, name: str, arguments: Any, result: Result, key: Hashable = None, seconds: Any = None) -> None:
        """A call that is written together with its result."""
        self.found += 1
        call = self._by_key.get(key) or self._step(name, key)
        self._set_input(call, arguments)
        self._finish(call, result, seconds)

    def model(self, key: Hashable = None, *, output: str = "", **fields: Any) -> None:
        """The parts of a streamed reply share a `key`. The last has the final token counts."""
        if not (call := self._by_key.get(key)):
            call = self._add("model", {}, key)
        if output and not (said := call.fields.get("output", "")).endswith(output):
            call.fields["output"] = (output if output.startswith(said) else said + output)[: _LARGEST_PART // 8]
        call.fields |= {name: value for name, value in fields.items() if value not in (None, "")}

    def models(self, times: list[int], count: int, usage: dict[str, int], cost: float | None, model: str) -> None:
        """Shares out totals evenly, for a format that does not say what each call used."""
        if count > _MOST_MODEL_CALLS:
            self.skip("model calls beyond any likely number")
            return
        for number in range(count):
            share = {name: total // count + (number < total % count) for name, total in usage.items()}
            self.model(None, model=model, cost=cost / count if cost else None, **share)  # type: ignore[arg-type]
            self.calls[-1].time = times[number * len(times) // count] if times else self.time

    def skip(self, what: str) -> None:
        self.found += 1
        self.unread[what[:60]] += 1

    def _step(self, name: str, key: Hashable = None) -> Call:
        self.found += 1
        if name:
            return self._add("step", {"name": name}, key)
        self.skip("a call without a name")
        return Call("step", {"name": ""}, self.time, turn=self.turn)  # Not listed, but it takes its result with it.

    def _add(self, kind: str, fields: Data, key: Hashable) -> Call:
        call = Call(kind, {"agent": self.agent, **fields}, self.time, turn=self.turn)
        self.calls.append(call)
        if key is not None:
            self._by_key[key] = call
        return call

    def _take_waiting(self, call_id: str, name: str) -> Call | None:
        """Models reuse call ids, so a result belongs to the latest turn that has its id, and there to the first."""
        found = None
        for index in reversed(range(len(self._waiting))):
            call = self._waiting[index]
            if found is not None and call.turn != self._waiting[found].turn:
                break
            same_name = call.fields["name"] == name
            if (call.id == call_id or (same_name and not call.id)) if call_id else (same_name or not name):
                found = index
        return None if found is None else self._waiting.pop(found)

    def _set_input(self, call: Call, arguments: Any) -> None:
        if arguments is not None:
            call.fields["input"] = _bounded(read_input(arguments))

    def _finish(self, call: Call, result: Result, seconds: Any) -> None:
        call.time = self.time
        call.fields = {name: value for name, value in call.fields.items() if name not in ("output", "error")}
        call.fields |= {name: _bounded(value) for name, value in result.fields().items()}
        if isinstance(seconds, int | float) and 0 <= seconds < 1e9:
            call.fields["duration"] = round(float(seconds), 3)
        elif call.began is not None and self.own_time is not None and 0 <= self.own_time - call.began < 1e12:
            call.fields["duration"] = (self.own_time - call.began) / 1000


def _bounded(value: Any) -> Any:
    """A hash still shows a repeat."""
    encoded = encode_json(value)
    return value if len(encoded) <= _LARGEST_PART else {"sha256": sha256(encoded).hexdigest(), "bytes": len(encoded)}

"""Ended runs whose ids are still taken.

There can be millions, and a Python object for each would cost several times what it holds. So they are packed, some
hundreds to a bucket, with separators that UTF-8 never uses.
"""

import heapq
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple
from zlib import crc32

_BUCKETS = 4096
_ENTRY, _RUN, _REST = b"\xff", b"\xfe", b"\xfd"
_PACKED = Struct(">QI32sQ?")
_PACKED_TEXT = 72


class Ended(NamedTuple):
    forget_at: int
    seq: int
    chain: bytes
    started_at: int = 0
    aborted: bool = False


class EndedRuns:
    def __init__(self) -> None:
        self._buckets: dict[int, bytearray] = {}
        self._sweep_at: dict[int, int] = {}
        self._sweeps: list[tuple[int, int]] = []

    @property
    def next_sweep(self) -> int | None:
        return self._sweeps[0][0] if self._sweeps else None

    def get(self, scope: str, run: str) -> Ended | None:
        name = _name(scope, run)
        bucket = self._buckets.get(crc32(name) % _BUCKETS)
        if bucket is None or (start := bucket.find(name)) < 0:
            return None
        return _unpack(bucket[start + len(name) : start + len(name) + _PACKED_TEXT])

    def put(self, scope: str, run: str, ended: Ended) -> None:
        self.drop(scope, run)
        name = _name(scope, run)
        number = crc32(name) % _BUCKETS
        self._buckets.setdefault(number, bytearray()).extend(name + b2a_base64(_PACKED.pack(*ended), newline=False))
        self._plan_sweep(number, ended.forget_at)

    def drop(self, scope: str, run: str) -> None:
        name = _name(scope, run)
        bucket = self._buckets.get(crc32(name) % _BUCKETS)
        if bucket is not None and (start := bucket.find(name)) >= 0:
            del bucket[start : start + len(name) + _PACKED_TEXT]

    def sweep(self, now: int) -> Iterator[tuple[str, str]]:
        """Drops, and names, runs that are past remembering. It takes its time: callers compare `forget_at` too."""
        while self._sweeps and self._sweeps[0][0] < now:
            planned, number = heapq.heappop(self._sweeps)
            if self._sweep_at.get(number) != planned:
                continue
            del self._sweep_at[number]
            kept, ends = bytearray(), []
            for entry in self._buckets.pop(number).split(_ENTRY)[1:]:
                if (forget_at := _unpack(entry[-_PACKED_TEXT:]).forget_at) >= now:
                    kept += _ENTRY + entry
                    ends.append(forget_at)
                else:
                    scope, _, run = entry[: -_PACKED_TEXT - len(_REST)].partition(_RUN)
                    yield scope.decode(), run.decode()
            if kept:
                self._buckets[number] = kept
                # Waiting until a quarter can go keeps the work constant for each run.
                self._plan_sweep(number, sorted(ends)[len(ends) // 4])

    def _plan_sweep(self, number: int, instant: int) -> None:
        if instant < self._sweep_at.get(number, instant + 1):
            self._sweep_at[number] = instant
            heapq.heappush(self._sweeps, (instant, number))


def _name(scope: str, run: str) -> bytes:
    return _ENTRY + scope.encode() + _RUN + run.encode() + _REST


def _unpack(text: bytearray) -> Ended:
    return Ended(*_PACKED.unpack(a2b_base64(text)))

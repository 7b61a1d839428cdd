"""The events that keystate and the baselines are given. They are seeded, so every run gets the same ones."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

Event = dict[str, Any]

ROOT = Path(__file__).parent.parent
SCOPES = Path(__file__).parent / "scopes"
STATES = ("relevance", "grounding", "coverage", "tone")
RUNS = 10_000
ROUNDS = 10

_BEGIN = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
_ROUND_SECONDS = 120
_TURNS_BAD, _MENDS, _OUTLIER, _FALLS_SILENT = 0.03, 0.15, 0.05, 0.01
_SILENT_ROUNDS = range(2, 8)


@dataclass(frozen=True)
class Workload:
    name: str
    rules: Path
    events: list[Event]

    def __str__(self) -> str:
        return f"{self.name}, {len(self.events):,} events"


def job(runs: int, *, timed: bool = False) -> Workload:
    """Every state of every run reports once a round, in mixed order.

    A `timed` workload is for files: its rounds are two minutes long, and some states fall silent for longer than
    their TTL. A server judges by its own clock, so it gets no times, and no TTL runs out.
    """
    dice = random.Random(2)
    silent = {(run_id(n), state) for n in range(runs) for state in STATES if timed and dice.random() < _FALLS_SILENT}
    events = []
    for number, reports in zip(range(ROUNDS), job_rounds(runs), strict=False):
        for place, event in enumerate(reports):
            if timed:
                event["time"] = _stamp((number + place / len(reports)) * _ROUND_SECONDS)
            if number not in _SILENT_ROUNDS or (event["run"], event["state"]) not in silent:
                events.append(event)
    return Workload("job", SCOPES / "job.yaml", events)


def scored_job(runs: int, *, timed: bool = False) -> Workload:
    """The job with an id on every event, each state scored by its value, and a policy."""
    return Workload("job", SCOPES / "scored_job.yaml", _with_ids(job(runs, timed=timed).events))


def job_rounds(runs: int) -> Iterator[list[Event]]:
    """Without end. A state has good and bad spells, and now and then a reading that belies its spell."""
    dice = random.Random(1)
    series = [[run_id(number), state, True] for number in range(runs) for state in STATES]
    while True:
        dice.shuffle(series)
        reports = []
        for each in series:
            run, state, well = each
            well = each[2] = dice.random() >= _TURNS_BAD if well else dice.random() < _MENDS
            value = dice.uniform(0.7, 1) if well != (dice.random() < _OUTLIER) else dice.uniform(0.2, 0.69)
            reports.append({"scope": "job", "run": run, "state": state, "value": round(value, 3), "agent": "observer"})
        yield reports


def article(runs: int, *, timed: bool = False) -> Workload:
    """Runs of the article pipeline from start to end, some with retries, as the SDK would send them.

    Each report follows the tool call that it is about. Nearly every report changes something.
    """
    dice = random.Random(3)
    moments = []
    for number in range(runs):
        at = dice.uniform(0, 3600)
        for fields in _article_run(dice):
            at += dice.uniform(20, 90) if fields.get("type") != "step" else 1
            moments.append((at, {"scope": "article", "run": run_id(number), **fields}))
    moments.sort(key=lambda moment: moment[0])
    events = [{**event, "time": _stamp(at)} if timed else event for at, event in moments]
    return Workload("article", SCOPES / "article.yaml", _with_ids(events))


def run_id(number: int) -> str:
    return f"run-{number:07}"


def encode(event: Event) -> bytes:
    return json.dumps(event, separators=(",", ":")).encode()


def as_lines(events: Iterable[Event]) -> bytes:
    return b"".join(encode(event) + b"\n" for event in events)


def _article_run(dice: random.Random) -> Iterator[Event]:
    def report(state: str, agent: str, poor: float, good: float, *, share_poor: float) -> Iterator[Event]:
        for value in (poor, good) if dice.random() < share_poor else (good,):
            call = {
                "input": {"topic": f"topic {dice.randrange(1000)}", "depth": 2},
                "output": {"found": dice.randrange(50)},
            }
            yield {"type": "step", "name": f"check_{state}", "agent": agent, "cost": 0.01, **call}
            yield {"state": state, "value": round(value, 2), "agent": agent}

    yield {"type": "start"}
    between, whole = dice.uniform, dice.randint
    yield from report("sources_confirmed", "fact_checker", between(0.5, 0.89), between(0.9, 1), share_poor=0.25)
    yield from report("viewpoints", "researcher", 1, whole(2, 4), share_poor=0.15)
    yield from report("outline_quality", "outline_judge", between(0.4, 0.69), between(0.7, 1), share_poor=0.3)
    yield from report("draft_words", "writer", whole(200, 590), whole(600, 1000), share_poor=0.2)
    yield from report("open_queries", "copy_editor", whole(1, 5), 0, share_poor=0.2)
    yield {"type": "end", "outcome": "success"}


def _with_ids(events: list[Event]) -> list[Event]:
    return [{**event, "id": f"{number:032x}"} for number, event in enumerate(events)]


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(_BEGIN + seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

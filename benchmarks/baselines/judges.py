"""Each workload's rules as a function written by hand for that one scope. The loop, Bytewax and Quix all call these.

`run` is one run's state, as plain JSON data, and is empty at first. They have no timers: an expired TTL is noticed at
the state's next report, and a budget that runs out is not noticed at all.
"""

from datetime import datetime
from typing import Any

Data = dict[str, Any]

TTL = 600


def time_of(event: Data) -> float:
    return datetime.fromisoformat(event["time"]).timestamp()


def job(run: Data, event: Data, now: float) -> list[Data]:
    name, level = event["state"], "healthy" if event["value"] >= 0.7 else "failed"
    state = run.get(name)
    if state is None:
        state = run[name] = {"level": None, "streak": 0, "at": now}
    records = _expire(state, event, now) if now - state["at"] > TTL else []
    state["at"], moved = now, False
    if level == state["level"]:
        state["streak"] = 0
    else:
        state["streak"] += 1
        if state["streak"] == 3 or (state["level"] is None and level == "healthy"):
            state["level"], state["streak"], moved = level, 0, True
    if moved or records:
        scores = [each["level"] == "healthy" and now - each["at"] <= TTL for each in run.values() if each["level"]]
        records.append(_status(event, state["level"], now))
        records.append({"kind": "score", "run": event["run"], "time": now, "score": sum(scores) / len(scores)})
    return records


def _expire(state: Data, event: Data, now: float) -> list[Data]:
    if state["level"]:
        return [_status(event, "stale", now)]
    # It fell due with nothing but bad readings, before it went stale.
    state["level"], state["streak"] = "failed", 0
    return [_status(event, "failed", now), _status(event, "stale", now)]


_CRITERIA = {
    "sources_confirmed": lambda value: (value >= 0.9, value < 0.5),
    "viewpoints": lambda value: (value >= 2, value == 0),
    "outline_quality": lambda value: (value >= 0.7, value < 0.4),
    "draft_words": lambda value: (600 <= value <= 1000, value < 150),
    "open_queries": lambda value: (value == 0, value > 5),
}
_SCORED_BY_VALUE = ("sources_confirmed", "outline_quality")
_SCORES = {"healthy": 1.0, "degraded": 0.5, "failed": 0.0}
_STAGES = (
    ("research", ("sources_confirmed", "viewpoints")),
    ("writing", ("outline_quality", "draft_words")),
    ("editing", ("open_queries",)),
)
_COMMANDS = {"sources_confirmed": "FIND_SOURCES", "outline_quality": "REWORK", "open_queries": "ALERT"}


def article(run: Data, event: Data, now: float) -> list[Data]:
    """Repeated ids, counts of steps, statuses, stages, the score, and each policy's first rung."""
    kind, head = event.get("type", "state"), {"run": event["run"], "time": now}
    if kind == "start":
        run.update(started=now, stage=0, score=None, statuses={}, scores={}, ids=[event["id"]], steps=0, cost=0)
        return [{"kind": "run", "status": "started", **head}]
    if event["id"] in run["ids"]:
        return []
    run["ids"].append(event["id"])
    if kind == "step":
        run.update(steps=run["steps"] + 1, cost=run["cost"] + event["cost"])
        return []
    if kind == "end":
        verified = event["outcome"] == "success" and run["stage"] == len(_STAGES)
        run.clear()
        return [{"kind": "run", "status": "ended", "verified": verified, **head}]
    name, value, statuses, records = event["state"], event["value"], run["statuses"], []
    healthy, failed = _CRITERIA[name](value)
    status = "failed" if failed else "healthy" if healthy else "degraded"
    run["scores"][name] = value if name in _SCORED_BY_VALUE else _SCORES[status]
    if status != (previous := statuses.get(name)):
        statuses[name] = status
        records.append(_status(event, status, now))
        if name in _COMMANDS and (status != "healthy" or previous):
            records.append({"kind": "resolved" if healthy else "action", "command": _COMMANDS[name], **head})
    while run["stage"] < len(_STAGES) and all(statuses.get(each) == "healthy" for each in _STAGES[run["stage"]][1]):
        records.append({"kind": "stage", "stage": _STAGES[run["stage"]][0], "status": "done", **head})
        run["stage"] += 1
    score = round(min(*run["scores"].values(), 1 - 0.6 * min(1, (now - run["started"]) / 1800)), 2)
    if score != run["score"]:
        run["score"] = score
        records.append({"kind": "score", "score": score, **head})
    return records


def _status(event: Data, status: str, now: float) -> Data:
    run, state, value = event["run"], event["state"], event["value"]
    return {"kind": "state", "run": run, "time": now, "state": state, "status": status, "value": value}


JUDGES = {"job": job, "article": article}

"""What `keystate status` prints for people, from what the routes answer."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from keystate.cli.output.terminal import columns, paint, printable, wants_color
from keystate.messages.spend import SPEND, cost_text, spend_text

Json = dict[str, Any]

_LONGEST_VALUE = 32
_STYLES = {
    **dict.fromkeys(("healthy", "low", "success", "done", "confirmed", "fulfilled"), "green"),
    **dict.fromkeys(("degraded", "elevated", "paused", "planned", "held", "waiting", "fired", "sent"), "yellow"),
    **dict.fromkeys(("failed", "stale", "missing", "critical", "failure", "aborted", "abandoned"), "red"),
    **dict.fromkeys(("quarantined", "exhausted", "unknown", "reconciling", "human_review", "overdue"), "red"),
    **dict.fromkeys(("pending", "skipped", "idle"), "dim"),
}
_COUNTS = ("live", "paused", "critical", "elevated", "approvals", "unsettled", "ended")


def of_server(found: Json) -> str:
    status, rules = found["status"], found["rules"]
    head = [_line(f"Events are processed up to {status['clock']}", "bold")]
    if status.get("problem"):
        head.append(_line(f"Not ready: {status['problem']}", "red"))
    if status["blind"]:
        until = status["blind_until"] or "the gap is over"
        head.append(_line(f"Blind after an outage: timers and policies wait until {until}", "yellow"))
    rows = [
        [row["scope"], "deleted" if row["deleted"] else row["revision"], row["owner"], *(counts[n] for n in _COUNTS)]
        for row in rules["scopes"]
        if (counts := status["scopes"].get(row["scope"]))
    ]
    table = _table(["scope", "rules", "owner", *_COUNTS], rows)
    return _page(
        head, table, _spans(rules["scopes"]), _refused(rules["refused"]), _incidents(found), _needs(found["needs"])
    )


def of_scope(found: Json) -> str:
    rules, runs = found["rules"], found["runs"]
    head = [_line(rules["scope"] + (" (deleted)" if rules["deleted"] else ""), "bold")]
    head += _facts(description=rules["description"], owner=rules["owner"])
    head += _facts(rules=f"{rules['revision']}, since {rules['since']}", predictor=_false_alarms(rules))
    rows = [
        [
            run["run"],
            _standing(run),
            run["risk"],
            run["score"],
            *_spend(run),
            run["started"],
            run["causes"],
        ]
        for run in runs["runs"]
    ]
    table = _table(["run", "status", "risk", "score", "cost", "tokens", "started", "causes"], rows) or ["No runs yet."]
    refused = _refused(edit for edit in rules["refused"] if edit["standing"])
    return _page(
        head,
        refused,
        _incidents(found),
        _needs(found["needs"]),
        table + _more(len(rows), runs["total"]),
        _spans([rules]),
    )


def of_run(run: Json) -> str:
    waits, parent = run.get("waits", ()), run.get("parent")
    status = "waiting" if waits and run["status"] == "live" else run["status"]
    outcome = run["outcome"] and f"{run['outcome']}, {'verified' if run['verified'] else 'not verified'}"
    head = [_line(f"{run['scope']} {run['run']}: {status}{f' ({outcome})' if outcome else ''}", "bold")]
    head += _facts(score=f"{_cell(run['score'])}, risk {run['risk']}", causes=run["causes"], owner=run["owner"])
    head += _facts(started=run["started"], paused=run["paused_at"], claimed=run["claimed_by"], ended=run["ended"])
    head += _facts(
        attempt=run.get("attempt", 1) > 1 and run["attempt"],
        parent=parent and f"{parent['scope']} {parent['run']}",
        mode=run["mode"] != "normal" and run["mode"],
        labels=_pairs(run["labels"]),
        stuck=run.get("stuck_reason"),
        prediction=(run.get("prediction") or {}).get("reason"),
        spend=spend_text(run["counters"]),
        counters=_pairs({name: count for name, count in run["counters"].items() if count and name not in SPEND}),
        verdicts=_pairs({judge: "passed" if passed else "failed" for judge, passed in run["verdicts"].items()}),
        refused=run["refusal"] and f"at {run['refusal']['edge']}: {'; '.join(run['refusal']['reasons'])}",
    )
    states = [
        [name, state["status"], _value(state), state["score"], _role(state) + state["reason"]]
        for name, state in run["states"].items()
    ]
    return _page(
        head,
        _table(
            ["waiting", "for", "since", "until"], [[w["agent"], w["reason"], w["since"], w["until"]] for w in waits]
        ),
        _table(["child", "status", "risk", "attempt"], list(_tree(run.get("children", ()))))
        + (["… and more"] if run.get("more_children") else []),
        _table(["state", "status", "value", "score", "why"], states),
        _section("stage", run["stages"], status="status", score="score", slack="slack"),
        _section("policy", run["policies"], status="status", type="type", firings="firings", why="reason"),
        _section("effect", run["effects"], status="status", name="name", since="since"),
        _section("commitment", run["commitments"], status="status", to="to", due="due"),
        _table(
            ["challenge", "status", "edge", "author", "challenger"],
            [[c["claim"], c["status"], c["edge"], c["author"], c["challenger"]] for c in run.get("challenges", ())],
        ),
        _table(
            ["authority of", "grants"],
            [[agent, json.dumps(held, ensure_ascii=False)] for agent, held in run.get("authority", {}).items()],
        ),
    )


def _standing(run: Json) -> object:
    return run["outcome"] or ("waiting" if run.get("waiting") and run["status"] == "live" else run["status"])


def _tree(children: Sequence[Json], indent: str = "") -> Iterator[list[object]]:
    for child in children:
        line, below = ("└ ", "  ") if child is children[-1] else ("├ ", "│ ")
        yield [f"{indent}{line}{child['scope']} {child['run']}", _standing(child), child["risk"], child["attempt"]]
        yield from _tree(child["children"], indent + below)


def _incidents(found: Json) -> list[str]:
    """Only a server lists them, since only a server can act on them."""
    page = found.get("incidents") or {"incidents": [], "total": 0}
    names = ("scope", "runs", "claimed", "cleared", "since", "cause")
    rows = [[incident["id"], *(incident[name] for name in names)] for incident in page["incidents"]]
    return [*_table(["incident", *names], rows), *_more(len(rows), page["total"])]


def _spend(run: Json) -> tuple[str | None, str | None]:
    cost, tokens, _, unpriced = map(run.get, SPEND)
    known = cost_text(cost) if cost else None
    return (f"≥ {known}" if known else "unknown") if unpriced else known, f"{tokens:,.0f}" if tokens else None


def _needs(page: Json) -> list[str]:
    rows = [
        [need["kind"], need["scope"], need["run"], need["effect"], need["since"], need["owner"], need["reason"]]
        for need in page["needs"]
    ]
    table = _table(["what", "scope", "run", "effect", "since", "owner", "why"], rows)
    return [_line("Waiting for a person", "bold"), *table, *_more(len(rows), page["total"])] if rows else []


def _false_alarms(scope: Json) -> str | None:
    if not (tally := scope.get("false_alarms")):
        return None
    if not tally["runs"]:
        return "no run that it scored has succeeded yet"
    seen = f"flagged {tally['flagged']} of the latest {tally['runs']} runs that succeeded"
    drifted = ". It has drifted: train it again" if tally["drifted"] else ""
    return f"{seen} ({tally['flagged'] / tally['runs']:.0%}, expected {tally['expected']:.0%}){drifted}"


def _spans(scopes: Sequence[Json]) -> list[str]:
    rows = [
        [scope["scope"], row["kind"], f"{row['count']:,}", f"skipped: {row['skipped']}" if row["skipped"] else "read"]
        for scope in scopes
        for row in scope.get("spans", ())
    ]
    return [_line("OpenTelemetry spans", "bold"), *_table(["scope", "kind", "spans", "result"], rows)] if rows else []


def _refused(edits: Iterable[Json]) -> list[str]:
    errors = [f"  {printable(error)}" for edit in edits for error in edit["errors"]]
    return [_line("An edit is refused, and the rules before it are still in force:", "red"), *errors] if errors else []


def _section(title: str, items: dict[str, Json], **fields: str) -> list[str]:
    return _table([title, *fields], [[name, *map(item.get, fields.values())] for name, item in items.items()])


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    if not rows:
        return []
    color = wants_color()
    cells = [[name.upper() for name in header], *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    lines = []
    for number, row in enumerate(cells):
        styles = [_STYLES.get(c, "") if name in ("status", "risk") else "" for name, c in zip(header, row, strict=True)]
        padded = (
            paint(cell, style if number else "dim", color) + " " * (width - columns(cell))
            for cell, style, width in zip(row, styles, widths, strict=True)
        )
        lines.append("  ".join(padded).rstrip())
    return lines


def _cell(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(value)
    if isinstance(value, float):
        return f"{value:.2f}"
    return "-" if value in (None, "") else printable(str(value))


def _value(state: Json) -> str | None:
    if state["value"] is None:
        return None
    text = json.dumps(state["value"], ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"


def _role(state: Json) -> str:
    return "cause: " if state["cause"] else "blocked: " if state["blocked"] else ""


def _facts(**facts: object) -> list[str]:
    return [f"  {name:12}{_cell(value)}" for name, value in facts.items() if value]


def _pairs(values: Json) -> list[str]:
    return [f"{name}={value}" for name, value in values.items()]


def _more(shown: int, total: int) -> list[str]:
    return [f"… and {total - shown:,} more; --limit shows them."] if total > shown else []


def _line(text: str, style: str) -> str:
    return paint(printable(text), style, wants_color())


def _page(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"

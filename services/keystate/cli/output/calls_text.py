"""What `keystate calls` prints for people, from what the route answers."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from keystate.cli.output.terminal import paint, printable, wants_color
from keystate.messages.spend import cost_text

Json = dict[str, Any]

_LONGEST_VALUE = 160


def call_lines(calls: Iterable[Json], *, full: bool) -> Iterator[str]:
    color, day = wants_color(), ""
    made: Counter[int] = Counter()
    for call in calls:
        if day != (day := call["time"][:10]):
            yield paint(f"{day} UTC", "bold", color)
        error, name = call.get("error"), printable(call["name"] or "unnamed")
        title = f"{'✗' if error else '·'} {name if call['type'] == 'step' else f'model {name}'}"
        head = [paint(call["time"][11:23], "dim", color), paint(title, "bold red" if error else "bold", color)]
        if "input" in call:
            made[key := hash(json.dumps([call.get("agent"), call["name"], call["input"]], sort_keys=True))] += 1
            head += [paint(f"same call ×{made[key]}", "yellow", color)] if made[key] > 1 else []
        yield "  ".join([*head, paint(printable(", ".join(_facts(call))), "dim", color)]).rstrip()
        for label, field in (("in", "input"), ("out", "output")):
            if field in call:
                yield f"    {label:6}{_cut(json.dumps(call[field], ensure_ascii=False), full)}"
        if error:
            text = ": ".join(filter(None, (error["kind"], error.get("message"))))
            yield paint(f"    error {_cut(text, full)}", "red", color)


def _facts(call: Json) -> Iterator[str]:
    if "agent" in call:
        yield f"by {call['agent']}"
    if "duration" in call:
        yield f"{call['duration']:g}s"
    if "tokens" in call:
        yield f"{call['tokens']:,} tokens"
    if "cost" in call:
        yield f"cost {cost_text(call['cost'])}"
    elif call["type"] == "model" and (call.get("tokens") or "error" not in call):
        yield "no known price"


def _cut(text: str, full: bool) -> str:
    return printable(text if full or len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…")

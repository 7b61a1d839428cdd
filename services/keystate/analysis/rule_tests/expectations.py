"""What an `expect` may name, and whether it does so rightly."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, get_args

from keystate.engine.facts import COUNTERS
from keystate.messages import records
from keystate.messages.log import BreakerStatus
from keystate.rules import Scope
from keystate.rules.problems import Problems, quoted, suggestion
from keystate.rules.syntax.nodes import Node


class Form(NamedTuple):
    """The fields of one thing. A plain value stands for the first, and must be among `words` if there are any."""

    fields: tuple[str, ...]
    words: tuple[str, ...] = ()


VALUES: Mapping[str, tuple[object, ...]] = {
    "run": ("unstarted", "live", "paused", "quarantined", "ended"),
    "outcome": (*get_args(records.Outcome), None),
    "verified": (True, False, None),
    "risk": get_args(records.Risk),
    "score": (),
    "slack": (),
    "mode": (),
    "causes": (),
    "rejected": (),
}
MAPS: Mapping[str, Form] = {
    "states": Form(("status", "score", "value", "blocked", "reason"), get_args(records.Status)),
    "stages": Form(("status", "score", "slack"), ("waiting", "started", "done", "skipped")),
    "policies": Form(
        ("status", "firings", "attempts_used", "reason"),
        ("idle", "waiting", "fired", "held", "exhausted", "excused", "delayed"),
    ),
    "effects": Form(("status", "intent", "receipt"), get_args(records.EffectStatus)),
    "commitments": Form(("status", "to"), ("promised", "fulfilled", "partial", "overdue")),
    "breakers": Form(("status", "reason"), get_args(BreakerStatus)),
    "counters": Form(("value",)),
}
LISTS: Mapping[str, Form] = {
    "actions": Form(
        ("name", "policy", "type", "target", "command", "attempt", "parameters", "reason", "dry_run", "owner", "at")
    ),
    "gates": Form(("answer", "refused", "gate", "edge", "effect", "replayed"), ("allowed", "refused")),
    "held": Form(("policy", "reason", "at")),
    "resolved": Form(("policy", "reason", "at")),
    "ignored": Form(("reason",)),
}


def check_expectation(node: Node, scope: Scope, problems: Problems) -> None:
    for place, message in _mistakes(node, scope):
        problems.error(place.place(), message)


def _mistakes(node: Node, scope: Scope) -> Iterator[tuple[Node, str]]:
    if not isinstance(node.value, dict) or not node.value:
        yield node, "`expect` must be a map, such as {states: {x: healthy}, actions: []}"
        return
    yield from _unknown_keys(node, [*MAPS, *LISTS, *VALUES], "cannot expect")
    declared = {"states": scope.states, "stages": scope.stages, "policies": scope.policies, "counters": COUNTERS}
    declared["breakers"] = scope.breakers
    for key, child in node.value.items():
        if key in MAPS and not (isinstance(child.value, dict) and child.value):
            yield child, f"`{key}` must be a map by id, such as {{x: {(*MAPS[key].words, 1)[0]}}}"
        elif key in MAPS:
            if key in declared:
                yield from _unknown_keys(child, declared[key], f"among the {key} there is no")
            for item in child.value.values():
                yield from _item_mistakes(item, MAPS[key])
        elif (key in LISTS or key == "causes") and not isinstance(child.value, list):
            yield child, f"`{key}` must be a list. Put it in [brackets], and write [] for none"
        elif key in LISTS:
            for item in child.value:
                yield from _item_mistakes(item, LISTS[key])
        elif VALUES.get(key) and child.value not in VALUES[key]:
            words = [str(word).lower() for word in VALUES[key] if word is not None]
            yield child, f"`{key}` is never {quoted(child.plain())}. {suggestion(str(child.plain()), words)}"


def _item_mistakes(item: Node, form: Form) -> Iterator[tuple[Node, str]]:
    word: Node | None = item
    if item.value == {}:
        yield item, f"this is empty, so it would match anything. Give one of: {', '.join(form.fields)}"
    if isinstance(item.value, dict):
        yield from _unknown_keys(item, form.fields, "cannot expect")
        word = item.child(form.fields[0])
    if word and form.words and word.value not in form.words:
        yield word, f"this is never {quoted(word.plain())}. {suggestion(str(word.plain()), form.words)}"


def _unknown_keys(node: Node, known: Collection[str], complaint: str) -> Iterator[tuple[Node, str]]:
    for key, child in node.value.items():
        if key not in known:
            yield child.key or child, f"{complaint} {quoted(key)}. {suggestion(key, known, 'The scope declares none')}"

"""Answers rules that are written as `rule_id`, `condition` and `action` with the scope file that says the same."""

import json
import re
from typing import Any

from keystate.rules.compile.policies import SIGNS
from keystate.rules.model import TIERS
from keystate.rules.problems import Problems
from keystate.rules.syntax.nodes import Node

_TYPES = {
    "retry": ("instruction", "retry"),
    "takeover": ("human", "manual", "takeover", "escalat", "pause"),
    "downgrade": ("downgrade", "degrade", "fallback"),
    "abort": ("abort", "terminat"),
}
_PLAIN = re.compile(r"[A-Za-z_][\w .<>=!-]*(?<! )")
_WORDS = frozenset({"true", "false", "null"})


def refuse_condition_action(root: Node, problems: Problems) -> bool:
    """Tells whether the file has such rules: alone, as a list, or as a list under any key."""
    holders = [root, *root.value.values()] if isinstance(root.value, dict) else [root]
    nodes = [root, *(item for holder in holders if isinstance(holder.value, list) for item in holder.value)]
    found = [node for node in nodes if isinstance(node.value, dict) and {"rule_id", "condition"} <= node.value.keys()]
    if not found:
        return False
    declared = root.plain() if isinstance(root.value, dict) and "states" in root.value else None
    scopes: dict[str, list[dict[str, Any]]] = {}
    for rule in (node.plain() for node in found):
        scopes.setdefault("" if declared else str(rule.get("scope", "my_workflow")), []).append(rule)
    files = ["\n".join(_policies(rules) if declared else _file(name, rules)) for name, rules in scopes.items()]
    where = "Write them as policies" if declared else "Write a file for each scope, and set when its states are healthy"
    message = f"keystate does not read rules with `rule_id` and `condition`. {where}:"
    problems.error(found[0].place(), message, example="\n\n".join(files))
    return True


def _file(scope: str, rules: list[dict[str, Any]]) -> list[str]:
    states = dict.fromkeys(_id(test.get("state_id")) for rule in rules for test in _tests(rule))
    lines = [f"  {state}: {{criteria: {{healthy: known(value)}}}}" for state in states]
    return ["version: 1", f"scope: {_flow(scope)}", *(["states:", *lines] if lines else []), *_policies(rules)]


def _policies(rules: list[dict[str, Any]]) -> list[str]:
    lines = ["policies:"]
    for rule in rules:
        given = _map(rule.get("action"))
        kind = str(given.get("type", "")).lower()
        kind = kind if kind in TIERS else next((t for t, words in _TYPES.items() if any(w in kind for w in words)), "")
        instruction = given.get("instruction")
        details = given | (_map(instruction) or {"command": instruction or given.get("command")})
        action = {key: details[key] for key in ("target", "command", "parameters") if details.get(key) is not None}
        policy: dict[str, Any] = {key: rule[key] for key in ("description", "priority") if key in rule}
        policy |= {"when": _when(rule), "action": {"type": kind or "alert", **action}}
        lines += [f"  - id: {_id(rule['rule_id'])}", *(f"    {key}: {_flow(value)}" for key, value in policy.items())]
        if not kind:
            lines[-1] += f"  # In place of {_flow(given.get('type'))}. The types are: {', '.join(TIERS)}"
        if rest := [_flow(key) for key in rule if key not in ("rule_id", "scope", "condition", *policy)]:
            lines.append(f"    # Not carried over: {', '.join(rest)}")
    return lines


def _when(rule: dict[str, Any]) -> str:
    tests = [
        f"{_id(test.get('state_id'))}.value {SIGNS.get(str(test.get('operator')).upper(), test.get('operator'))} "
        + json.dumps(test.get("value"), ensure_ascii=False, default=str)
        for test in _tests(rule)
    ]
    return " and ".join(tests) or str(rule["condition"])


def _tests(rule: dict[str, Any]) -> list[dict[str, Any]]:
    condition = rule["condition"]
    return [test for test in (condition if isinstance(condition, list) else [condition]) if isinstance(test, dict)]


def _map(given: object) -> dict[str, Any]:
    return given if isinstance(given, dict) else {}


def _id(given: object) -> str:
    name = re.sub(r"\W", "_", str(given))
    return name if name.isidentifier() else f"_{name}"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    plain = isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _WORDS
    return value if plain else json.dumps(value, ensure_ascii=False, default=str)

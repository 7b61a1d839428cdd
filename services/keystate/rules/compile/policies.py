"""Compiles policies and their ladders."""

import json
from collections.abc import Mapping
from typing import Any

from keystate.rules.compile import graph
from keystate.rules.compile.draft import Draft
from keystate.rules.compile.placeholders import compile_parameters
from keystate.rules.expressions.translate import compile_expression
from keystate.rules.model import TIERS, Action, Expression, Policy
from keystate.rules.problems import quoted, suggestion
from keystate.rules.syntax import sections
from keystate.rules.syntax.nodes import Location

NOTHING = "nothing"
SIGNS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "LTE": "<=", "GT": ">", "GE": ">=", "GTE": ">="}
_AFTER_TAKEOVER = ("alert", "takeover", "abort")


def compile_policies(draft: Draft) -> dict[str, Policy]:
    indexes = _indexes(draft)
    ladders = {name: _then(draft, index, indexes) for name, index in indexes.items()}
    for cycle in graph.sort(ladders)[1]:
        draft.findings.error(
            ("policies", indexes[cycle[-2]], "then"),
            f"these policies lead to each other in a cycle: {graph.drawn(cycle)}. "
            "End the ladder, and give more `attempts` to try again",
        )
    parents: dict[str, list[str]] = {}
    for name, targets in ladders.items():
        for target in targets:
            parents.setdefault(target, []).append(name)
    policies = [_policy(draft, index, parents) for index in range(len(draft.file.policies))]
    return {policy.id: policy for policy in policies}


def _indexes(draft: Draft) -> dict[str, int]:
    findings = draft.findings
    indexes: dict[str, int] = {}
    for index, policy in enumerate(draft.file.policies):
        node = findings.root.at(("policies", index, "id"))
        findings.identifier(node, policy.id)
        if policy.id == NOTHING:
            findings.error_at(node, "'nothing' is how `then` ends a ladder. Choose another id")
        if indexes.setdefault(policy.id, index) != index:
            first = findings.root.at(("policies", indexes[policy.id], "id"))
            line = (first.origin or first).place().line
            findings.error_at(node, f"the policy on line {line} has the id {quoted(policy.id)} too. Rename one")
    return indexes


def _then(draft: Draft, index: int, indexes: Mapping[str, int]) -> list[str]:
    policy, at = draft.file.policies[index], ("policies", index, "then")
    if policy.then is None or policy.then == NOTHING:
        return []
    if policy.then not in indexes:
        draft.findings.error(
            at, f"no policy named {quoted(policy.then)}. {suggestion(policy.then, [*indexes, NOTHING])}"
        )
        return []
    following = draft.file.policies[indexes[policy.then]].action.type
    guessed = draft.findings.root.at(("policies", indexes[policy.then], "action", "type")).stand_in
    if policy.action.type == "takeover" and following not in _AFTER_TAKEOVER and not guessed:
        draft.findings.error(
            at,
            f"a takeover pauses the run, so the {following} {quoted(policy.then)} could never follow it. "
            "Name an alert, a takeover or an abort",
        )
    return [policy.then]


def _policy(draft: Draft, index: int, parents: Mapping[str, list[str]]) -> Policy:
    given, at = draft.file.policies[index], ("policies", index)
    attempts = _attempts(draft, at, given)
    if given.action.restore and not any(attempt.mode for attempt in attempts):
        problem = "`restore` puts back the mode that a downgrade has changed. Give the downgrade a `mode`, or remove it"
        draft.findings.error((*at, "action", "restore"), problem)
    if given.holdout == 1:
        problem = "a holdout of 1 leaves no runs to compare with. Give a share such as 0.1, or use `dry_run: true`"
        draft.findings.error((*at, "holdout"), problem)
    dry_run = given.dry_run or draft.file.dry_run
    return Policy(
        id=given.id,
        description=given.description,
        runbook=given.runbook,
        when=_when(draft, (*at, "when"), given.when),
        type=given.action.type,
        tier=TIERS[given.action.type],
        attempts=attempts,
        wait=given.wait,
        then=None if given.then == NOTHING else given.then,
        then_nothing=given.then == NOTHING,
        restore=given.action.restore,
        parents=tuple(parents.get(given.id, ())),
        reset_after=given.reset_after,
        priority=given.priority,
        group=given.group or given.action.target or attempts[0].target,
        dry_run=dry_run,
        holdout=0 if dry_run else given.holdout,
    )


def _when(draft: Draft, at: Location, when: str | list[sections.Comparison] | None) -> Expression | None:
    if not isinstance(when, list):
        return draft.optional(at, when)
    tests = []
    for index, test in enumerate(when):
        known = draft.findings.known((*at, index, "state_id"), [test.state_id], draft.file.states, "state")
        if known and test.state_id.isidentifier():
            tests.append(f"{test.state_id}.value {SIGNS[test.operator]} {json.dumps(test.value, ensure_ascii=False)}")
    text = " and ".join(tests) or "false"
    expression = compile_expression(text, draft.vocabulary, (), lambda _, message: draft.findings.error(at, message))
    draft.expressions.append((at, expression))
    return expression


def _attempts(draft: Draft, at: Location, given: sections.Policy) -> tuple[Action, ...]:
    blank = Action(type=given.action.type, target=None, command=None, parameters={}, mode=None, skip=())
    interpolate = given.action.interpolate
    action = _changed(draft, (*at, "action"), blank, given.action, interpolate=interpolate)
    if isinstance(given.attempts, int):
        return (action,) * given.attempts
    return tuple(
        _changed(draft, (*at, "attempts", index), action, entry, interpolate=interpolate)
        for index, entry in enumerate(given.attempts)
    )


def _changed(draft: Draft, at: Location, action: Action, change: sections.Attempt, *, interpolate: bool) -> Action:
    findings = draft.findings
    if change.type not in (None, action.type):
        findings.error((*at, "type"), "all attempts of a policy are of one type. Go on to another policy with `then`")
    skip = findings.known((*at, "skip"), change.skip or (), draft.file.stages, "stage")
    downgrade = action.type == "downgrade"
    for key, value in (("mode", change.mode), ("skip", skip)):
        if value and not downgrade:
            findings.warn_at(findings.key((*at, key)), f"only a downgrade heeds `{key}`. Remove it, or change the type")
    parameters = change.parameters
    if interpolate:
        parameters = compile_parameters(draft, (*at, "parameters"), parameters)
    return Action(
        type=action.type,
        target=change.target or action.target,
        command=change.command or action.command,
        parameters=_merged(action.parameters, parameters),
        mode=(change.mode or action.mode) if downgrade else None,
        skip=skip if downgrade and change.skip is not None else action.skip,
    )


def _merged(base: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in change.items():
        both_maps = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_maps else value
    return merged

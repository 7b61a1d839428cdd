"""Warnings: rules that load, but are unlikely to do what their author means."""

import ast
from collections.abc import Iterator
from itertools import combinations, islice, pairwise

from keystate.rules.compile import graph
from keystate.rules.compile.draft import Draft
from keystate.rules.expressions import reasoning
from keystate.rules.expressions.reasoning import Read, can_hold_together, read_of, tree
from keystate.rules.model import Expression, Policy, Scope
from keystate.rules.problems import closest, quoted, suggestion

MOST_STATES_IN_A_STAGE = 5
_MOST_PAIRS = 300
_CAN_BE_EXHAUSTED = ("retry", "downgrade", "takeover")


def lint(scope: Scope, draft: Draft) -> None:
    findings = draft.findings
    for name, stage in scope.stages.items():
        if len(stage.states) > MOST_STATES_IN_A_STAGE:
            findings.warn_at(
                findings.key(("stages", name)),
                f"the stage {quoted(name)} has {len(stage.states)} states, more than {MOST_STATES_IN_A_STAGE}. "
                "Keep those that decide its outcome, or split it",
            )
    for name in _unread_states(scope, draft):
        findings.warn_at(
            findings.key(("states", name)),
            f"nothing reads the state {quoted(name)}, so no action can come of it. "
            "Use it in a policy, a stage or a check, or remove it",
        )
    indexes = {name: index for index, name in enumerate(scope.policies)}
    for name, message in (*_never_firing(scope), *_never_recovering(scope), *_pulling_apart(scope)):
        findings.warn(("policies", indexes[name], "id"), message)
    for location, expression in draft.expressions:
        for node in ast.walk(tree(expression)):
            for message in _slips(scope, node):
                findings.warn(location, message)


def _unread_states(scope: Scope, draft: Draft) -> list[str]:
    read = {name for at, expression in draft.expressions for name in expression.states if at[:2] != ("states", name)}
    read.update(name for expression in draft.placeholders for name in expression.states)
    read.update(name for state in scope.states.values() for name in state.dependencies)
    reads = {read for _, expression in draft.expressions for read in expression.reads}
    if scope.score is None and reads & {("run", "score"), ("run", "risk")}:
        return []
    # An objective counts verified runs, and so reads every state that is not optional.
    return [
        name
        for name, state in scope.states.items()
        if name not in read and state.stage is None and (state.optional or scope.objective is None)
    ]


def _never_firing(scope: Scope) -> Iterator[tuple[str, str]]:
    dead: set[str] = set()
    aborts = {
        policy.when.text: policy
        for policy in scope.policies.values()
        if policy.when and policy.type == "abort" and not (policy.dry_run or policy.holdout)
    }
    for name in graph.sort({name: policy.parents for name, policy in scope.policies.items()})[0]:
        policy = scope.policies[name]
        if any(parent not in dead and scope.policies[parent].type in _CAN_BE_EXHAUSTED for parent in policy.parents):
            continue
        if policy.when is None and policy.parents:
            why = f"it has no `when`, and {quoted(policy.parents[0])} is never exhausted. Give it a `when`"
        elif policy.when is None:
            why = "it has no `when`, and no `then` leads to it. Add one of the two"
        elif not can_hold_together(scope, policy.when):
            why = _why_never(scope, policy.when)
        elif (abort := aborts.get(policy.when.text)) and policy.tier < abort.tier:
            why = f"the same `when` makes {quoted(abort.id)} end the run first. Lead to that with `then` instead"
        else:
            continue
        dead.add(name)
        yield name, f"the policy {quoted(name)} can never fire: {why}"


def _why_never(scope: Scope, when: Expression) -> str:
    for name, member in when.reads:
        if name in scope.states and (reason := reasoning.impossible_statuses(scope.states[name]).get(member)):
            return f"{quoted(name)} is never {member}, as {reason}. Change that, or test `{name}.unhealthy`"
        if (name, member) == ("run", "slack") and scope.deadline is None:
            return "run.slack is null without a `deadline`. Give the scope one"
        if member == "slack" and name in scope.stages and scope.stages[name].budget is None:
            return f"{name}.slack is null without a `budget`. Give the stage one"
    return "its `when` is never true. Correct it, or remove the policy"


def _never_recovering(scope: Scope) -> Iterator[tuple[str, str]]:
    counters = {("run", counter) for counter in reasoning.RISING}
    rising: set[Read] = set(counters)
    for name, state in scope.states.items():
        if state.derive and reasoning.rises(tree(state.derive), counters):
            rising.add((name, "value"))
            if _is_ceiling(tree(state.healthy)):
                rising |= {(name, "unhealthy"), (name, "failed")}
    for name, policy in scope.policies.items():
        if policy.type == "retry" and policy.when and (read := reasoning.stays_true(tree(policy.when), rising)):
            yield (
                name,
                f"the retry {quoted(name)} can never recover: {'.'.join(read)} rests on a count that only rises. "
                "Read the latest step instead (step.failed, step.repeated, step.empty), or use another type of action",
            )


def _is_ceiling(node: ast.expr) -> bool:
    return (
        isinstance(node, ast.Compare)
        and isinstance(node.left, ast.Name)
        and isinstance(limit := node.comparators[0], ast.Constant)
        and (isinstance(node.ops[0], ast.Lt | ast.LtE) or (isinstance(node.ops[0], ast.Eq) and limit.value == 0))
    )


def _pulling_apart(scope: Scope) -> Iterator[tuple[str, str]]:
    by_target: dict[str, list[Policy]] = {}
    for policy in scope.policies.values():
        if policy.type in ("retry", "downgrade") and not policy.dry_run and (target := policy.attempts[0].target):
            by_target.setdefault(target, []).append(policy)
    pairs = ((target, *pair) for target, policies in by_target.items() for pair in combinations(policies, 2))
    for target, first, second in islice(pairs, _MOST_PAIRS):
        # In one group, a higher tier or priority says which of the two prevails.
        ranked = first.group == second.group and (first.tier, first.priority) != (second.tier, second.priority)
        if ranked or first.attempts[0] == second.attempts[0] or not (first.when and second.when):
            continue
        on_one_ladder = _leads_to(scope, first, second) or _leads_to(scope, second, first)
        if not on_one_ladder and can_hold_together(scope, first.when, second.when):
            yield (
                second.id,
                f"the policies {quoted(first.id)} and {quoted(second.id)} can pull {quoted(target)} in different ways "
                "at once. Chain them with `then`, rank them by `priority` in one group, or narrow a `when`",
            )


def _leads_to(scope: Scope, policy: Policy, other: Policy) -> bool:
    while policy.then and policy is not other:
        policy = scope.policies[policy.then]
    return policy is other


def _slips(scope: Scope, node: ast.AST) -> Iterator[str]:
    read = read_of(node)
    if isinstance(node, ast.Compare):
        for pair in pairwise([node.left, *node.comparators]):
            for side, other in (pair, pair[::-1]):
                yield from _odd_comparison(scope, read_of(side), other)
    elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "sum":
        if isinstance(getattr(node.args[0], "elt", None), ast.Compare | ast.BoolOp):
            yield "a sum of booleans is null. To count, write sum(1 for … if …)"
    elif read and read[0] == "run" and read[1] in ("failure_risk", "likely_to_fail") and scope.predictor is None:
        yield f"run.{read[1]} needs a model. Train one with `keystate learn`, and name its file as `predictor`"
    elif read and read[0] == "invariants" and (meant := closest(read[1], scope.invariants)) not in (None, read[1]):
        yield f"{quoted(read[1])} is not among the scope's `invariants`. Did you mean {quoted(meant)}?"


def _odd_comparison(scope: Scope, read: Read | None, other: ast.expr) -> Iterator[str]:
    if isinstance(other, ast.Constant) and other.value is None:
        yield "a comparison with null is itself null, and never true. Write known(x), or not known(x)"
    if read is None or not (read == ("run", "risk") or (read[0] in scope.states and read[1] == "status")):
        return
    words = reasoning.RISKS if read[0] == "run" else reasoning.STATUSES
    for item in getattr(other, "elts", [other]):
        if isinstance(item, ast.Constant) and isinstance(item.value, str) and item.value not in words:
            fix = f"Write {read[0]}.unhealthy" if item.value == "unhealthy" else suggestion(item.value, words)
            yield f"{'.'.join(read)} is never {quoted(item.value)}. {fix}"

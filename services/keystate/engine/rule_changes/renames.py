"""Which states, stages and policies of new rules are those of the old rules under another name."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

from keystate.rules.model import Policy, Scope, State

T = TypeVar("T")


class Renames(NamedTuple):
    """Each map goes from a new id to the old one, and has the unchanged ids too."""

    states: Mapping[str, str]
    stages: Mapping[str, str]
    policies: Mapping[str, str]
    look_alikes: Mapping[str, str]
    """New states with the criteria of a removed one. A guess must not lend one's value to the other."""


@lru_cache(maxsize=64)
def renames(old: Scope, new: Scope) -> Renames:
    states = {name: name for name in new.states if name in old.states}
    for former, name in new.former_names.items():
        if former in old.states:
            states.setdefault(name, former)
    guessed = dict(states)
    _pair(guessed, old.states, new.states, lambda before, state: criteria(before) == criteria(state))

    stages = {name: name for name in new.stages if name in old.stages}
    _pair(stages, old.stages, new.stages, lambda a, b: set(a.states) == {guessed.get(state) for state in b.states})
    _pair(stages, old.stages, new.stages, lambda a, b: not set(a.states).isdisjoint(map(guessed.get, b.states)))

    policies = {name: name for name in new.policies if name in old.policies}

    def likeness(before: Policy, policy: Policy) -> int:
        """From 0, for another policy, to 3."""
        if (before.type, before.dry_run) != (policy.type, policy.dry_run):
            return 0
        same_action = _instruction(before) == _instruction(policy)
        if before.when is None or policy.when is None:
            same_ladder = not set(before.parents).isdisjoint(map(policies.get, policy.parents))
            return 2 + same_action if same_ladder and before.when is policy.when else 0
        if before.when.text == policy.when.text:
            return 2 + same_action
        reads = {(guessed.get(name) or stages.get(name) or name, member) for name, member in policy.when.reads}
        return int(same_action and reads == set(before.when.reads))

    known = -1
    while known < len(policies):  # A rung of a ladder is known by the rung before it.
        known = len(policies)
        for least in (3, 2, 1):
            _pair(policies, old.policies, new.policies, lambda a, b: likeness(a, b) >= least)  # noqa: B023
    return Renames(states, stages, policies, {name: was for name, was in guessed.items() if name not in states})


def criteria(state: State) -> list[object]:
    texts = [criterion and criterion.text for criterion in (state.healthy, state.failed, state.recovered)]
    return [*texts, state.schema and state.schema.source]


def _instruction(policy: Policy) -> tuple[str | None, str | None]:
    return policy.attempts[0].target, policy.attempts[0].command


def _pair(found: dict[str, str], old: Mapping[str, T], new: Mapping[str, T], alike: Callable[[T, T], bool]) -> None:
    left = _without(old, found.values())
    for name in _without(new, found):
        if former := next((former for former in left if alike(old[former], new[name])), None):
            found[name] = former
            left.remove(former)


def _without(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    unwanted = set(taken)
    return [name for name in names if name not in unwanted]

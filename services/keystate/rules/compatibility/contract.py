"""What a new version of a scope does to the agents that report its states and pass its edges."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from keystate.rules.compatibility.schema_diff import ADDITIVE, Difference, Kind, diff_schemas
from keystate.rules.model import Edge, Scope, State
from keystate.rules.problems import printable


@dataclass(frozen=True, slots=True)
class Change:
    subject: str
    """`state NAME` or `edge NAME`."""
    where: str
    """The place in its value or payload; empty for the whole."""
    kind: Kind
    detail: str
    fix: str | None
    """How to announce it, if it is breaking and has not been announced."""

    @property
    def breaking(self) -> bool:
        return self.kind not in ADDITIVE

    @property
    def blocks(self) -> bool:
        return self.fix is not None

    def __str__(self) -> str:
        verdict = "breaking" if self.blocks else "breaking, announced" if self.breaking else "additive"
        what = f"{self.where} {self.kind}".lstrip() + (f" ({self.detail})" if self.detail else "")
        return printable(f"{verdict}: {self.subject}: {what}{f'. {self.fix}' if self.fix else ''}")


def diff_scopes(old: Scope, new: Scope | None) -> list[Change]:
    """`new` is None for a scope that is gone."""
    return [
        *_changes("state", old.states, _states_by_old_name(old, new) if new else {}),
        *_changes("edge", old.edges, new.edges if new else {}),
    ]


def _states_by_old_name(old: Scope, new: Scope) -> dict[str, State]:
    former = {name: was for was, name in new.former_names.items() if was in old.states and name not in old.states}
    return {former.get(name, name): state for name, state in new.states.items()}


def _changes(noun: str, old: Mapping[str, State | Edge], new: Mapping[str, State | Edge]) -> Iterator[Change]:
    for name, before in old.items():
        version = before.contract_version
        if name in new:
            after = new[name]
            announced = after.contract_version > version and version in after.deprecated
            differences = list(_differences(before, after))
            fix = (
                f"Announce it with `contract_version: {max(version + 1, after.contract_version)}` "
                f"and `deprecated: {{{version}: DATE}}`"
            )
        else:
            # A state without a schema promised nothing, and must stay easy to drop.
            announced = version in before.deprecated or (isinstance(before, State) and before.schema is None)
            differences = [Difference("", "removed", "")]
            fix = f"Announce its end first, in a version that keeps it with `deprecated: {{{version}: DATE}}`"
        for where, kind, detail in differences:
            yield Change(f"{noun} {name}", where, kind, detail, None if announced or kind in ADDITIVE else fix)
    yield from (Change(f"{noun} {name}", "", "added", "", None) for name in new if name not in old)


def _differences(old: State | Edge, new: State | Edge) -> Iterator[Difference]:
    yield from diff_schemas(old.schema and old.schema.source, new.schema and new.schema.source)
    if not (isinstance(old, Edge) and isinstance(new, Edge)):
        return
    for part in new.context:
        if part not in old.context:
            yield Difference(f"context.{part}", "newly required", "")
    for part in old.context:
        if part not in new.context:
            yield Difference(f"context.{part}", "widened", "no longer required")
    if new.contract_version != old.contract_version and old.contract_version not in new.deprecated:
        yield Difference(f"contract_version {old.contract_version}", "removed", "handoffs that name it are refused")

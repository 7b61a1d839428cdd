"""Asks a server what rules would do to its live runs, and puts the answer in words."""

from collections.abc import Iterator

import msgspec

from keystate.cli.output.wording import counted
from keystate.cli.remote import Remote, scope_path
from keystate.history.preview import Consequence, Preview
from keystate.messages.times import SECOND, format_duration
from keystate.rules import Scope

_VERBS = {"takeover": "pause", "alert": "alert about"}
_PATIENCE = 100


def ask(server: Remote, scope: Scope) -> Preview:
    """Raises `CannotRun`."""
    draft = {"text": scope.text, "patterns": dict(scope.patterns)}
    return msgspec.convert(server.ask(f"{scope_path(scope.name)}/preview", draft, _PATIENCE), Preview)


def stops_runs(preview: Preview) -> bool:
    return any(each.type in ("takeover", "abort", "abandon") for each in preview.consequences)


def lines(preview: Preview) -> Iterator[str]:
    name, runs = preview.scope, counted(preview.examined, "live run")
    if preview.examined < preview.live:
        runs += f" (a sample of {preview.live:,})"
    if not preview.live:
        yield f"{name}: {'has no live runs' if preview.in_force else 'is a new scope'}"
    elif not preview.consequences:
        yield f"{name}: would act on none of {runs}"
    for each in preview.consequences:
        yield f"{name}: would {_VERBS.get(each.type, each.type)} {each.runs:,} of {runs}, {_when(each)}"
        yield f"  For example {each.run}, by {each.policy}: {each.reason}"
    if any(each.at_once < each.runs for each in preview.consequences):
        yield "  This assumes that the runs do not end first, and that their agents go on reporting as they do today."
    if states := ", ".join(preview.required_states):
        yield f"{name}: agents would have to report {states}. Until they all do, use `optional: true`"
    if states := ", ".join(preview.removed_states):
        yield f"{name}: reports of {states} would be rejected. To rename a state, use `renamed_from`"


def _when(each: Consequence) -> str:
    if each.at_once:
        return "at once" if each.at_once == each.runs else f"{each.at_once:,} of them at once"
    return f"the first after {format_duration(max(1, round(each.after)) * SECOND)}"

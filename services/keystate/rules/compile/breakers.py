"""Compiles the `breakers` key."""

from typing import get_args

from keystate.messages.times import SECOND
from keystate.rules.compile.draft import Draft
from keystate.rules.model import Breaker, CallKind

MOST_BREAKERS = 100
_USUAL_RELEASE = 30 * SECOND


def compile_breakers(draft: Draft) -> dict[str, Breaker]:
    file, findings = draft.file, draft.findings
    if len(file.breakers) > MOST_BREAKERS:
        findings.error_at(findings.key(["breakers"]), f"a scope can have at most {MOST_BREAKERS} breakers. Split it")
        return {}
    breakers = {}
    for name, given in file.breakers.items():
        at = ("breakers", name)
        findings.identifier(findings.key(at), name)
        kinds = [kind for kind in get_args(CallKind) if getattr(given, kind) is not None]
        if len(kinds) != 1:
            fix = "Give each its own breaker" if kinds else "Add one, as in `step: web_search`"
            findings.error_at(findings.key(at), f"a breaker watches one `step`, `model`, `agent` or `edge`. {fix}")
            continue
        if given.edge is not None and "*" not in given.edge:
            findings.known((*at, "edge"), [given.edge], file.edges, "edge")
        breakers[name] = Breaker(
            id=name,
            kind=kinds[0],
            target=getattr(given, kinds[0]),
            description=given.description,
            owner=given.owner or file.owner,
            runbook=given.runbook or file.runbook,
            failure_rate=given.opens.failure_rate,
            min_calls=given.opens.min_calls,
            window=given.opens.window,
            cool_down=given.cool_down,
            probes=given.probes,
            release_over=min(given.cool_down, _USUAL_RELEASE) if given.release_over is None else given.release_over,
        )
    return breakers

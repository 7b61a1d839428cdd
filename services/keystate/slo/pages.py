"""Opens and closes burn alerts. The workflow and each hop have at most one page open."""

import hashlib
from collections.abc import Iterator

import msgspec

from keystate.messages.records import ActionRecord, ClearedRecord
from keystate.messages.times import format_time, parse_duration
from keystate.rules.model import Scope
from keystate.slo.budget import percent
from keystate.slo.report import Burn, HopReport, ObjectiveReport, Spending
from keystate.slo.stored import Ledger, Page

COMMAND = "slo_burn"


def open_pages(scope: Scope, report: ObjectiveReport, ledger: Ledger) -> Iterator[ActionRecord]:
    """A page that is open is sent again only when a more urgent alert fires."""
    for hop, spending in _subjects(report).items():
        burn = next((burn for burn in spending.burns if burn.firing), None)
        if burn is None:
            continue
        long, short = parse_duration(burn.long.window), parse_duration(burn.short.window)
        page = next((page for page in ledger.pages if page.hop == hop), None)
        if page is None:
            page = Page(hop=hop, actions=[], long=long, short=short, dry_run=scope.dry_run)
            ledger.pages.append(page)
        elif long >= page.long:
            continue
        page.long, page.short = long, short
        page.actions.append(_next_id(ledger, hop))
        yield _alert(scope, report, spending, burn, page)


def close_pages(scope: Scope | None, report: ObjectiveReport | None, ledger: Ledger, now: int) -> list[ClearedRecord]:
    subjects = _subjects(report) if report else {}
    cleared = []
    for page in list(ledger.pages):
        if scope is None or page.hop not in subjects or page.dry_run != scope.dry_run:
            reason: str | None = "the objective was changed or removed"
        else:
            reason = _why_over(page, subjects[page.hop], now)
        if reason:
            ledger.pages.remove(page)
            cleared.append(
                ClearedRecord(
                    time=format_time(now),
                    scope=ledger.scope,
                    command=COMMAND,
                    reason=f"{_name(ledger.scope, page.hop)}: {reason}",
                    actions=page.actions,
                    dry_run=page.dry_run,
                )
            )
    return cleared


def _why_over(page: Page, spending: Spending, now: int) -> str | None:
    """A page closes after one calm short window, or a few good runs between bad ones would page again and again."""
    if any(burn.firing or _silent_after_burning(burn) for burn in spending.burns):
        page.calm_since = None
        return None
    if page.calm_since is None:
        page.calm_since = now
    if now - page.calm_since < page.short:
        return None
    if not any(burn.long.runs for burn in spending.burns):
        return "no data: no run has ended in any alert's window"
    return "its error budget no longer burns too fast"


def _silent_after_burning(burn: Burn) -> bool:
    """An empty short window is no sign of recovery."""
    return not burn.short.runs and burn.long.bad >= burn.min_failures and (burn.long.burn or 0) >= burn.threshold


def _subjects(report: ObjectiveReport) -> dict[str | None, Spending]:
    return {None: report, **{hop.name: hop for hop in report.hops}}


def _name(scope: str, hop: str | None) -> str:
    return scope if hop is None else f"hop {hop} of {scope}"


def _next_id(ledger: Ledger, hop: str | None) -> str:
    """The clock has no part in it, so an alert that is raised again after a crash has the same id."""
    count = ledger.firings[hop or ""] = ledger.firings.get(hop or "", 0) + 1
    identity = msgspec.json.encode([COMMAND, ledger.scope, ledger.first_run, hop, count])
    return hashlib.sha256(identity).hexdigest()[:32]


def _alert(scope: Scope, report: ObjectiveReport, spending: Spending, burn: Burn, page: Page) -> ActionRecord:
    reason = (
        f"{_name(scope.name, page.hop)} burns its error budget at {burn.long.burn:.1f} times the rate it can afford: "
        f"{burn.long.bad} of {burn.long.runs} runs {'failed there' if page.hop else 'ended badly'} "
        f"in the last {burn.long.window}, and {burn.short.bad} of {burn.short.runs} in the last {burn.short.window}, "
        f"against a target of {percent(spending.target)}."
    )
    parameters = {
        "hop": page.hop,
        "owner": spending.owner,
        "target": spending.target,
        "budget_left": spending.budget_left,
        "threshold": burn.threshold,
        "long": msgspec.to_builtins(burn.long),
        "short": msgspec.to_builtins(burn.short),
    }
    if isinstance(spending, HopReport):
        parameters["callers"] = spending.callers
        reason += f" Its owner is {spending.owner}." if spending.owner else ""
        reason += f" It is called by {', '.join(spending.callers)}." if spending.callers else ""
    elif report.hops:
        over = _hops_over_budget(report, report.burns.index(burn))
        parameters["hops"] = [{"name": hop.name, "owner": hop.owner, "bad": bad} for hop, bad in over]
        reason += f" {_blame(over)}"
    return ActionRecord(
        time=report.time,
        scope=scope.name,
        id=page.actions[-1],
        policy=None,
        type="alert",
        tier=0,
        attempt=len(page.actions),
        target=None,
        command=COMMAND,
        parameters=parameters,
        reason=reason,
        rules=scope.revision,
        owner=spending.owner,
        runbook=scope.runbook,
        dry_run=page.dry_run,
    )


def _hops_over_budget(report: ObjectiveReport, alert: int) -> list[tuple[HopReport, int]]:
    windows = [(hop, hop.burns[alert].long) for hop in report.hops]
    return sorted(((hop, long.bad) for hop, long in windows if (long.burn or 0) > 1), key=lambda pair: -pair[1])


def _blame(over: list[tuple[HopReport, int]]) -> str:
    if not over:
        return "Every hop is within its own target, so look between the hops, or for failures that no state sees."
    named = (f"{hop.name} ({bad} failed{f', owner {hop.owner}' if hop.owner else ''})" for hop, bad in over)
    return f"Hops over their share: {', '.join(named)}."

"""Where each objective and each of its hops stands, as points."""

from keystate.history.influx.protocol import NANOSECONDS, Field, line, number, series
from keystate.slo.report import ObjectiveReport, Spending

MOST_CALLERS = 50


def objective_lines(report: ObjectiveReport, now: int) -> list[str]:
    scope = report.scope
    whole: dict[str, Field] = _standing(report) | {"window": report.window, "unattributed": report.unattributed}
    points = [(series("objective", scope=scope, owner=report.owner), whole), *_burns(scope, None, report)]
    for hop in report.hops:
        standing = _standing(hop)
        callers: dict[str, Field] = {"callers": ", ".join(hop.callers)}
        points.append((series("hop", scope=scope, hop=hop.name, owner=hop.owner), standing | callers))
        # Once more for each caller, who can then list just the hops that it relies on.
        for caller in hop.callers[:MOST_CALLERS]:
            points.append((series("hop_call", scope=scope, hop=hop.name, owner=hop.owner, caller=caller), standing))
        points += _burns(scope, hop.name, hop)
    return [line(key, fields, now * NANOSECONDS) for key, fields in points]


def _standing(spending: Spending) -> dict[str, Field]:
    return {
        "status": spending.status,
        "target": number(spending.target),
        "attained": number(spending.attained),
        "budget_left": number(spending.budget_left),
        "runs": spending.runs,
        "bad": spending.bad,
        "alerting": int(spending.alerting),
    }


def _burns(scope: str, hop: str | None, spending: Spending) -> list[tuple[str, dict[str, Field]]]:
    return [
        (
            series("burn", scope=scope, hop=hop, windows=f"{burn.long.window}/{burn.short.window}"),
            {
                "long": number(burn.long.burn),
                "short": number(burn.short.burn),
                "threshold": number(burn.threshold),
                "firing": int(burn.firing),
            },
        )
        for burn in spending.burns
    ]

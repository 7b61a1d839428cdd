"""The metrics that both runtimes have: events taken, the clock, and objectives."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from keystate.api.ports import Backend
from keystate.messages.times import SECOND, parse_time
from keystate.slo import ObjectiveReport
from keystate.slo.report import Spending

_SPENDING = {
    "target": ("target", "The share of runs that must end well."),
    "runs": ("runs", "Runs that ended in the objective's window."),
    "bad_runs": ("bad", "Runs that ended badly in the objective's window."),
    "budget_left": ("budget_left", "The unspent share of the error budget; below 0 when it is overspent."),
    "alerting": ("alerting", "1 while a burn alert is open."),
}


class ApiMetrics(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        events = CounterMetricFamily("keystate_api_events", "Events that came in by the API.", labels=["result"])
        for result, count in self._backend.taken.items():
            events.add_metric([result], count)
        yield events
        health = self._backend.sink.health()
        yield GaugeMetricFamily("keystate_api_ready", "1 while events can be taken.", health.ready)
        yield GaugeMetricFamily("keystate_api_blind", "1 while timers and policies wait after a gap.", health.blind)
        clock = parse_time(health.clock) / SECOND
        yield GaugeMetricFamily("keystate_api_clock_seconds", "The time up to which events are processed.", clock)
        yield GaugeMetricFamily("keystate_api_long_polls", "Long polls that are open.", len(self._backend.waiters))
        yield from objective_metrics(self._backend.objectives())


class OfScopes(Collector):
    """All that is about these scopes, or about none."""

    def __init__(self, metrics: Collector, scopes: Collection[str]) -> None:
        self._metrics = metrics
        self._scopes = {"", *scopes}

    def collect(self) -> Iterator[Metric]:
        for whole in self._metrics.collect():
            part = copy(whole)
            part.samples = [sample for sample in whole.samples if sample.labels.get("scope", "") in self._scopes]
            yield part


def objective_metrics(reports: Sequence[ObjectiveReport]) -> Iterator[Metric]:
    """The workflow as a whole has an empty `hop`. A ratio without data is left out, since 0 would be a claim."""
    parts: list[tuple[list[str], Spending]] = [([report.scope, ""], report) for report in reports]
    parts += [([report.scope, hop.name], hop) for report in reports for hop in report.hops]
    for name, (field, text) in _SPENDING.items():
        gauge = GaugeMetricFamily(f"keystate_slo_{name}", text, labels=["scope", "hop"])
        for labels, spending in parts:
            if (value := getattr(spending, field)) is not None:
                gauge.add_metric(labels, value)
        yield gauge
    burn = GaugeMetricFamily(
        "keystate_slo_burn_rate",
        "How fast the error budget is spent. At 1 it lasts exactly its window.",
        labels=["scope", "hop", "window"],
    )
    for labels, spending in parts:
        rates = {count.window: count.burn for pair in spending.burns for count in (pair.long, pair.short)}
        for window, rate in rates.items():
            if rate is not None:
                burn.add_metric([*labels, window], rate)
    yield burn
    info = GaugeMetricFamily(
        "keystate_slo_hop_info", "Who owns and who calls each hop.", labels=["scope", "hop", "owner", "caller"]
    )
    for report in reports:
        for hop in report.hops:
            for caller in hop.callers or [""]:
                info.add_metric([report.scope, hop.name, hop.owner or "", caller], 1)
    yield info

"""The words of the report about how runs ended, and what was observed on the way."""

from collections.abc import Sequence

from keystate.analysis.display.parts import (
    Cell,
    Point,
    RateChart,
    Remark,
    RunBars,
    Section,
    Table,
    Tone,
    listed,
    of,
    plural,
    share,
)
from keystate.analysis.report.faults import Clustering
from keystate.analysis.report.scope import ScopeReport
from keystate.analysis.report.steps import Band
from keystate.analysis.report.within import Comparison
from keystate.analysis.statistics import ENOUGH, Rate
from keystate.slo.budget import percent

_STEP_LINKS = {
    "more failures": "runs with more steps fail more often",
    "fewer failures": "runs with more steps fail less often",
    "no clear link": "the step count does not clearly predict failure",
    "too few runs": "too few runs differ to say whether the step count predicts failure",
}


def overview(report: ScopeReport) -> Section:
    remarks: list[Remark | str] = []
    if not report.runs:
        remarks.append(Remark("No run has ended, so there is no rate of success. --until moves the clock on.", "warn"))
    else:
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in report.outcomes.items())
        remarks.append(f"{of(report.success, 'runs')} succeeded. Outcomes: {outcomes}.")
    if report.verified.count < report.successes:
        remarks.append(f"{of(report.verified, 'runs')} were verified: their states and effects bore the success out.")
    if overturned := report.bad.count - (report.runs - report.successes):
        remarks.append(f"Verdicts overturned {overturned:,} of the successes, so {of(report.bad, 'runs')} ended badly.")
    if report.unfinished:
        remarks.append(f"Left out, since the history stops before their end: {plural(report.unfinished, 'run')}.")
    if 0 < report.runs < 3 * ENOUGH:
        remarks.append(Remark("These are few runs: read the intervals, not the rates.", "warn"))
    target = report.objective.target if report.objective and report.objective.good == "reported" else None
    one_day = (report.since or "")[:10] == (report.until or "")[:10]
    points = [
        Point(period.since[11:16] if one_day else f"{period.since[5:10]} {period.since[11:16]}", period.success, target)
        for period in report.over_time
    ]
    chart = RateChart("Success over time", "equal groups of runs, by their first start (UTC)", points, "the objective")
    return Section("Outcomes", remarks, chart=chart if len(points) > 2 else None)


def objective(report: ScopeReport) -> Section | None:
    result = report.objective
    if result is None:
        return None
    whole = _standing(result.attained, result.target)
    remarks: list[Remark | str] = [
        Remark(
            f"Objective of {percent(result.target)}: {whole.text}.",
            whole.tone,
            f"{of(result.attained, 'runs')} {'were verified' if result.good == 'verified' else 'succeeded'}.",
        )
    ]
    if unseen := [hop.name for hop in result.hops if not hop.seen]:
        remarks.append(Remark(f"No run has the hop {listed(unseen)}.", "warn", "Check its name under `slo.hops`."))
    if result.hops:
        remarks.append(f"The hops' own rates multiply to {share(result.product)}.")
    if result.hops and result.unattributed.count:
        remarks.append(f"No hop failed in {of(result.unattributed, 'runs')} that missed the objective.")
    if whole.tone == "bad" and result.hops and all((hop.attained.rate or 0) >= hop.target for hop in result.hops):
        remarks.append(Remark("Every hop meets its own target, and the workflow does not.", "bad"))
    rows = [
        (
            hop.name,
            hop.owner or "",
            percent(hop.target),
            hop.attained,
            _standing(hop.attained, hop.target) if hop.seen else Remark("never seen", "warn"),
        )
        for hop in result.hops
    ]
    return Section("Objective", remarks, [Table(("hop", "owner", "target", "did not fail", ""), rows)])


def _standing(attained: Rate, target: float) -> Remark:
    if attained.total >= ENOUGH and (attained.high or 0) < target:
        return Remark("missed", "bad")
    if (attained.low or 0) >= target:
        return Remark("met", "good")
    return Remark("too close to call" if attained.total >= ENOUGH else "too few runs")


def steps(report: ScopeReport) -> Section | None:
    if not report.steps:
        return None
    remarks: list[Remark | str] = [f"Over all runs, {_step_link(report.steps_overall)}."]
    caution = "The step count may only reflect how hard a task is: this does not show that steps cause failure."
    if report.within and report.steps_within:
        within = report.within
        remarks.append(
            Remark(
                f"Among runs with the same {within.label}, {_step_link(report.steps_within)}. "
                f"Of {within.groups:,} values of {within.label}, {within.always_succeed:,} always succeeded, "
                f"{within.never_succeed:,} never did, and {within.mixed:,} did both."
            )
        )
        if (report.steps_overall.link, report.steps_within.link) == ("more failures", "no clear link"):
            remarks.append(
                Remark(f"The fall of success with steps may mostly reflect how hard each {within.label} is.", "warn")
            )
    else:
        caution += " Give runs a label such as task, and they are also compared within it."
    if report.per_step_success is not None:
        remarks.append(
            f"If steps failed independently, and any one failed its run, {share(report.per_step_success)} a step "
            "would fit best. The prediction uses that figure, so judge it by its shape."
        )
    points = [Point(_band_name(band), band.success, band.predicted) for band in report.bands]
    rows = [(point.label, point.rate, share(point.expected)) for point in points]
    return Section(
        "Success against step count",
        remarks,
        [Table(("steps", "succeeded", "independent steps predict"), rows)],
        RateChart("Success by step count", "steps in the run", points, "independent steps"),
        caution,
    )


def _band_name(band: Band) -> str:
    if band.last is None:
        return f"{band.first}+"
    return str(band.first) if band.first == band.last else f"{band.first}–{band.last}"


def _step_link(comparison: Comparison) -> str:
    if comparison.p is None:
        return _STEP_LINKS[comparison.link]
    return f"{_STEP_LINKS[comparison.link]} ({'p < 0.001' if comparison.p < 0.001 else f'p = {comparison.p:.3f}'})"


def signs(report: ScopeReport) -> Section | None:
    faults = report.faults
    if not faults.signs:
        return None
    remarks: list[Remark | str] = []
    if report.steps and faults.failures_without_sign.total:
        remarks.append(f"{of(faults.failures_without_sign, 'failed runs')} had no error, repeat or empty result.")
    if report.steps:
        remarks.append(_clustering(faults.clustering))
    headers = ["runs with", "failed", "other runs failed", "over all runs"]
    headers += [f"within one {report.within.label}"] if report.within else []
    rows: list[Sequence[Cell]] = [
        (sign.when, sign.failed, sign.failed_without, *(_link(each) for each in (sign.overall, sign.within) if each))
        for sign in faults.signs
    ]
    return Section(
        "Signs of failure",
        remarks,
        [Table(headers, rows)],
        caution="A sign that goes with failure need not cause it: harder tasks may bring more of both.",
    )


def _link(comparison: Comparison) -> Remark:
    tone: Tone = "warn" if comparison.link == "more failures" else "plain"
    return Remark(comparison.link, tone)


def _clustering(clustering: Clustering) -> Remark:
    if clustering.finding == "too few faults":
        return Remark("Too few runs have a faulty step to say whether faults cluster.")
    clusters = clustering.finding == "cluster"
    return Remark(
        "Faults cluster: a faulty step is likelier after another." if clusters else "Faults do not clearly cluster.",
        "warn" if clusters else "plain",
        f"After a faulty step, {of(clustering.after_fault, 'steps')} were faulty; "
        f"after a clean one, {of(clustering.after_clean)}.",
    )


def first_faults(report: ScopeReport) -> Section | None:
    found = report.faults.first_observed
    if not found:
        return None
    headers = ("first observed at", "as", "runs that failed", "after step (median)")[: 4 if report.steps else 3]
    rows = [(fault.place, fault.kind, fault.failed, f"{fault.median_step:g}")[: len(headers)] for fault in found]
    points = [Point(f"{fault.place}: {fault.kind}", fault.failed) for fault in found[:8]]
    return Section(
        "First observed faults",
        [f"A fault was observed in {sum(fault.failed.total for fault in found):,} of {plural(report.runs, 'run')}."],
        [Table(headers, rows)],
        RunBars("Runs by their first observed fault", points),
        "The first observed fault is where trouble first showed. It may have begun earlier, where nothing looked.",
    )

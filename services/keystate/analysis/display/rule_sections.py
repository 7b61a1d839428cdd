"""The words of the report about how the rules and the people did."""

from collections.abc import Sequence

from keystate.analysis.display.parts import (
    NOTHING,
    Cell,
    Remark,
    Section,
    Table,
    Tone,
    listed,
    of,
    plural,
    seconds,
    share,
    typical,
)
from keystate.analysis.report.edges import EdgeReport
from keystate.analysis.report.scope import ScopeReport

_TONES: dict[str, Tone] = {
    "warns of failure": "good",
    "never helped": "warn",
    "pays": "good",
    "clear excess": "good",
}


def _finding(text: str) -> Remark:
    return Remark(text, _TONES.get(text, "plain"))


def edges(report: ScopeReport) -> Section | None:
    if not report.edges:
        return None
    totals = [
        (edge.edge, f"{edge.sender or 'any'} → {edge.receiver or 'any'}", edge.passed, next(iter(edge.reasons), ""))
        for edge in report.edges
    ]
    pairs = [
        (edge.edge, pair.sender_version or "unknown", pair.receiver_version or "unknown", pair.passed, flag)
        for edge in report.edges
        if any(pair.sender_version or pair.receiver_version for pair in edge.pairs)
        for pair in edge.pairs
        for flag in [Remark("worse than the others", "bad") if pair.worse else ""]
    ]
    contracts = [
        (edge.edge, str(each.contract_version or "not given"), each.passed)
        for edge in report.edges
        if len(edge.contract_versions) > 1
        for each in edge.contract_versions
    ]
    return Section(
        "Handoffs",
        [remark for edge in report.edges for remark in _edge_remarks(edge)],
        [
            Table(("edge", "agents", "passed", "commonest refusal"), totals),
            Table(("edge", "sender", "receiver", "passed", ""), pairs, "By pair of versions"),
            Table(("edge", "contract version", "passed"), contracts, "By version of the contract"),
        ],
        caution="An agent's version comes from its steps in the run. If it took none, as after a refused handoff, "
        "it is the version last seen of that agent."
        if pairs
        else "",
    )


def _edge_remarks(edge: EdgeReport) -> list[Remark]:
    if not edge.passed.total:
        return [Remark(f"{edge.edge} saw no traffic.")]
    remarks = [
        Remark(
            f"At {edge.edge}, {edge.sender or 'sender'} {pair.sender_version or 'unknown'} with "
            f"{edge.receiver or 'receiver'} {pair.receiver_version or 'unknown'} "
            f"passed only {of(pair.passed, 'handoffs')}.",
            "bad",
        )
        for pair in edge.pairs
        if pair.worse
    ]
    if edge.never_seen:
        names = [f"{edge.sender} {sender} with {edge.receiver} {receiver}" for sender, receiver in edge.never_seen[:5]]
        more = f" and {edge.never_seen_count - 5:,} more" if edge.never_seen_count > 5 else ""
        remarks.append(Remark(f"Never seen together at {edge.edge}: {'; '.join(names)}{more}.", "warn"))
    return remarks


def states(report: ScopeReport) -> Section | None:
    silent = report.silent
    if not report.runs:
        return None
    remarks: list[Remark | str] = []
    if silent.examples:
        remarks += [
            Remark(
                f"{of(silent.of_bad_runs, 'bad runs')} were silent.",
                "warn",
                "No fault was observed, and no policy fired.",
            ),
            f"{of(silent.of_green_runs, 'green runs')} ended badly, such as {listed(silent.examples)}.",
        ]
    else:
        remarks.append("No run stayed green and ended badly.")
    if idle := [state.state for state in report.states if state.finding == "never helped"]:
        remarks.append(Remark(f"Never warned before a bad run, nor led to an instruction: {listed(idle)}.", "warn"))
    rows: list[Sequence[Cell]] = [
        (state.state, state.warned_bad, typical(state.lead), state.in_vain, _finding(state.finding))
        for state in report.states
    ]
    helped = sum(state.in_vain_after_instruction for state in report.states)
    return Section(
        "Silent failures and warnings",
        remarks,
        [Table(("state", "warned, of bad runs", "how early (median)", "in vain, of its warnings", ""), rows)],
        caution=f"A warning counts as in vain if its run ended well. {helped:,} of those led to an instruction, "
        "which may be why the run ended well."
        if helped
        else "",
    )


def policies(report: ScopeReport) -> Section | None:
    if not report.policies or not report.runs:
        return None
    rows = [
        (
            policy.policy,
            policy.type + " (dry run)" * policy.dry_run,
            policy.recovered,
            policy.excused,
            policy.ended_well,
        )
        for policy in report.policies
        if policy.ended_well.total
    ]
    unused = [policy.policy for policy in report.policies if not policy.ended_well.total]
    return Section(
        "Policies",
        [f"Never fired: {listed(unused, 20)}."] if unused else [],
        [Table(("policy", "action", "recovered after it", "accepted or resumed", "its runs that ended well"), rows)],
        caution="A run that recovered after an action might have recovered without it. If these rules were not in "
        "force at the time, the agents never heard these actions."
        if rows
        else "",
    )


def people(report: ScopeReport) -> Section | None:
    found = report.people
    verdicts = found.verdicts
    remarks: list[Remark | str] = []
    if (overruled := verdicts.human_rejected_machine_passed).total:
        examples = f"For example: {listed(verdicts.examples)}." if verdicts.examples else ""
        text = f"People rejected {of(overruled, 'runs')} that a machine had passed."
        remarks.append(Remark(text, "warn" if overruled.count else "plain", examples))
    if verdicts.human_passed_machine_rejected.total:
        remarks.append(f"People passed {of(verdicts.human_passed_machine_rejected, 'runs')} that a machine rejected.")
    for judge, passed in (("Machines", verdicts.machine_passed), ("People", verdicts.human_passed)):
        if passed.total:
            remarks.append(f"{judge} passed {of(passed, 'runs')} that they judged.")
    if found.disagreement.total:
        remarks.append(f"Reviewers disagreed on {of(found.disagreement, 'cases')} that two or more of them judged.")
    remarks += [
        Remark(
            f"{reviewer.reviewer} may be a rubber stamp.",
            "bad",
            f"They approved {of(reviewer.approved, reviewer.reviews)}, "
            f"in a median of {seconds(reviewer.seconds.median)}.",
        )
        for reviewer in found.reviewers
        if reviewer.rubber_stamp
    ]
    reviewers = [
        (each.reviewer, each.reviews, each.approved, typical(each.seconds), each.disagreed, flag)
        for each in found.reviewers
        for flag in [Remark("rubber stamp?", "bad") if each.rubber_stamp else ""]
    ]
    pages = [(page.policy, page.claimed, typical(page.seconds)) for page in found.pages]
    tables = [
        Table(
            ("reviewer", "of", "approved", "decided in (median)", "disagreed with another", ""), reviewers, "Reviewers"
        ),
        Table(("takeover", "claimed", "page to claim (median)"), pages, "Pages"),
    ]
    return Section("Verdicts and people", remarks, tables) if remarks or reviewers or pages else None


def checks(report: ScopeReport) -> Section | None:
    found = report.checks
    if not report.bad.count:
        return None
    if not found.places:
        return Section("Where one more check would pay", ["No place has enough runs, and more bad ones than others."])
    best = found.places[0]
    remarks: list[Remark | str] = []
    if best.finding in ("pays", "clear excess"):
        remarks.append(
            Remark(
                f"The strongest case for one more check is at {best.place}.",
                "good",
                f"It has about {best.excess:,.0f} more bad runs than comparable runs had, so a check that stops them "
                f"pays if a failure costs more than {plural(max(1, round(best.break_even)), 'check')}.",
            )
        )
    else:
        remarks.append("No place is clearly worth a check.")
    if found.costs is None:
        remarks.append("Give --check-cost and --failure-cost to see what each would save.")
    else:
        remarks.append(f"A check costs {found.costs.check:g}, and a failure {found.costs.failure:g}.")
    headers = ["place", "among", "ended badly", "excess", "break-even (checks)", *["net"] * bool(found.costs), ""]
    rows: list[Sequence[Cell]] = [
        (
            check.place,
            check.basis,
            check.bad,
            f"{check.excess:,.1f}",
            f"{check.break_even:,.0f}",
            *([NOTHING if check.net is None else f"{check.net:+,.2f}"] if found.costs else []),
            _finding(check.finding),
        )
        for check in found.places
    ]
    return Section(
        "Where one more check would pay",
        remarks,
        [Table(headers, rows)],
        caution=f"This supposes that a check prevents {share(found.catch)} of a place's excess bad runs (--catch). "
        "The excess may only mark the harder tasks, and places share runs, so savings do not add up.",
    )

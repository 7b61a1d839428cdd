"""The words of the report about what to change."""

from keystate.analysis.display.parts import Card, Section, amount, listed, of, plural, quoted, share
from keystate.analysis.report.leads import Lead, Rule
from keystate.analysis.report.scope import ScopeReport
from keystate.analysis.statistics import ENOUGH

_TITLE = "What to look at first"
_ADVICE = {
    "tool": "Read how the agent uses this tool, and what its description tells the model. "
    "If it changes something outside, declare it as an effect with checks or an approval.",
    "error": "Fix what brings this error about, or make its message tell the model what to do instead.",
    "version": "Compare this version with the others, or roll it back.",
    "label": "Look for what these runs have in common.",
    "tasks": "Trying again is unlikely to help. Look for a missing tool or instruction, or a wrong test of success.",
    "spend": "Notice such runs early. Once you trust the threshold, the spend_limit pattern can stop them.",
}


def leads(report: ScopeReport) -> Section | None:
    if not report.bad.count:
        return None
    if not report.leads:
        few = min(report.bad.count, report.runs - report.bad.count) < ENOUGH
        why = f"It takes at least {ENOUGH} runs on each side of a comparison." if few else "More runs may show one."
        return Section(_TITLE, [f"No tool, error, task or version goes with bad runs by more than chance. {why}"])
    task = report.within.label if report.within else None
    caution = "A lead goes with bad runs, and need not cause them. Leads share runs, so their counts do not add up."
    if task is None:
        caution += " Give runs the label task, and each lead is also tested among runs of the same task."
    if any(lead.rule for lead in report.leads):
        caution += " A rule was chosen on the runs of its backtest, so it may do less well on new ones."
    return Section(_TITLE, cards=[_card(lead, report, task) for lead in report.leads], caution=caution)


def _card(lead: Lead, report: ScopeReport, task: str | None) -> Card:
    title, evidence = (
        _spend(lead, report) if lead.kind == "spend" else _tasks(lead) if lead.kind == "tasks" else _trait(lead)
    )
    if lead.within and lead.clear:
        evidence.append(_difficulty(lead, task))
    if lead.message and lead.message != lead.value:
        evidence.append(f"One such message: {lead.message[:300]}")
    return Card(title, evidence, _ADVICE[lead.kind], lead.examples, *(_rule(lead.rule) if lead.rule else ()))


def _trait(lead: Lead) -> tuple[str, list[str]]:
    counts = f"{lead.bad.count:,} of the {plural(lead.bad.total, 'run')}"
    others = {"version": "with another version", "label": f"with another {lead.name}"}.get(lead.kind, "without it")
    compared = f"{of(lead.bad, 'runs')} ended badly"
    compared += f", against {of(lead.bad_elsewhere)} {others}." if lead.bad_elsewhere.total else "."
    evidence = [compared if lead.clear else f"{compared} That may be chance; it is listed because it is so common."]
    if lead.kind == "error":
        return f"{lead.name} failed {plural(lead.occurrences or 0, 'time')} with “{lead.value}”", evidence
    what = {
        "tool": f"that call {lead.name}",
        "version": f"with version {lead.value} of {lead.name}",
        "label": f"with {lead.name} = {lead.value}",
    }
    return f"{counts} {what[lead.kind]} end badly", evidence


def _tasks(lead: Lead) -> tuple[str, list[str]]:
    count = len(lead.values)
    noun = _noun(lead.name)
    return f"{plural(count, noun)} never succeed{'s' * (count == 1)}", [
        f"All {lead.bad.total:,} of their runs ended badly. They are {listed(lead.values, 20)}.",
        f"Of {plural(lead.tasks or 0, noun)} with two runs or more, about {lead.expected or 0:,.0f} would never "
        "succeed by chance if all were equally hard.",
    ]


def _spend(lead: Lead, report: ScopeReport) -> tuple[str, list[str]]:
    good, bad = lead.spent or (0, 0)
    times = (
        f"{bad / report.bad.count / (good / (report.runs - report.bad.count)):.1f} times as much as"
        if good
        else "more than"
    )
    evidence = [
        f"They are {share(report.bad.rate)} of the runs, and had {amount(lead.name, bad)}. "
        f"On average, a bad run spent {times} a good one."
    ]
    if lead.bad.total:
        evidence.append(f"Of the runs with more than {amount(lead.name, lead.limit or 0)}, {of(lead.bad)} ended badly.")
    return f"{share(bad / (good + bad))} of the {lead.name.replace('_', ' ')} went to bad runs", evidence


def _difficulty(lead: Lead, task: str | None) -> str:
    link = lead.within.link if lead.within else None
    if link == "more failures":
        return f"This also holds among runs with the same {task}, so difficulty alone does not explain it."
    spread = f"These runs cover {plural(lead.tasks, _noun(task))}. " if lead.tasks else ""
    found = {"too few runs": "too few differ to tell", "fewer failures": "the opposite holds"}.get(
        link or "", "it does not clearly hold"
    )
    return f"{spread}It may only mark the harder ones: among runs with the same {task}, {found}."


def _noun(label: str | None) -> str:
    return "task" if label == "task" else f"{label} value"


def _rule(rule: Rule) -> tuple[str, str]:
    text = f"  - id: {rule.id}\n    when: {quoted(rule.when)}\n    action: {{type: alert}}"
    tested = rule.backtest
    return text, f"Backtest: it would have fired on {of(tested.bad, 'bad runs')} and {of(tested.good, 'good runs')}."

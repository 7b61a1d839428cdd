"""The order of a scope's report."""

from keystate.analysis.display import holdout_section, lead_section, outcome_sections, rule_sections, spend_section
from keystate.analysis.display.parts import Section
from keystate.analysis.report.scope import ScopeReport

INTERVALS = "Each rate comes with its count and its 95% Wilson interval, which takes the runs as independent."

TERMS = {
    "Run": "One go of a workflow at one task.",
    "Step": "One call of a tool.",
    "Bad run": "One that did not end in success, or whose latest verdict failed it. All other ended runs are good.",
    "Verified": "The run reported success, and its states and effects bore that out.",
    "Failed silently": "A bad run with no unhealthy state, faulty step, refusal or policy that fired.",
    "Faulty step": "One that gave an error or an empty result, or repeated an earlier call.",
    "Green run": "One in which nothing was seen to go wrong.",
    "Task": "What a run was asked to do, as its label names it. Comparing runs of one task rules out its difficulty.",
    "Lead": "Something that goes with bad runs by more than chance, or a common error. The surest excess is first.",
    "Excess": "How many more bad runs there are than among as many comparable runs.",
    "Backtest": "The recorded runs, judged again with a rule added. The agents in them do not react to it.",
    "Interval": "As in 42%; 35–49%: the range in which the true rate lies, with 95% confidence.",
    "p": "How often chance alone would give a difference this large. Below 0.05, it is called clear.",
    "State": "A value that an agent reports, and that the rules judge as healthy, degraded or failed.",
    "Policy": "A rule that retries, downgrades, alerts or hands the run to a person when its condition holds.",
    "Edge": "A handoff from one agent to another, which a gate can refuse.",
    "Hop": "One agent's or stage's part of an objective, which is a target for the share of runs that succeed.",
    "Break-even": "How many checks a bad run must cost for one more check to pay.",
}

_SECTIONS = (
    lead_section.leads,
    outcome_sections.overview,
    outcome_sections.objective,
    spend_section.spend,
    outcome_sections.steps,
    outcome_sections.signs,
    outcome_sections.first_faults,
    rule_sections.edges,
    rule_sections.states,
    rule_sections.policies,
    lambda report: holdout_section.holdouts(report.holdouts),
    rule_sections.people,
    rule_sections.checks,
)


def sections_of(report: ScopeReport) -> list[Section]:
    """Leaves out those that the history has nothing to say on."""
    return [section for write in _SECTIONS if (section := write(report))]

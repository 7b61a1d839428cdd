"""The order of a scope's report."""

from keystate.analysis.display import holdout_section, outcome_sections, rule_sections, spend_section
from keystate.analysis.display.parts import Section
from keystate.analysis.report.scope import ScopeReport

INTERVALS = "Each rate comes with its count and its 95% Wilson interval, which takes the runs as independent."

_SECTIONS = (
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

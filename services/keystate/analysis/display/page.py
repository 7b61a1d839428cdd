"""The report as one HTML file, which loads nothing and runs no script."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from keystate.analysis.display import parts
from keystate.analysis.display.sections import INTERVALS, TERMS, sections_of
from keystate.analysis.report.scope import ScopeReport
from keystate.analysis.statistics import Rate

_HEADLINES = 10


def report_page(reports: Mapping[str, ScopeReport], notes: Sequence[str]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        estimate=parts.estimate, interval=parts.interval, commas="{:,}".format, at="{:.1f}".format
    )
    environment.tests.update(
        rate=lambda cell: isinstance(cell, Rate),
        remark=lambda cell: isinstance(cell, parts.Remark),
        rate_chart=lambda chart: isinstance(chart, parts.RateChart),
    )
    scopes = [
        (name, report, (sections := sections_of(report)), _headlines(sections)) for name, report in reports.items()
    ]
    return environment.get_template("report.html").render(scopes=scopes, notes=notes, intervals=INTERVALS, terms=TERMS)


def _headlines(sections: Sequence[parts.Section]) -> list[tuple[int, parts.Remark]]:
    """The remarks that stand out, the gravest first, each with the number of its section."""
    found = [
        (number, remark)
        for number, section in enumerate(sections, 1)
        for remark in section.remarks
        if isinstance(remark, parts.Remark) and remark.tone != "plain"
    ]
    return sorted(found, key=lambda pair: ("bad", "warn", "good").index(pair[1].tone))[:_HEADLINES]

"""The report as one HTML file, which loads nothing and runs no script."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from keystate.analysis.display import parts
from keystate.analysis.display.sections import INTERVALS, sections_of
from keystate.analysis.report.scope import ScopeReport
from keystate.analysis.statistics import Rate


def report_page(reports: Mapping[str, ScopeReport], notes: Sequence[str]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(share=parts.share, interval=parts.interval, commas="{:,}".format, at="{:.1f}".format)
    environment.tests.update(
        rate=lambda cell: isinstance(cell, Rate),
        remark=lambda cell: isinstance(cell, parts.Remark),
        rate_chart=lambda chart: isinstance(chart, parts.RateChart),
    )
    scopes = [(name, report, sections_of(report)) for name, report in reports.items()]
    return environment.get_template("report.html").render(scopes=scopes, notes=notes, intervals=INTERVALS)

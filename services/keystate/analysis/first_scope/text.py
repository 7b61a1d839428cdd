"""The scope file itself, with a comment on where each setting comes from."""

import re
import textwrap
from collections.abc import Iterator

from keystate.analysis.display.parts import amount, literal, plural, quoted
from keystate.analysis.first_scope.settings import FEW_RUNS, Settings, SpendLimit
from keystate.analysis.first_scope.survey import DECLARATIONS, Survey

_PLAIN = re.compile(r"(?!(?:true|false|null)$)[a-z_][\w-]*", re.IGNORECASE | re.ASCII)
_LONGEST_NAME = 200
_ABOUT = {
    "states": "The values that your agents report. Any value but null passes until you "
    "write what a good one is, such as `healthy: value >= 0.7`, and add a policy that reads it.",
    "stages": "The stages that your events name. Give one a `budget` to limit its time.",
    "edges": "The handoffs between your agents. All pass until you add a `schema` or `checks`.",
    "effects": "What your agents do to the outside world. All are allowed until you add `checks` or an `approval`.",
}


def scope_text(survey: Survey, settings: Settings) -> str:
    owner = f"{'owner: my_team':<28}# Alerts and pages go to this name."
    parts = [
        ["version: 1", f"scope: {_name(survey.scope)}", owner],
        [*_comment("To watch first and deliver nothing, remove the # from the next line."), "# dry_run: true"],
        list(_idle(settings)),
        list(_steps(settings)),
        list(_patterns(settings)),
        *(
            [*_comment(_ABOUT[key]), f"{key}:", *(f"  {_name(name)}: {declaration}" for name in survey.names[key])]
            for key, declaration in DECLARATIONS.items()
            if survey.names[key]
        ),
    ]
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def with_header(text: str, *sentences: str) -> str:
    return "\n".join([*(line for sentence in sentences for line in _comment(sentence)), text])


def _name(name: str) -> str:
    return name if _PLAIN.fullmatch(name) else quoted(name)


def _comment(text: str, indent: int = 0) -> list[str]:
    start = " " * indent + "# "
    return textwrap.wrap(text, 110, initial_indent=start, subsequent_indent=start)


def _idle(settings: Settings) -> Iterator[str]:
    if settings.idle_hours:
        yield from _comment(
            "A run that is silent for this long ends as abandoned. It is 3 times the longest pause seen."
        )
        yield f"idle_timeout: {settings.idle_hours}h"


def _steps(settings: Settings) -> Iterator[str]:
    empty = {
        tool: f"It returned nothing in {count:,} of the {plural(total, 'good run')} that called it."
        for tool, (count, total) in settings.may_be_empty.items()
    }
    repeating = {tool: f"Seen in {plural(count, 'run')}." for tool, count in settings.may_repeat.items()}
    yield "steps:"
    for key, tools, meaning in (
        ("may_be_empty", empty, "Tools for which an empty result is normal, and is not counted as a fault."),
        ("may_repeat", repeating, "Tools that wait or poll. The same result again and again is not a loop for them."),
    ):
        listed = [
            f"    - {_name(tool):<22}# {evidence}" if len(_name(tool)) < 22 else f"    - {_name(tool)}  # {evidence}"
            for tool, evidence in tools.items()
            if len(tool) <= _LONGEST_NAME and tool.isprintable() and tool == tool.strip()
        ]
        yield from _comment(meaning if listed else f"{meaning} None was seen.", 2)
        yield from (f"  {key}:", *listed) if listed else (f"  {key}: []",)


def _patterns(settings: Settings) -> Iterator[str]:
    yield "use:"
    yield from _comment(
        "When a run keeps getting the same result or error, ask the agent to try something else. "
        "If two requests do not help, or at `limit` repeats, pause the run and page a person.",
        2,
    )
    yield from ("  - pattern: loop_detection", f"    with: {{limit: {settings.repeats}}}", "")
    spend = settings.spend
    if spend is None:
        yield from _comment("No good run shows what is normal to spend. To set a limit, fill in the lines below.", 2)
        yield from ("  # - pattern: spend_limit", "  #   with: {cost: 5}")
    elif spend.measure == "steps":
        yield "policies:"
        yield from _comment(f"These runs record no model calls, so the limit is on tool calls. {_basis(spend)}", 2)
        yield from ("  - id: too_many_steps", f"    when: run.steps >= {literal(spend.limit)}")
        yield f"    action: {{type: {'alert' if spend.runs < FEW_RUNS else 'takeover'}}}"
    else:
        at_limit = "alert the owner" if spend.runs < FEW_RUNS else "pause the run and page a person"
        lacks = {"cost": "", "tokens": " Some calls have no known price; add `prices` to limit the cost instead."}
        lacking = lacks.get(spend.measure, " These runs record too few tokens or prices to limit those.")
        yield from _comment(f"At 80% of the limit, ask for cheaper work. At the limit, {at_limit}.", 2)
        yield from _comment(_basis(spend) + lacking, 2)
        yield "  - pattern: spend_limit"
        yield f"    with: {{{spend.measure}: {literal(spend.limit)}{', escalate: alert' * (spend.runs < FEW_RUNS)}}}"


def _basis(spend: SpendLimit) -> str:
    most = f"The most in {plural(spend.runs, 'good run')} was {amount(spend.measure, spend.highest)}"
    few = " With so few runs that is a guess, so the margin is wide." * (spend.runs < FEW_RUNS)
    return f"{most}, and the limit is about {spend.margin} times that.{few}"

"""The words of the report about policies with a holdout."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from keystate.analysis.display.parts import Cell, Remark, Section, Table, Tone, plural, seconds, share
from keystate.holdouts import Estimate, PolicyEffect
from keystate.messages.spend import cost_text

_TONES: Mapping[str, Tone] = {"helps": "good", "harms": "bad", "no_effect": "warn"}
_CAUTION = (
    "A holdout makes a policy a dry run in some runs, picked by a hash. This compares the runs in which it fired with "
    "those in which it would have. It means something only if the holdout was in force when the runs happened."
)


def holdouts(effects: Sequence[PolicyEffect]) -> Section | None:
    if not effects:
        return None
    remarks = [
        Remark(f"{effect.policy}: {effect.conclusion}", _TONES.get(effect.finding, "plain"), _groups(effect))
        for effect in effects
    ]
    rows = [(effect.policy, *row) for effect in effects for row in _rows(effect)]
    headers = ("policy", "measure", "fired", "held out", "difference", "95% interval")
    return Section(
        "What policies change", remarks, [Table(headers, rows, whole=True)] if rows else [], caution=_CAUTION
    )


def _groups(effect: PolicyEffect) -> str:
    rest = f" Not counted: {plural(effect.unfinished, 'unfinished run')}." if effect.unfinished else ""
    return f"It fired in {plural(effect.fired, 'run')}, and was held out in {effect.held_out:,}.{rest}"


def _rows(effect: PolicyEffect) -> Iterator[tuple[Cell, ...]]:
    if effect.success:
        yield _row("success", effect.success, share, lambda change: f"{change * 100:.1f}", " points")
    if effect.cost and (effect.cost.fired or effect.cost.held_out):
        yield _row("mean cost", effect.cost, cost_text, cost_text)
    if effect.duration:
        yield _row("mean duration", effect.duration, seconds, seconds)


def _row(
    name: str, estimate: Estimate, shown: Callable[[float], str], change: Callable[[float], str], unit: str = ""
) -> tuple[Cell, ...]:
    difference, low, high = (
        f"{'-' if value < 0 else '+'}{change(abs(value))}"
        for value in (estimate.fired - estimate.held_out, estimate.low, estimate.high)
    )
    return name, shown(estimate.fired), shown(estimate.held_out), difference + unit, f"{low} to {high}"

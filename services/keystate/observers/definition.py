"""What an observer is, and what it is shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from keystate.messages.times import parse_duration
from keystate.rules.model import Scope, Work, in_sample
from keystate.rules.problems import suggestion

MOST_CALLS = 100


class CannotObserve(Exception):
    """An observer cannot be loaded or run as it is set up. The text says how to fix that."""


class CannotScore(Exception):
    """One piece of work could not be scored. The text says why, so no traceback is logged."""


class Handoff(Work):
    """Each handoff that is offered on this edge, whether or not its gate allows it."""

    def __init__(self, edge: str) -> None:
        super().__init__("handoff", edge)


class Step(Work):
    """Each successful call of this tool, or of any."""

    def __init__(self, name: str = "*") -> None:
        super().__init__("step", name)


class ModelCall(Work):
    """Each answer of this model, or of any."""

    def __init__(self, model: str = "*") -> None:
        super().__init__("model", model)


@dataclass
class Seen:
    """One piece of work. To test an observer, call it with one of these."""

    payload: Any = None
    """A handoff's payload, or a call's output."""
    invariants: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Any] = field(default_factory=dict)
    event: Mapping[str, Any] = field(default_factory=dict)
    """The whole event, with its `run`, its `agent`, a step's `input` or a handoff's `context`."""
    read_calls: Callable[[], Sequence[Mapping[str, Any]]] = field(default=list, repr=False)

    @cached_property
    def calls(self) -> Sequence[Mapping[str, Any]]:
        """The run's last 100 steps and model calls up to this work, oldest first. They are read on first use."""
        return self.read_calls()


@dataclass(frozen=True, slots=True, kw_only=True)
class Observer:
    """What `@observer` makes of a function. Calling it calls the function."""

    scope: str
    state: str
    score: Callable[[Seen], Any]
    on: Work | None = None
    sample: float | None = None
    agent: str | None = None
    concurrency: int = 4
    timeout: int = 60_000
    """In milliseconds."""

    def __call__(self, seen: Seen) -> Any:
        return self.score(seen)

    def __str__(self) -> str:
        return f"{self.scope}/{self.state}"


def observer(
    scope: str,
    *,
    state: str,
    on: Handoff | Step | ModelCall | None = None,
    sample: float | None = None,
    agent: str | None = None,
    concurrency: int = 4,
    timeout: str | float = "60s",
) -> Callable[[Callable[[Seen], Any]], Observer]:
    """Makes an observer of a function, plain or async, from `Seen` to a value or to `(value, confidence)`.

    `on` and `sample` default to those under the state's `observes`, and `agent` to the token's name or the state's
    only producer. `timeout` is a duration such as `"30s"`, or seconds.
    """
    if not (isinstance(scope, str) and isinstance(state, str)):
        raise TypeError('name the scope and the state, as in @observer("content", state="outline_quality")')
    if on is not None and not isinstance(on, Work):
        raise TypeError('`on` must be Handoff("edge"), Step("tool") or ModelCall()')
    if sample is not None and not 0 < sample <= 1:
        raise ValueError("`sample` is a share of runs, above 0 and up to 1")
    if not (isinstance(concurrency, int) and 1 <= concurrency <= 256):
        raise ValueError("`concurrency` is a whole number from 1 to 256")
    if (limit := parse_duration(timeout)) <= 0:
        raise ValueError("`timeout` must be longer than 0")
    return lambda score: Observer(
        scope=scope, state=state, score=score, on=on, sample=sample, agent=agent, concurrency=concurrency, timeout=limit
    )


def fitted(given: Observer, rules: Scope, *, live: bool) -> Observer:
    """With what the scope's `observes` says. Over a history, the scope need not have the state yet, or agree."""
    spec = rules.states.get(given.state)
    if spec is None and (live or given.on is None):
        raise CannotObserve(f"{given}: the scope has no such state. {suggestion(given.state, rules.states)}")
    observes = spec and spec.observes
    if not observes:
        if given.on is None:
            raise CannotObserve(f"{given}: nothing says what to score. Give the state `observes: {{handoff: EDGE}}`")
        if live and given.on.kind == "handoff" and given.on.name not in rules.edges:
            problem = f"the scope has no edge {given.on.name!r}. {suggestion(given.on.name, rules.edges)}"
            raise CannotObserve(f"{given}: {problem}")
        return given
    fit = replace(given, on=given.on or observes.work, sample=given.sample or observes.sample)
    if live and (str(fit.on), fit.sample) != (str(observes.work), observes.sample):
        raise CannotObserve(
            f"{given} scores {fit.on} with the sample {fit.sample:g}, but the state observes {observes.work} with "
            f"{observes.sample:g}. Leave `on` and `sample` out of the observer, and it follows the scope"
        )
    return fit


def takes(fit: Observer, event: Mapping[str, Any]) -> bool:
    name = event.get({"handoff": "edge", "step": "name"}.get(event["type"], "model"))
    return (
        fit.on is not None
        and fit.on.includes(event["type"], name, failed=event.get("error") is not None, output=event.get("output"))
        and in_sample(fit.state, event["run"], fit.sample or 1)
    )


def payload_of(event: Mapping[str, Any]) -> Any:
    return event.get("payload" if event["type"] == "handoff" else "output")

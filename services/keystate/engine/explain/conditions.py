"""Why a policy's condition holds, in sentences for the model or the person who has to act on it."""

import re
from collections.abc import Iterator
from typing import Any

from keystate.engine.explain import calls, prediction
from keystate.engine.explain.states import explain_state
from keystate.engine.facts import RunFacts
from keystate.engine.reads import kind_of
from keystate.engine.run import UNHEALTHY
from keystate.engine.states.aggregator import if_fresh
from keystate.engine.turn import Turn
from keystate.engine.values import is_number, shown
from keystate.rules.expressions.clauses import Clause, true_clauses
from keystate.rules.model import Expression

_SHARE_OF = re.compile(r"(0\.\d+) \* ([\d.]+)")
_RELATIONS = {"<": "below", "<=": "at or below", ">": "above", ">=": "at or above"}
_RUN_MEASURES = {
    "score": "The run's score is {}",
    "risk": "The run's risk is {}",
    "failure_risk": "The run's risk of failure is {}",
    "mode": "The run's mode is {}",
    "cost": "The run's cost is {}",
    "steps": "The run's count of steps is {}",
    "errors": "The run's count of failed steps is {}",
    "repeats": "The run's count of repeated steps is {}",
    "empties": "The run's count of empty results is {}",
    "overdue": "The run's count of overdue commitments is {}",
    "partial": "The run's count of partly kept commitments is {}",
    "open_challenges": "The run's count of open challenges is {}",
    "denials": "The run's count of refusals at gates is {}",
    "unsettled": "The run's count of unsettled effects is {}",
    "model_calls": "The run's count of model calls is {}",
    "model_errors": "The run's count of failed model calls is {}",
    "unpriced": "The run's count of model calls without a price is {}",
    "tokens": "The run's count of tokens is {}",
    "input_tokens": "The run's count of input tokens is {}",
    "output_tokens": "The run's count of output tokens is {}",
}


def explain_condition(turn: Turn, when: Expression) -> list[str]:
    facts = RunFacts(turn)
    if when.evaluate(facts) is not True:
        facts = RunFacts(if_fresh(turn))  # It is still wanted because its states went stale.
    troubled = [state for state in when.states if turn.run.states[state].status in UNHEALTHY]
    clauses = list(true_clauses(turn.plan.scope, when, facts))
    named = {state for clause in clauses for state in clause.whole.states}
    sentences = [_of_state(turn, state) for state in troubled if state in named or not clauses]
    for clause in clauses:
        sentences += _explain(turn, facts, clause, troubled)
    if not sentences:
        met = clauses or when.evaluate(facts) is True
        sentences.append(_as_written(turn, facts, when) if met else f"The condition {when.text} is no longer met.")
    return list(dict.fromkeys(sentences))


def values_read(turn: Turn, facts: RunFacts, expression: Expression) -> str:
    """What an expression reads, as it stands: `run.score is 0.25, outline.failed is false`."""
    said = []
    for name, member in expression.reads:
        value = facts.read(name, member)
        if member in ("slack", "score") and isinstance(value, float):
            value = round(value, 3)
        if kind_of(turn.plan.scope, name) == "breakers":
            member += ".open"
        said.append(f"{name}.{member} is {shown(value)}" if member else f"{name} is {shown(value)}")
    return ", ".join(said)


def _explain(turn: Turn, facts: RunFacts, clause: Clause, troubled: list[str]) -> Iterator[str]:
    scope, reads = turn.plan.scope, clause.whole.reads
    own = [(name, member) for name, member in reads if name not in scope.states and name not in scope.stages]
    told = [sentence for read in own if (sentence := calls.explain(turn.run, *read))]
    if ("run", "failure_risk") in own or ("run", "likely_to_fail") in own:
        told += filter(None, [prediction.explain(turn.run.prediction, scope.predictor)])
    yield from told
    if told and (clause.comparison is None or all(read in calls.SAYS_IT_ALL for read in reads)):
        return
    if all(
        name in scope.states and member not in ("value", "forecast", "score", "confidence") for name, member in reads
    ):
        return  # It tests statuses, which the states' own sentences give.
    if len(reads) == 1 and reads[0][0] in troubled and reads[0][1] == "value" and not clause.comparison:
        return
    sentence = _of_comparison(turn, facts, *clause.comparison) if clause.comparison else None
    sentence = sentence or _as_written(turn, facts, clause.whole)
    causes = _causes_of_scores(turn, reads)
    if causes:
        statuses = (f"{state} {_status(turn.run.states[state].status)}" for state in causes)
        sentence = f"{sentence[:-1]}, because {' and '.join(statuses)}."
    yield sentence
    yield from (_of_state(turn, cause) for cause in causes)


def _of_comparison(turn: Turn, facts: RunFacts, measured: Expression, sign: str, limit: Expression) -> str | None:
    value, bound = measured.evaluate(facts), limit.evaluate(facts)
    if measured.reads and all(member == "slack" for _, member in measured.reads) and is_number(value):
        whose = [name for name, _ in measured.reads if facts.read(name, "slack") == value]
        if whose and is_number(bound):
            subject = "The run" if whose[0] == "run" else f"Stage {whose[0]}"
            if not value:
                return f"{subject} has no time left."
            share = f"{subject} has {_precisely(value * 100, bound * 100)}% of its time left"
            return f"{share}{_against(sign, f'{bound * 100:.10g}%', equal=value == bound)}."
    if len(measured.reads) != 1 or measured.text != ".".join(measured.reads[0]):
        if not measured.reads or sign not in _RELATIONS:
            return None
        name, member = "", ""
    else:
        name, member = measured.reads[0]
    phrase = _RUN_MEASURES.get(member) if name == "run" else None
    text = _precisely(value, bound) if is_number(value) and is_number(bound) else shown(value)
    opening = phrase.format(text.strip('"')) if phrase else f"{measured.text} is {text}"
    limit_text = f"{limit.text} ({shown(bound)})" if limit.reads else shown(bound)
    if part := _SHARE_OF.fullmatch(limit.text):
        limit_text = f"{float(part[1]) * 100:.10g}% of {part[2]}"
        if value == bound and sign in _RELATIONS:
            return f"{opening}, which is {limit_text}."
    return f"{opening}{_against(sign, limit_text, equal=value == bound)}."


def _against(sign: str, limit: str, *, equal: bool) -> str:
    if sign not in _RELATIONS:
        return ""
    return ", which is the limit" if equal else f", {_RELATIONS[sign].removeprefix('at or ')} {limit}"


def _precisely(value: Any, bound: Any) -> str:
    """As few digits as tell a value from its limit."""
    if value == int(value):
        return str(int(value))
    digits = next((n for n in range(3, 15) if float(f"{value:.{n}g}") != bound or value == bound), 15)
    return f"{float(f'{value:.{max(digits, len(str(int(value))))}g}'):.15g}"


def _causes_of_scores(turn: Turn, reads: tuple[tuple[str, str], ...]) -> list[str]:
    run, scope = turn.run, turn.plan.scope
    beneath: set[str] = set()
    for name, member in reads:
        if member in ("score", "risk") and name not in scope.states:
            beneath.update(scope.stages[name].scored if name in scope.stages else scope.states)
    unhealthy = [state for state, data in run.states.items() if state in beneath and data.status in UNHEALTHY]
    return [state for state in unhealthy if state in run.causes] or unhealthy


def _status(status: str) -> str:
    return status if status == "failed" else f"is {status}"


def _of_state(turn: Turn, state: str) -> str:
    return f"{explain_state(turn, turn.plan.scope.states[state])}."


def _as_written(turn: Turn, facts: RunFacts, expression: Expression) -> str:
    values = values_read(turn, facts, expression)
    if len(expression.reads) == 1 and expression.text.removeprefix("not ") == ".".join(expression.reads[0]):
        return f"{values}."
    return f"The condition {expression.text} is met{f': {values}' if values else ''}."

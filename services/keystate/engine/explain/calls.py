"""Sentences about a run's latest calls and its loop."""

from keystate.engine.run import Run
from keystate.engine.values import shortened, shown

SAYS_IT_ALL = frozenset(
    [("run", "stuck"), ("run", "stuck_calls"), ("run", "stuck_reason"), ("run", "empties_by_tool")]
    + [("step", member) for member in ("error", "failed", "empty", "repeated", "name", "agent")]
)
"""The reads whose sentence leaves nothing to say about a comparison that they are in."""
_FAILURES = {
    "tool_error": "failed",
    "timeout": "timed out",
    "refusal": "was refused",
    "policy_block": "was blocked by a policy",
    "schema_violation": "broke its schema",
}


def explain(run: Run, name: str, member: str) -> str | None:
    """What a read of `step`, `model` or `run` points at, if that is a call."""
    if name == "step" and run.step:
        return _of_step(run, member)
    if name == "model" and run.model and member in ("failed", "truncated") and run.model[member]:
        model = run.model["name"] or "the model"
        if member == "failed":
            return f"The call of {model} failed: {_sentence(run.model['message'])}"
        return f"The answer of {model} was cut off at its token limit."
    if name == "breakers":
        return f"The breaker {member} is {'open' if member in run.open_breakers else 'closed'}."
    if name != "run":
        return None
    if member in ("stuck", "stuck_calls", "stuck_reason"):
        return stuck_reason(run)
    if member == "empties_by_tool" and run.empties_by_tool:
        counts = sorted(run.empties_by_tool.items(), key=lambda item: -item[1])[:3]
        return f"Calls keep returning nothing: {', '.join(f'{count} of {tool}' for tool, count in counts)}."
    if member == "denied" and run.denied and run.refusal:
        return f"The handoff {run.refusal.edge} was refused: {_sentence('; '.join(run.refusal.reasons))}"
    return None


def stuck_reason(run: Run) -> str | None:
    loop = run.loop
    if loop is None or not loop.stuck:
        return None
    names, step = loop.names, run.step or {}
    latest = step.get("name") == names[0]
    if loop.kind == "error":
        error = step["error"] if latest else None
        message = f": {_sentence(shortened(error['message'], 300))}" if error and error["message"] else "."
        return f"{names[0]} failed {loop.calls + loop.misses + 1} times in a row with the same error{message}"
    if loop.kind == "result":
        return f"{names[0]} gave the same result {loop.calls + 1} times{_given(step) if latest else ''}."
    listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    if loop.kind == "transfer":
        return f"{listed} passed the same work on {loop.calls} more times, with nothing new."
    return f"The last {loop.calls} calls brought nothing new: they repeat earlier calls of {listed}."


def _of_step(run: Run, member: str) -> str | None:
    step = run.step or {}
    name, error = step["name"], step["error"]
    if member in ("failed", "error") and error:
        message = f": {_sentence(error['message'])}" if error["message"] else "."
        return f"{name} {_FAILURES[error['kind']]}{_given(step)}{message}"
    if member == "empty" and step["empty"]:
        return f"{name} returned nothing{_given(step)}."
    if member == "repeated" and step["repeated"]:
        return f"{name} was called again{_given(step, 'with')}."
    if member == "output" and "output" in step:
        return f"{name} returned {shown(step['output'])}{_given(step)}."
    if member in ("name", "duration", "cost"):
        return None if member == "name" else f"The latest step was {name}{_given(step)}."
    return None


def _given(step: dict[str, str | None], word: str = "for") -> str:
    return "" if step.get("input") in (None, "{}", "null") else f" {word} {step['input']}"


def _sentence(text: str) -> str:
    text = text.rstrip()
    return text if text.endswith((".", "!", "?", "…")) else f"{text}."

"""Records for the executor's tests."""

from keystate.messages.records import ActionRecord, Attempt, ResolvedRecord

TIME = "2026-03-01T10:04:00.000Z"
TRIED = Attempt(
    id="r0",
    time=TIME,
    policy="improve_outline",
    type="retry",
    attempt=1,
    target="outline_agent",
    command="OPTIMIZE",
    parameters={},
    ack="failed",
    note="the model timed out",
)


def action(name, run="a-17", **fields):
    given = {
        "time": TIME,
        "scope": "content",
        "seq": 5,
        "policy": "call_editor",
        "type": "takeover",
        "tier": 3,
        "attempt": 1,
        "target": None,
        "command": None,
        "parameters": {},
        "reason": "outline_quality is 0.4, needs value >= 0.7",
        "rules": "abc123",
        "owner": "newsroom",
        "causes": ("outline_quality",),
    }
    return ActionRecord(id=name, run=run, **given | fields)


def retry(name, run="a-17", **fields):
    return action(name, run, **{"policy": "improve", "type": "retry", "tier": 1, "target": "writer"} | fields)


def resolved(*ids, run="a-17", reason="recovered"):
    return ResolvedRecord(time=TIME, scope="content", run=run, policy="call_editor", reason=reason, actions=list(ids))

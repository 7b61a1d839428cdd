"""When two runs need a person for the same cause. A grouped page and an incident both go by this."""

from hashlib import sha256

import msgspec

from keystate.messages.records import ActionRecord


def group_of(action: ActionRecord) -> str | None:
    """What the actions with one cause have in common, or None for one that needs a page of its own."""
    builtin = action.command if action.policy is None else None
    # Each approval is a decision with its own link and expiry. Alerts about a whole scope are few, and each differs.
    if builtin == "approval_needed" or (action.run is None and builtin != "blind"):
        return None
    subject = [action.parameters.get("policy"), action.parameters.get("name")] if builtin else failing_tool(action)
    edge = action.refusal and action.refusal.edge
    name = action.policy or action.command or action.type
    cause = [action.scope, action.owner, action.type, name, subject, edge, sorted(action.causes), action.final]
    return sha256(msgspec.json.encode(cause)).hexdigest()[:16]


def failing_tool(action: ActionRecord) -> str | None:
    """The tool whose failure a takeover gives as its reason, where no state is the cause."""
    if action.type != "takeover" or action.causes or action.snapshot is None:
        return None
    step = next((call for call in reversed(action.snapshot.calls) if call.type == "step"), None)
    return step.name if step and step.error and step.name and step.name in action.reason else None


def opens_incident(action: ActionRecord) -> bool:
    return action.pauses or (action.policy is None and action.command == "quarantined" and not action.final)

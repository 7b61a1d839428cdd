"""What an API keeps from engines of the first release, which are upgraded after it.

Such an engine rejects a whole message of the log if it cannot read one entry. Traces give model calls without anyone
asking for them, so the steps beside those would be lost.
"""

from keystate.messages.events import ControlEvent, Event

_TYPES = ("state", "start", "end", "stage", "ack", "step", "commitment", "handoff", "effect", "approval", "verdict")
_COMMANDS = ("claim", "pause", "resume", "abort")


def objection(event: Event) -> str | None:
    kind = event.__struct_config__.tag
    if isinstance(event, ControlEvent):
        unknown = None if event.command in _COMMANDS else f"the command {event.command!r}"
    else:
        unknown = None if kind in _TYPES else f"events of type {kind!r}"
    return unknown and f"the cluster's engines do not know {unknown} yet. Upgrade them"

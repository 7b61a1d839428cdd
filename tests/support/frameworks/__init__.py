"""The real agent frameworks, each around a scripted model.

Each module has an `Agent(script, tools, **options of Keystate)`. Its `ask(how)` runs the agent in one of the `WAYS`,
and `ask_async()` is for many runs at once. `needs_approval` names a tool for the framework's own human review.
"""

from itertools import count
from typing import NamedTuple

WAYS = ("sync", "async", "stream")
_ids = count()


class Call(NamedTuple):
    name: str
    arguments: dict
    id: str


def call(name, **arguments):
    return Call(name, arguments, f"call_{next(_ids)}")


class Script:
    """A model's replies: text, a call, a list of calls, an exception, or a function of the request that gives one."""

    def __init__(self, *replies, name="usual"):
        self.name = name
        self.replies = list(replies)
        self.requests = []

    def reply(self, request):
        self.requests.append(str(request))
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if callable(reply):
            reply = reply(self.requests[-1])
        if isinstance(reply, Exception):
            raise reply
        return [reply] if isinstance(reply, Call) else reply

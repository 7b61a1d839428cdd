"""What the SDK raises."""

from collections.abc import Sequence
from typing import Any

from keystate.messages.events import ErrorKind
from keystate.sdk.durations import Duration


class KeystateError(Exception):
    """The base of all that the SDK raises."""

    _from_adapter = False


class Aborted(KeystateError):
    """A policy or an operator aborted the run. Clean up and stop."""


class AlreadyEnded(KeystateError):
    """The run has succeeded, so it cannot be started again, and nothing that is done in it would be supervised."""


class Refused(KeystateError):
    """A gate did not allow it. Do not act."""

    def __init__(
        self, message: str, reasons: Sequence[str] = (), owner: str | None = None, runbook: str | None = None
    ) -> None:
        super().__init__(message)
        self.reasons = tuple(reasons) or (message,)
        self.owner = owner
        self.runbook = runbook
        self.held_by: str | None = None
        """The run that holds the effect's `once_per` key, if that is why."""


class Unreachable(Refused):
    """keystate gave no answer, or would not take the request. A gate that cannot be asked refuses."""


class ApprovalPending(Refused):
    """The effect still waits for a person. Its plan stands, so any process can ask again later."""


class Unsettled(Refused):
    """The effect was sent before, and nobody knows yet what became of it."""


class AlreadyConfirmed(Refused):
    """This very effect, with this very intent, is done. `receipt` is what proved it."""

    def __init__(self, message: str, receipt: Any = None) -> None:
        super().__init__(message)
        self.receipt = receipt


class StepFailed(KeystateError):
    """Raise this in a tool, or pass it as a step's `error`, to say whether and when a retry can help."""

    def __init__(
        self,
        message: str,
        *,
        kind: ErrorKind = "tool_error",
        retryable: bool | None = None,
        retry_after: Duration | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retryable = retryable
        self.retry_after = retry_after


class BadResult(KeystateError):
    """A tool returned, but its `result` is empty or malformed."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result

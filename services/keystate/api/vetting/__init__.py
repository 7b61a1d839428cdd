"""The checks on gate events that need code or other runs, which the engine cannot have.

They run before an event is logged, and their verdicts are logged with it. So replay needs none of them.
"""

from keystate.api.ports import GateCheck
from keystate.api.vetting.opa import Opa
from keystate.api.vetting.plugins import Plugins
from keystate.api.vetting.review_limit import ReviewLimit
from keystate.api.vetting.validators import Validators
from keystate.history.view import View

__all__ = ["gate_checks"]


def gate_checks(view: View, opa_url: str | None = None, opa_token: str | None = None) -> list[GateCheck]:
    """A `ValueError` names a setting that cannot be used."""
    return [Validators(view, Plugins(), Opa(opa_url, opa_token)).check, ReviewLimit(view).check]

"""Puts the checks together."""

from keystate.api.ports import GateCheck
from keystate.api.validation.opa import Opa
from keystate.api.validation.plugins import Plugins
from keystate.api.validation.review_limit import ReviewLimit
from keystate.api.validation.validators import Validators
from keystate.history.view import View


def gate_checks(view: View, opa_url: str | None = None, opa_token: str | None = None) -> list[GateCheck]:
    """A `ValueError` names a setting that cannot be used."""
    return [Validators(view, Plugins(), Opa(opa_url, opa_token)).check, ReviewLimit(view).check]

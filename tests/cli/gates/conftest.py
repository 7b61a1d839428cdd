import pytest
from typer.testing import CliRunner

from keystate.cli.errors import CannotRun
from keystate.cli.main import app
from tests.support.embedded import Server

RULES = """
version: 1
scope: refunds
states:
  order_found: {criteria: {healthy: value == true}}
edges:
  to_payer: {from: checker, to: payer}
effects:
  once:
    once_per: intent.amount
    approval: {when: intent.amount > 1000}
    receipt: {checks: [receipt.amount == intent.amount]}
  refund: {approval: {when: intent.amount > 100, approvers: [ann, bob]}}
  blind: {approval: {blind: true, second_review: 1}}
  limited: {approval: {max_per_hour: 3}}
  brief: {approval: {expires: 300ms}}
"""


class Desk:
    """An agent's and an operator's hands on one run of a real server."""

    def __init__(self, server, run):
        self.server, self.run = server, run

    def send(self, **event):
        records = self.server.send({"scope": "refunds", "run": self.run, "agent": "payer"} | event)
        return next((record for record in records if record["kind"] == "gate"), None)

    def claim(self, status, name="refund", amount=500, effect="p1", **fields):
        return self.send(type="effect", effect=effect, name=name, status=status, intent={"amount": amount}, **fields)

    def status(self, effect="p1"):
        return self.server.standing("refunds", self.run)["effects"][effect]["status"]

    def command(self, *arguments, typed=None):
        """Gives the exit code and the output."""
        environment = {"KEYSTATE_URL": self.server.url, "KEYSTATE_TOKEN": None}
        result = CliRunner().invoke(app, [*map(str, arguments)], input=typed, env=environment)
        if isinstance(result.exception, CannotRun):
            return 2, str(result.exception)
        assert isinstance(result.exception, SystemExit | None), result.exception
        return result.exit_code, result.output

    def on_effect(self, *arguments, typed=None):
        return self.command(*arguments, "refunds", self.run, "p1", typed=typed)


@pytest.fixture(scope="package")
def refunds(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("refunds"), RULES) as server:
        yield server


@pytest.fixture
def desk(refunds, request):
    return Desk(refunds, f"it's/{request.node.name}")

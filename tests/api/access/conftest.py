import itertools

import pytest

from keystate.registry.tokens.model import Role
from tests.api.access.office import OTHER, RULES
from tests.support.embedded import Server
from tests.support.tokens import grant

_numbers = itertools.count()


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A server with a token for each role, named after it and for the scope `office`. Tests keep to their own runs."""
    server = Server(tmp_path_factory.mktemp("guarded"), RULES, "--gap", "10m", "--log-level", "debug")
    server.rules.with_name("other.yaml").write_text(OTHER)
    server.tokens = {role.value: grant(server.data, role.value, role, scopes=["office"]) for role in Role}
    server.tokens |= {
        "root": grant(server.data, "root", "admin"),
        "crew": grant(server.data, "crew", "agent", speaks_for=["writer"]),
        "relay": grant(server.data, "relay", "agent", speaks_for=["*"]),
    }
    server.http.headers["Authorization"] = f"Bearer {server.tokens['root']}"
    with server:
        yield server


@pytest.fixture(scope="session")
def unguarded(tmp_path_factory):
    flags = "--public-url", "https://keystate.example.com", "--allowed-hosts", "inner.example.com"
    with Server(tmp_path_factory.mktemp("unguarded"), RULES, *flags, "--request-timeout", "2s") as server:
        yield server


@pytest.fixture
def run():
    return f"run-{next(_numbers)}"

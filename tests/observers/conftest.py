from uuid import uuid4

import pytest

from tests.observers.desk import RULES
from tests.support.embedded import Server


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """Tests that use it keep to runs of their own."""
    with Server(tmp_path_factory.mktemp("desk"), RULES, "--gap", "10m") as server:
        yield server


@pytest.fixture
def run():
    return f"a/{uuid4().hex[:8]}"

import itertools

import pytest

from tests.runtime.embedded.shop import RULES, Shop
from tests.support.embedded import Server

_numbers = itertools.count()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """Tests that use it keep to runs of their own."""
    flags = "--max-request-bytes", "1MiB", "--gap", "10m"
    with Server(tmp_path_factory.mktemp("server"), RULES, *flags) as server:
        yield server


@pytest.fixture
def run():
    return f"run-{next(_numbers)}-of-test"


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "data")
    yield shop
    shop.close()

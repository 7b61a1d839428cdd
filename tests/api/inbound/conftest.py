import grpc
import pytest

from tests.api.inbound.senders import RULES
from tests.support.embedded import Server
from tests.support.servers import free_port


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared, so each test has runs of its own."""
    port = free_port()
    with Server(tmp_path_factory.mktemp("inbound"), RULES, "--grpc-port", port, "--gap", "10m") as server:
        server.grpc = f"127.0.0.1:{port}"
        yield server
        server.stop()
        assert "traceback" not in server.log().lower()


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel

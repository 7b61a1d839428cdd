import os
import sys
import uuid
from typing import NamedTuple

import pytest

from keystate.cli.main import main
from keystate.registry.etcd import Etcd, EtcdSettings
from tests.support.servers import etcd_server


@pytest.fixture(scope="session")
def etcd_member(tmp_path_factory):
    with etcd_server(tmp_path_factory.mktemp("etcd")) as server:
        yield server


@pytest.fixture(autouse=True)
def prefix(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("KEYSTATE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return f"/{uuid.uuid4().hex}"


@pytest.fixture
async def etcd(etcd_member, prefix):
    async with Etcd(EtcdSettings(etcd=etcd_member.endpoint, etcd_prefix=prefix), timeout=30) as client:
        yield client


class Etcdctl:
    """The real client, under this test's prefix."""

    def __init__(self, server, prefix):
        self.server, self.prefix = server, prefix

    def put(self, key, value):
        self.server.ctl("put", f"{self.prefix}/{key}", stdin=value)

    def get(self, key):
        return self.server.ctl("get", "--print-value-only", f"{self.prefix}/{key}").removesuffix("\n")

    def delete(self, key):
        self.server.ctl("del", f"{self.prefix}/{key}")


@pytest.fixture
def etcdctl(etcd_member, prefix):
    return Etcdctl(etcd_member, prefix)


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def rules(etcd_member, prefix, monkeypatch, capsys, tmp_path):
    """Runs `keystate rules …` in tmp_path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KEYSTATE_ETCD", etcd_member.endpoint)
    monkeypatch.setenv("KEYSTATE_ETCD_PREFIX", prefix)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["keystate", "rules", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run

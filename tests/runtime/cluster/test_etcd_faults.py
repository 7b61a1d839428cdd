"""An engine that is cut off from etcd, and an etcd that loses its data. Rules never go back, and the API stays shut."""

import shutil
import socket
import socketserver
import threading
from contextlib import suppress

import httpx
import pytest

from keystate.rules import compile_scope
from keystate.runtime.cluster.live_rules import EtcdRules
from keystate.runtime.cluster.services.engine.rule_changes import rule_changes
from tests.runtime.cluster.faults import await_shared
from tests.support.cluster import Cluster, eventually
from tests.support.receiver import Receiver
from tests.support.servers import answers, etcd_server

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(400)]


def limit(amount):
    return f"version: 1\nscope: shop\nedges: {{pay: {{checks: [payload.amount <= {amount}]}}}}\n"


def pay(run, amount=500):
    return {"scope": "shop", "run": run, "type": "handoff", "edge": "pay", "payload": {"amount": amount}}


def allowed(cluster, run, amount=500):
    return next(record["allowed"] for record in cluster.send(pay(run, amount)) if record["kind"] == "gate")


OLD, NEW = compile_scope(limit(1000)), compile_scope(limit(100))


@pytest.mark.parametrize(
    ("theirs", "written", "ours", "outcome"),
    [
        (OLD, 1, NEW, "lost"),  # Restored from a backup.
        (OLD, 9, NEW, "taken"),  # Rolled back.
        (OLD, None, NEW, "taken"),  # Nobody may write its status.
        (OLD, 1, None, "lost"),  # Deleted after the backup.
        ("deleted", 1, NEW, "lost"),  # Created again after the backup.
        ("deleted", 9, NEW, "taken"),
        ("absent", None, NEW, "lost"),
        ("refused", None, NEW, "kept"),
        (NEW, 1, NEW, "kept"),
    ],
)
def test_only_newer_rules_and_deliberate_deletions_are_taken(theirs, written, ours, outcome):
    etcd = EtcdRules(
        scopes={} if isinstance(theirs, str) else {"shop": theirs},
        refused=["shop"] * (theirs == "refused"),
        deleted=["shop"] * (theirs == "deleted"),
        edited_at={"shop": written} if written else {},
    )
    changes = rule_changes(etcd, {"shop": ours} if ours else {}, {"shop": 5})
    assert (bool(changes.entries), bool(changes.lost)) == (outcome == "taken", outcome == "lost")
    assert changes.edited_at == {}


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a port of this machine, until it is cut."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.is_cut, self.sockets = port, False, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, _address):
        if not self.is_cut:
            with socket.create_connection(("127.0.0.1", self.target)) as onward:
                self.sockets += [request, onward]
                threading.Thread(target=self._copy, args=(onward, request), daemon=True).start()
                self._copy(request, onward)

    def cut(self):
        self.is_cut = True
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.mark.cluster
def test_an_engine_that_is_cut_off_lets_no_gate_pass_under_old_rules(tmp_path):
    with Cluster(tmp_path, limit(1000), partitions=1) as cluster, Relay(cluster.etcd.port) as relay:
        cut_off = cluster.service("engine", "--etcd", f"127.0.0.1:{relay.server_address[1]}")
        cut_off.launch()
        cluster.start("api")
        assert allowed(cluster, "before")
        relay.cut()
        cluster.push(limit(100))
        eventually(lambda: cluster.http.post("/v1/events?wait=true", json=pay("probe", 1)).status_code == 503)

        cut_off.freeze()
        other = cluster.start("engine")
        await_shared(cluster, other)
        assert not allowed(cluster, "elsewhere")
        other.stop()
        cut_off.thaw()
        eventually(lambda: "cannot reach etcd" in httpx.get(f"{cut_off.url}/readyz", trust_env=False).text)
        assert not allowed(cluster, "back")
        assert allowed(cluster, "small", 50)

        relay.is_cut = False
        eventually(lambda: answers(cut_off.port, "/readyz"))
        assert cluster.keystate("rules", "rollback", "shop").returncode == 0
        eventually(lambda: cluster.get("/v1/scopes/shop")["revision"] == OLD.revision)
        assert allowed(cluster, "rolled back")
        assert not [record for record in cluster.topic("actions") if record.get("command") == "rules_lost"]


@pytest.mark.cluster
def test_an_etcd_that_comes_back_empty_or_older_changes_nothing_and_pages(tmp_path):
    with (
        etcd_server(tmp_path / "etcd") as etcd,
        Receiver() as hook,
        Cluster(tmp_path, limit(1000), etcd=etcd, webhook=hook.url, partitions=1) as cluster,
    ):
        secret = cluster.keystate("token", "create", "ann", "--role", "admin", "--etcd", etcd.endpoint).stdout.strip()
        service = cluster.start("all")
        cluster.http.headers["authorization"] = f"Bearer {secret}"
        assert allowed(cluster, "first")

        def told():
            return [request.json["kind"] for request in hook.taken if request.json.get("command") == "rules_lost"]

        def replace_data(backup=None):
            etcd.kill()
            shutil.rmtree(etcd.data)
            if backup:
                shutil.copytree(backup, etcd.data)
            etcd.start()

        etcd.kill()
        backup = shutil.copytree(etcd.data, tmp_path / "backup")
        etcd.start()
        cluster.push(limit(100))
        eventually(lambda: cluster.get("/v1/scopes/shop")["revision"] == NEW.revision)

        replace_data()
        eventually(lambda: told() == ["action"] and "lost the tokens" in service.output())
        assert (allowed(cluster, "empty"), allowed(cluster, "empty", 50)) == (False, True)
        (tmp_path / "shop.yaml").write_text(limit(100))
        pushed = cluster.keystate("rules", "push", "--force", tmp_path / "shop.yaml", XDG_STATE_HOME=str(tmp_path))
        assert pushed.returncode == 0, pushed.stderr
        eventually(lambda: told() == ["action", "cleared"])

        service.stop()
        service.start()
        assert httpx.get(f"{cluster.url}/v1/scopes/shop", trust_env=False).status_code == 401

        replace_data(backup)
        eventually(lambda: len(told()) == 3 and cluster.http.get("/v1/scopes/shop").status_code == 200)
        assert not allowed(cluster, "restored")

        etcd.ctl("del", cluster.rules_key("shop"))
        eventually(lambda: told() == ["action", "cleared"] * 2)
        eventually(lambda: "no scope" in cluster.http.post("/v1/events?wait=true", json=pay("deleted")).text)

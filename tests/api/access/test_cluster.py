"""The cluster's API with its tokens in a real etcd, which comes and goes."""

import json
from pathlib import Path

import httpx
import pytest

from tests.api.access.office import RULES, ask, report
from tests.support.cluster import Cluster, eventually
from tests.support.servers import answers, etcd_server

pytestmark = pytest.mark.cluster

SAMPLE = Path(__file__).with_name("samples") / "etcd-v1.json"
SAMPLE_SECRET = f"kst_00000001_{'0' * 40}"


def test_the_api_follows_the_tokens_in_etcd_and_never_falls_open(tmp_path):
    def status(secret):
        return ask(cluster, secret, "GET", "/v1/me").status_code

    def token(*arguments):
        done = cluster.keystate("token", *arguments, "--etcd", etcd.endpoint)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    with etcd_server(tmp_path / "etcd") as etcd, Cluster(tmp_path, RULES, etcd=etcd) as cluster:
        secret, tokens = token("create", "ada", "--role", "admin"), f"/{cluster.prefix}/tokens/"
        etcd.stop()
        service = cluster.service("all")
        service.launch()
        eventually(lambda: answers(service.port, "/healthz"))
        eventually(lambda: "etcd" in httpx.get(f"{service.url}/readyz", trust_env=False).text)
        assert [status(None), status(secret), cluster.http.get("/metrics").status_code] == [503] * 3
        etcd.start()
        service.wait_until_ready()
        assert [status(None), status(secret)] == [401, 200]

        etcd.stop()
        assert [status(None), status(secret)] == [401, 200]
        etcd.start()
        etcd.ctl("put", tokens + "newer", stdin='{"format": 2}')
        etcd.ctl("put", tokens + json.loads(SAMPLE.read_text())["token"]["sha256"], stdin=SAMPLE.read_text())
        eventually(lambda: status(SAMPLE_SECRET) == 200)
        events = [report("a"), report("a", agent="ada")]
        receipt = ask(cluster, SAMPLE_SECRET, "POST", "/v1/events?wait=true", json=events).json()
        assert (receipt["accepted"], "may not speak for 'ada'" in receipt["rejected"][0]["reason"]) == (1, True)
        cluster.report(report("b", f"my token is {secret}"))
        told = eventually(lambda: ask(cluster, secret, "GET", "/v1/scopes/office/runs/b").json().get("states"))
        assert told["quality"]["value"] == f"my token is {secret[:13]}{'*' * 40}"

        token("revoke", "ada")
        eventually(lambda: status(secret) != 200)
        etcd.ctl("del", "--prefix", tokens)
        eventually(lambda: status(SAMPLE_SECRET) != 200)
        assert status(None) == 401
        assert secret[13:] not in service.output()

"""What `make cluster-up` gives a new user: the demo runs on it, and every dashboard has something to show."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from urllib.parse import urlencode
from urllib.request import urlopen

import httpx
import psutil
import pytest

from scripts import cluster
from tests.support import ROOT
from tests.support.grafana import dashboards, filled, targets
from tests.support.servers import free_port, require

TOOLS = """
version: 1
scope: tools
owner: platform
breakers: {search: {step: search, opens: {min_calls: 2}}}
policies: [{id: again, when: step.failed, action: {type: retry}, attempts: 2, wait: 3s, then: nothing}]
"""
FAILED_CALL = {"type": "step", "name": "search", "agent": "reader", "error": "down", "duration": 1, "cost": 0.1}

pytestmark = pytest.mark.cluster


def run(*arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KEYSTATE_")} | variables
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def series_of(port, query):
    form = urlencode({"db": "keystate", "q": query}).encode()
    with urlopen(f"http://127.0.0.1:{port}/query", form, timeout=60) as response:
        answer = json.load(response)
    assert "error" not in answer | answer.get("results", [{}])[0], (query, answer)
    return answer["results"][0].get("series", [])


def faults(port, target, **chosen):
    """No rows, a column that is always null, or a tag in the legend that the query does not give."""
    found = series_of(port, filled(target["query"], **chosen))
    if not found:
        return ["no rows"]
    rows = [row for series in found for row in series["values"]]
    empty = [name for index, name in enumerate(found[0]["columns"]) if all(row[index] is None for row in rows)]
    return empty + [tag for tag in re.findall(r"\$tag_(\w+)", target.get("alias", "")) if tag not in found[0]["tags"]]


def empty_panels(port, spender):
    retried = series_of(port, 'SELECT "run" FROM "action" WHERE "type" = \'retry\' LIMIT 1')
    one_run = {"scope": "newsroom", "run": retried[0]["values"][0][1] if retried else ""}
    runs = {"panel Model calls of the run A": one_run | {"run": spender}}
    return {
        f"{dashboard['title']}, {name}": found
        for dashboard in dashboards()
        for name, target in targets(dashboard)
        if (found := faults(port, target, **(runs.get(name, one_run) if dashboard["title"] == "Run" else {})))
    }


@pytest.mark.timeout(480)
def test_the_demo_runs_on_it_and_every_query_of_the_dashboards_has_rows(tmp_path):
    for program in ("java", "kafka", "etcd", "etcdctl", "influxd"):
        require(program)
    up = ("scripts.cluster", "up", "--free-ports", "--folder", tmp_path)
    try:
        told = run(*up)
        started = cluster.Started(tmp_path)
        processes, ports = started.running(), started.ports
        assert run(*up) in told
        assert cluster.Started(tmp_path).running() == processes
        api = f"http://127.0.0.1:{ports['api']}"
        (tmp_path / "newsroom.yaml").write_text(run("keystate", "demo", "--print-rules"))
        etcd = f"127.0.0.1:{ports['etcd']}"
        (tmp_path / "tools.yaml").write_text(TOOLS)
        files = (tmp_path / "newsroom.yaml", tmp_path / "tools.yaml")
        run("keystate", "rules", "push", *files, KEYSTATE_ETCD=etcd, XDG_STATE_HOME=str(tmp_path))
        shown = run("keystate", "demo", "--url", api, "--exit", KEYSTATE_PUBLIC_URL="https://console.example/")
        assert ("Console: https://console.example/\n" in shown, api in shown) == (True, False)
        # The demo sends nothing that is critical, refused, rejected or a model call, and some panels show only that.
        mistakes = [
            {"state": "facts_verified", "value": 0, "agent": "fact_checker"},
            {"type": "handoff", "edge": "unknown", "agent": "writer"},
            {"state": "misspelt", "value": 1},
            {
                "type": "model",
                "model": "gpt-4o",
                "agent": "writer",
                "input_tokens": 9,
                "output_tokens": 9,
                "duration": 1,
            },
        ]
        events = [{"scope": "newsroom", "run": "mistaken", **event} for event in mistakes]
        events += [{"scope": "tools", "run": run, **FAILED_CALL} for run in ("first", "second")]
        assert httpx.post(f"{api}/v1/events?wait=true", json=events, timeout=60).json()["accepted"] == 5

        deadline = time.monotonic() + 90
        while (empty := empty_panels(ports["influxdb"], "mistaken")) and time.monotonic() < deadline:
            time.sleep(1)
        assert empty == {}
    finally:
        run("scripts.cluster", "down", "--folder", tmp_path)
    assert [name for name, process in processes.items() if not cluster.has_ended(process)] == []


def test_down_spares_a_process_that_only_has_the_same_id(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        (tmp_path / "started.json").write_text(json.dumps({"processes": {"kafka": [stranger.pid, -5.0]}}))
        assert run("scripts.cluster", "down", "--folder", tmp_path) == "It was not running.\n"
        assert not cluster.has_ended(psutil.Process(stranger.pid))
        stranger.kill()


def test_a_taken_port_is_named():
    port = free_port()
    with socket.create_server(("127.0.0.1", port)), pytest.raises(cluster.CannotStart, match=f"{port}, for etcd"):
        cluster.check_ports({"etcd": port})

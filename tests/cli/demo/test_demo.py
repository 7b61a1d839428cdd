import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from tests.support.embedded import eventually
from tests.support.servers import Process

KEYSTATE = [sys.executable, "-m", "keystate"]


def keystate(*arguments):
    return subprocess.run([*KEYSTATE, *map(str, arguments)], capture_output=True, text=True, timeout=200, check=False)


def test_the_demo_stays_up_for_a_person_and_its_history_serves_a_second_time(tmp_path):
    data = tmp_path / "data"
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(socket.create_server(("127.0.0.1", 8470)))
        demo = stack.enter_context(
            Process([*KEYSTATE, "demo", "--data", str(data)], tmp_path / "log", ready="Console:")
        )
        (server,) = psutil.Process(demo.pid).children()
        stack.callback(lambda: server.is_running() and server.kill())
        eventually(lambda: "Your turn" in demo.output(), 120)
        assert "scripted" in demo.output()
        url = re.search(r"Console: (\S+)", demo.output())[1]
        assert not url.endswith(":8470/")
        api = stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
        needs = api.get("/v1/needs").json()["needs"]
        runs = {need["run"].rpartition("-")[0]: {"scope": "newsroom", "run": need["run"]} for need in needs}
        assert set(runs) == {"taken-over", "approval", "lost-receipt", "false-receipt"}
        for refusal in (f"the run {runs['lost-receipt']['run']} holds the key", "up to amount 50", "claim withdrawn"):
            assert refusal in " ".join(demo.output().split())

        (planned,) = api.get("/v1/approvals").json()["effects"]
        approval = {"effect": planned["effect"], "intent_hash": planned["intent_hash"], "decision": "approve"}
        events = [
            {**runs["taken-over"], "type": "control", "command": "resume"},
            {**runs["approval"], "type": "approval", "agent": "editor", **approval},
        ]
        api.post("/v1/events", json=events).raise_for_status()
        eventually(lambda: demo.output().partition("Your turn")[2].count("success, verified") == 2)
        demo.stop()
        assert not server.is_running()
        assert "Traceback" not in demo.output()

    again = keystate("demo", "--exit", "--data", data, "--port", 0)
    assert (again.returncode, again.stderr) == (0, "")
    records = [json.loads(line) for line in keystate("export", "--data", data, "--records").stdout.splitlines()]
    fired = [(r["run"].rpartition("-")[0], r["type"]) for r in records if r["kind"] == "action" and r["policy"]]
    scripted = [("mended", "retry"), ("downgraded", "downgrade"), ("taken-over", "takeover")]
    # On a stalled machine any run can outlast its budget, and be downgraded as well.
    assert [firing for firing in fired if firing in scripted] == scripted * 2
    assert sum(record.get("verified") is True for record in records) == 7 + 3


def test_its_rules_can_be_printed_and_pass_the_check(tmp_path):
    rules = tmp_path / "newsroom.yaml"
    rules.write_text(keystate("demo", "--print-rules").stdout)
    checked = keystate("check", rules)
    assert checked.returncode == 0
    assert "warning" not in checked.stdout + checked.stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [(["--url", "nowhere"], "must look like"), (["--data", __file__, "--port", 0], "server did not start")],
)
def test_mistakes_are_explained(arguments, advice):
    failed = keystate("demo", *arguments)
    assert failed.returncode == 2
    assert advice in failed.stderr
    assert "Traceback" not in failed.stderr

"""Against the real Alertmanager, which passes its notifications on to a receiver."""

import httpx
import pytest

from keystate.messages.times import MINUTE, parse_time
from tests.executor.actions import action, resolved
from tests.support.servers import Process, answers, free_port, require

CONFIG = """
route: {receiver: people, group_by: [page], group_wait: 1ms, group_interval: 100ms}
receivers: [{name: people, webhook_configs: [{url: 'URL'}]}]
"""


@pytest.fixture
def alertmanager(tmp_path, receiver):
    people, port = receiver(), free_port()
    (tmp_path / "am.yml").write_text(CONFIG.replace("URL", people.url))
    command = [
        require("alertmanager"),
        f"--config.file={tmp_path}/am.yml",
        f"--storage.path={tmp_path}/am",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    with Process(command, tmp_path / "am.log", ready=lambda: answers(port, "/-/ready")) as process:
        process.url, process.people = f"http://127.0.0.1:{port}", people
        with httpx.Client(base_url=process.url, trust_env=False) as client:
            process.alerts = lambda: client.get("/api/v2/alerts").json()
            yield process


async def test_runs_are_one_alert_that_outlives_both_restarts_and_is_resolved(runtime, alertmanager):
    text = f"channels: {{am: {{type: alertmanager, url: '{alertmanager.url}', settle: 100ms, refresh_every: 200ms}}}}"

    def told(status):
        return [request.json for request in alertmanager.people.taken if request.json["status"] == status]

    async with runtime.running(text) as executor:
        executor.submit([action(f"t{n}", f"r{n}") for n in range(1000)], 999)
        await runtime.until(lambda: [a for a in alertmanager.alerts() if a["annotations"]["count"] == "1000"])
        (alert,) = alertmanager.alerts()
        assert alert["labels"] == {
            "alertname": "call_editor",
            "source": "keystate",
            "scope": "content",
            "owner": "newsroom",
            "severity": "critical",
            "tier": "3",
            "causes": "outline_quality",
            "page": "t0",
        }
        assert alert["generatorURL"] == "http://console.test:8470/#/runs/content/r0"
        assert parse_time(alert["endsAt"]) - parse_time(alert["updatedAt"]) > 50 * MINUTE
        await runtime.until(lambda: told("firing"))
        alertmanager.restart()
        await runtime.until(alertmanager.alerts)
    async with runtime.running(text) as executor:
        executor.submit([resolved(f"t{n}", run=f"r{n}") for n in range(1000)], 1999)
        await runtime.until(lambda: told("resolved"))
    assert alertmanager.alerts() == []


async def test_an_alert_that_a_crash_left_under_another_id_is_resolved_too(runtime, alertmanager):
    text = f"channels: {{am: {{type: alertmanager, url: '{alertmanager.url}', settle: 1ms}}}}"
    async with runtime.running(text) as executor:
        executor.submit([action("b", "r2")], 0, source=1)
        await runtime.until(alertmanager.alerts)
    runtime.stored.clear()
    async with runtime.running(text) as executor:
        executor.submit([action("a", "r1")], 0, source=0)
        executor.submit([action("b", "r2"), resolved("a", "b")], 1, source=1)
        await runtime.until(lambda: any(result.message == "resolve" for result in runtime.results))
    assert alertmanager.alerts() == []


async def test_an_ungrouped_alert_names_its_run_and_a_final_one_ends_by_itself(runtime, alertmanager):
    text = f"channels: {{am: {{type: alertmanager, url: '{alertmanager.url}/api/v2/alerts', group: false}}}}"
    async with runtime.running(text) as executor:
        executor.submit([action("t1", 'é "17"\n', time="2999-01-01T00:00:00.000Z", final=True)], 0)
        (alert,) = await runtime.until(alertmanager.alerts)
    assert alert["labels"]["run"] == 'é "17" '
    assert 10 * MINUTE < parse_time(alert["endsAt"]) - parse_time(alert["updatedAt"]) <= 16 * MINUTE

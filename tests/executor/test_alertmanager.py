"""Against the real Alertmanager, which passes its notifications on to a receiver."""

import pytest

from keystate.messages.causes import group_of
from keystate.messages.times import MINUTE, parse_time
from tests.executor.actions import action, resolved
from tests.support.alertmanager import running_alertmanager


@pytest.fixture
def alertmanager(tmp_path, receiver):
    with running_alertmanager(tmp_path, receiver()) as process:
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
        assert alert["generatorURL"] == f"http://console.test:8470/#/incidents/{group_of(action('t0', 'r0'))}"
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

"""From a page in the real Alertmanager to the console of a cluster, behind a proxy that adds TLS and a path."""

import pytest
from playwright.sync_api import expect

from tests.support.alertmanager import running_alertmanager
from tests.support.cluster import Cluster, eventually
from tests.support.console import Run, card, expect_answer, press, row
from tests.support.receiver import Receiver
from tests.support.tls_proxy import tls_proxy

pytestmark = [pytest.mark.browser, pytest.mark.cluster]


@pytest.fixture(scope="module")
def cluster(rules, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Receiver() as people, running_alertmanager(folder, people) as alertmanager, tls_proxy() as proxy:
        notify = folder / "notify.yaml"
        channel = f"{{type: alertmanager, url: '{alertmanager.url}', settle: 200ms}}"
        notify.write_text(f"version: 1\nchannels: {{am: {channel}}}\n")
        with Cluster(folder, rules, notify=notify, public_url=proxy.url) as cluster:
            proxy.upstream = cluster.start("all").port
            cluster.alertmanager, cluster.public_url = alertmanager, proxy.url
            yield cluster


def test_a_grouped_page_leads_to_its_incident_which_is_claimed_and_resumed_from_a_phone(cluster, visit):
    def report(value, runs):
        cluster.send(*({"scope": "shop", "run": f"order-{n}", "state": "stock", "value": value} for n in runs))

    report(0.1, range(40))
    (alert,) = eventually(lambda: [a for a in cluster.alertmanager.alerts() if a["annotations"]["count"] == "40"])
    phone = {"viewport": {"width": 360, "height": 740}, "ignore_https_errors": True, "failing_requests": True}
    page = visit(alert["generatorURL"], **phone)
    expect(page.get_by_role("heading", level=1)).to_have_text("40 runs paused: stock")
    page.get_by_label("Your name").fill("ada")
    press(page, "Claim all")
    expect_answer(page, "Claimed 40 of 40 runs")

    report(1, range(30))
    page.get_by_role("navigation").get_by_role("link", name="Now").click()
    incident = card(page, "Needs a person").get_by_role("link")
    expect(incident).to_contain_text("The cause has cleared in 30 of 40 runs")
    incident.click()
    press(page, "Resume all")
    page.get_by_label("Only the 30").check()
    cluster.send({"scope": "shop", "run": "order-0", "state": "remark", "value": "worse"})
    cluster.send(*({"scope": "shop", "run": "order-0", "type": "control", "command": c} for c in ("resume", "pause")))
    press(page, "Resume 30 runs")
    expect_answer(page, "Resumed 29 of 30 runs")
    assert cluster.get("/v1/runs", status="paused")["total"] == 11

    card(page, "Affected runs").get_by_role("link", name="order-39").click()
    page.get_by_role("link", name="Decide for all of them").click()
    press(page, "Abort all", confirm="Abort 10 runs")
    expect(page.get_by_role("main")).to_contain_text("This incident is over")


def test_a_burn_alert_reaches_people_and_leads_to_the_bad_runs(cluster, visit):
    def paged():
        alerts = [alert for request in cluster.alertmanager.people.taken for alert in request.json["alerts"]]
        return [alert for alert in alerts if alert["labels"]["alertname"] == "slo_burn"]

    cluster.send(*({"scope": "shop", "run": f"lost-{n}", "type": "end", "outcome": "failure"} for n in range(8)))
    alert = eventually(paged)[0]
    assert (alert["status"], alert["labels"]["owner"]) == ("firing", "checkout_team")
    assert "burns its error budget" in alert["annotations"]["description"]

    page = visit(f"{cluster.public_url}/", ignore_https_errors=True)
    expect(card(page, "Needs a person")).to_contain_text("shop is burning its error budget")
    page.goto(alert["generatorURL"])
    card(page, "shop").get_by_role("link", name="bad runs").click()
    expect(row(card(page, "Runs"), "lost-7")).to_contain_text("failure")


def test_an_edit_of_a_comment_shows(cluster, rules, visit):
    Run(cluster, "any").report("stock", 1)
    cluster.push(f"# Ask kim\n{rules}")
    page = visit(f"{cluster.public_url}/#/rules/shop", ignore_https_errors=True)
    expect(card(page, "What it changed").locator(".good")).to_contain_text("# Ask kim")

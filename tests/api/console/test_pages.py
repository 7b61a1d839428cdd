"""Objectives, rules and rejected events."""

import pytest
from playwright.sync_api import expect

from tests.support.console import Run, card, press, row
from tests.support.embedded import Server, eventually

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def server(rules, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("pages"), rules, "--gap", "10m") as server:
        yield server


def test_an_objective_shows_the_budget_left_and_each_hops_share(server, visit):
    for number in range(20):
        run = Run(server, f"done-{number}")
        run.report("stock", 1)
        run.report("quote", 1)
        run.send(type="step", name="buy", error=None if number else {"kind": "timeout"})
        run.send(type="end", outcome="success" if number else "failure")
    objective = card(visit(f"{server.url}/#/objectives"), "shop")

    expect(objective.locator(".figures > div > strong")).to_have_text(["50%", "95%"])
    expect(objective).to_contain_text("0.5× in 1h")
    expect(row(objective, "buyer").get_by_role("cell")).to_contain_text(["met", "75%", "1 of 20"])
    expect(row(objective, "clerk")).to_contain_text("No agent of this name")

    page, names = objective.page, card(objective.page, "Runs").get_by_role("rowheader").get_by_role("link")
    Run(server, "unverified").send(type="end", outcome="success")
    row(objective, "buyer").get_by_role("link", name="1 of 2").click()
    expect(names).to_have_text(["done-0"])
    page.go_back()
    objective.get_by_role("link", name="2 bad runs").click()
    expect(names).to_have_text(["unverified", "done-0"])


def test_a_burn_that_pages_nobody_says_why(server, rules, visit):
    server.rules.with_name("few.yaml").write_text(rules.replace("scope: shop", "scope: few") + "  good: reported\n")
    eventually(lambda: len(server.get("/v1/objectives")["objectives"]) == 2)
    outcomes = ["success"] * 2 + ["failure"] * 3
    server.send(*({"scope": "few", "run": n, "type": "end", "outcome": each} for n, each in enumerate(outcomes)))
    objective = card(visit(f"{server.url}/#/objectives?scope=few"), "few")
    expect(objective).to_contain_text("6× in 1h")
    expect(objective).to_contain_text("3 bad out of 5 can still be bad luck")


def test_rules_show_each_revision_and_why_an_edit_was_refused(server, rules, visit):
    server.rules.write_text(rules.replace("value >= 0.7", "value >= 0.75"))
    eventually(lambda: len(server.get("/v1/scopes/shop")["history"]) == 2)
    server.rules.write_text(rules.replace("when: stock.degraded", "when: stok.degraded"))
    page = visit(f"{server.url}/#/rules")
    expect(page.get_by_role("main")).to_contain_text("Did you mean 'stock'?")

    page.get_by_role("link", name="shop", exact=True).click()
    expect(page.get_by_text("edit refused")).to_be_visible()
    changes = card(page, "What it changed")
    expect(changes.locator(".bad")).to_contain_text("value >= 0.7,")
    expect(changes.locator(".good")).to_contain_text("value >= 0.75,")
    card(page, "History").get_by_role("link").last.click()
    expect(card(page, "Revision")).to_contain_text("No longer active")
    expect(card(page, "Revision")).to_contain_text("value >= 0.7,")


PATTERN = """\
version: 1
states:
  depth: {criteria: {healthy: value < 5}, optional: true}
"""
USING = "version: 1\nscope: deep\nuse: [limit]\n"


def test_rules_tell_the_truth_about_patterns_comments_and_broken_files(tmp_path, visit):
    pattern = tmp_path / "rules" / "patterns" / "limit.yaml"
    pattern.parent.mkdir(parents=True)
    pattern.write_text(PATTERN)
    with Server(tmp_path, USING, "--gap", "10m") as server:
        page = visit(f"{server.url}/#/rules/deep", failing_requests=True)
        main, added = page.get_by_role("main"), card(page, "What it changed").locator(".good")
        pattern.write_text(PATTERN.replace("< 5", "< 7"))
        expect(added).to_contain_text("value < 7")
        server.rules.write_text(f"# Ask kim\n{USING}")
        expect(added).to_contain_text("# Ask kim")

        pattern.write_text("states: [")
        expect(main).to_contain_text("edit refused")
        pattern.write_text(PATTERN)
        expect(main).to_contain_text("A later edit fixed this")

        server.rules.write_text(f"{USING}ownr: a\nrunbok: b\n")
        expect(main).to_contain_text("ownr")
        server.rules.write_text(f"{USING}runbok: b\n")
        expect(main.locator(".notice.info", has_text="ownr")).not_to_contain_text("runbok")

        server.kill()
        server.rules.write_text("{ not yaml")
        server.start()
        expect(main.locator(".notice.bad")).not_to_contain_text("runbok")
        expect(main).to_contain_text("edit refused")


def test_rejections_are_grouped_found_and_shown_on_their_run(server, visit):
    run = Run(server, "noisy")
    run.send(type="start")
    head = '{"scope": "shop", "run": "noisy", "state": "remark", "value": '
    bodies = [head + "oops}", *[head + f'"{"x" * 600_000}"}}'] * 2, "not an event"]
    for body in [*bodies, "\n".join(['{"scope": "shop", "run": "noisy", "type": "stp"}'] * 900)]:
        server.http.post("/v1/events", content=body)
    assert len(server.http.get("/v1/rejected/groups").content) < 10_000
    page = visit(f"{server.url}/#/rejected?scope=shop")
    groups = page.get_by_role("main").get_by_role("listitem")
    expect(groups).to_contain_text(["900", "xxx…", "oops"])
    expect(page.get_by_role("main")).to_contain_text("The scope of 1 more event could not be read")
    press(page, "Browse all 900")
    press(page, "Earlier")
    expect(groups.first).to_contain_text("index 898")

    page.get_by_label("Search rejected events").fill("OOPS")
    expect(groups).to_have_count(1)
    groups.get_by_role("link").click()
    expect(card(page, "Rejected events").get_by_role("listitem")).to_have_count(3)


def test_rejected_events_show_their_reasons_and_wrong_addresses_say_so(server, visit):
    server.http.post("/v1/events", json={"scope": "shop", "run": "a", "state": "stok", "value": 41})
    page = visit(f"{server.url}/#/rejected?run=a", failing_requests=True)
    main = page.get_by_role("main")
    expect(main.get_by_role("listitem").locator("strong")).to_contain_text("stok")
    expect(main.get_by_role("listitem").locator("pre")).to_contain_text("41")

    Run(server, "plain").send(type="start")
    for address, words in [
        ("runs/shop/never", "has no run 'never'"),
        ("runs/shop/%E0%A4%A", "has no run"),
        ("runs/shop/..", "Use keystate status"),
        ("approvals/shop/plain/constructor", "no such effect"),
        ("rules/absent", "no scope 'absent'"),
        ("incidents/over", "This incident is over"),
        ("elsewhere", "no such page"),
        ("?risk=dire&page=-1", "'risk'"),
    ]:
        page.goto(f"{server.url}/#/{address}")
        expect(main).to_contain_text(words)

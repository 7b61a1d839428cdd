"""The first page, and what the console says of the server itself. Each test has a server of its own."""

import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.console import Run, button, card, press, row
from tests.support.embedded import Server, clean_environment

pytestmark = pytest.mark.browser


@pytest.fixture
def own_server(rules, tmp_path):
    with Server(tmp_path, rules, "--gap", "10m") as server:
        yield server


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_an_empty_server_gives_commands_that_work_and_problems_come_worst_first(own_server, visit):
    page = visit(own_server.url)
    command, program = (card(page, "Send the first event").locator("pre").nth(n).text_content() for n in (0, 1))
    subprocess.run([sys.executable, "-c", program], check=True, env=clean_environment())
    expect(card(page, "Runs")).to_contain_text("verified success")
    subprocess.run(["sh", "-c", command], check=True, capture_output=True, env=clean_environment(no_proxy="*"))
    expect(page.get_by_text("Nothing needs a person now")).to_be_visible()

    Run(own_server, "unsure").lose_receipt("pay")
    Run(own_server, "stuck").report("stock", 0.3)
    Run(own_server, "waiting").claim("pay", "planned", intent={"amount": 240})
    needs = card(page, "Needs a person").get_by_role("link")
    expect(needs).to_contain_text(["unsure", "stuck", "waiting"])
    expect(needs.nth(1)).to_contain_text("owner checkout_team")
    expect(needs.nth(1)).to_contain_text("caused by stock")
    expect(page).to_have_title("(3) Now · keystate")

    needs.nth(1).hover()
    # A hand that is never quite still, however long a busy machine takes.
    page.evaluate("setInterval(() => dispatchEvent(new PointerEvent('pointermove')), 200)")
    place = needs.nth(1).bounding_box()
    Run(own_server, "unsure").claim("pay", "not_committed")
    expect(button(card(page, "Needs a person"), "Show changes")).to_be_visible()
    assert card(page, "Needs a person").get_by_role("link", name="stuck").bounding_box() == place
    page.mouse.move(0, 0)
    expect(needs).to_have_count(2)
    needs.first.click()
    expect(page).to_have_url(Run(own_server, "stuck").url)


def test_runs_come_worst_first_and_filters_are_kept_in_the_address(own_server, visit):
    own_server.send(*({"scope": "shop", "run": f"calm-{n}", "state": "stock", "value": 1} for n in range(55)))
    for name, team, stock in [("shaky", "north", 0.6), ("broken", "south", 0.1), ("over", "north", 1)]:
        Run(own_server, name).send(type="start", labels={"team": team})
        Run(own_server, name).report("stock", stock)
    Run(own_server, "over").send(type="end", outcome="failure")
    page = visit(own_server.url)
    names = card(page, "Runs").get_by_role("rowheader").get_by_role("link")

    expect(names).to_have_count(50)
    assert names.all_text_contents()[:2] == ["broken", "shaky"]
    last = names.last.text_content()
    names.last.click()
    expect(card(page, "Timeline")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("link", name=last, exact=True)).to_be_in_viewport()
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_count(7)
    names.first.click()
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(names).to_have_count(7)

    page.get_by_label("Search runs").press_sequentially("SHAK")
    expect(names).to_have_text(["shaky"])
    expect(page.get_by_label("Search runs")).to_be_focused()
    page.get_by_role("link", name="team=north").click()
    page.get_by_label("Search runs").clear()
    page.get_by_label("Scope").select_option("shop")
    page.get_by_label("Status or outcome").select_option("failure")
    expect(names).to_have_text(["over"])

    page.reload()
    expect(names).to_have_text(["over"])
    expect(page.get_by_label("Label", exact=True)).to_have_value("team=north")
    expect(page.get_by_role("main")).to_contain_text("1 problem now")
    expect(page.get_by_role("main").get_by_text("broken")).to_have_count(0)


def test_a_run_that_is_quarantined_by_its_first_event_is_listed(rules, tmp_path, visit):
    with Server(tmp_path, rules, "--gap", "10m", "--max-run-bytes", "4KiB") as server:
        page = visit(server.url)
        Run(server, "heavy").report("remark", "x" * 9000)
        expect(card(page, "Needs a person").get_by_role("link", name="heavy")).to_contain_text("Quarantined")
        expect(row(card(page, "Runs"), "heavy")).to_contain_text("quarantined")


def test_it_says_when_the_connection_is_lost_and_when_keystate_is_blind(rules, tmp_path, visit):
    with Server(tmp_path, rules, "--gap", "1s", "--grace", "10m") as server:
        run = Run(server, "a")
        run.report("stock", 1)
        page = visit(run.url, failing_requests=True)
        page.get_by_label("Your name").fill("ada")
        page.get_by_label("Note").fill("kept")

        server.kill()
        expect(page.get_by_role("alert")).to_contain_text("The connection is lost")
        press(page, "Pause")
        expect(page.get_by_role("status")).to_contain_text("No answer")
        page.wait_for_timeout(1000)  # The gap must pass for there to be one.
        server.start()
        expect(page.get_by_role("alert")).to_contain_text("keystate was interrupted")

        press(page, "Pause")
        expect(card(page, "Paused")).to_contain_text("kept")


def test_a_dead_tool_is_one_incident_below_its_breaker(rules, tmp_path, visit):
    calling = rules.replace("policies:\n", "policies:\n  - {id: down, when: step.failed, action: {type: takeover}}\n")
    with Server(tmp_path, calling, "--gap", "10m") as server:
        for number in range(5):
            Run(server, f"r{number}").send(type="step", name="catalogue", error="503")
        server.rules.write_text("version: [")
        problems = card(visit(server.url), "Needs a person").get_by_role("link")
        expect(problems).to_contain_text(["catalogue is open", "5 runs paused: catalogue", "edit of shop was refused"])

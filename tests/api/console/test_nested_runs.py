"""Waits, attempts and the tree of runs."""

import pytest
from playwright.sync_api import expect

from tests.support.console import Run, card

pytestmark = pytest.mark.browser


def test_the_tree_leads_to_a_waiting_child_and_back(server, run, visit):
    child, grandchild = Run(server, f"{run.name}/quote"), Run(server, f"{run.name}/<b>call</b>")
    run.send(type="start")
    child.send(type="start", parent={"scope": "shop", "run": run.name})
    child.send(type="end", outcome="failure")
    child.send(type="start", again=True)
    grandchild.send(type="start", parent={"scope": "shop", "run": child.name})
    child.send(type="wait", status="started", reason="the supplier's answer", until="2d")

    page = visit(run.url)
    tree = card(page, "Child runs")
    expect(tree.locator("li li")).to_contain_text(grandchild.name)
    expect(tree).to_contain_text("attempt 2")
    expect(card(page, "Timeline")).to_contain_text(f"Child shop {child.name} ended: failure")
    tree.get_by_role("link", name=child.name).click()
    expect(card(page, "Waiting")).to_contain_text("buyer is waiting: the supplier's answer")
    expect(card(page, "Timeline")).to_contain_text("Attempt 2 started")

    run.send(type="control", command="pause")
    expect(card(page, "until its parent is resumed")).to_be_visible()
    card(page, "Details").get_by_role("link", name=run.name).click()
    expect(card(page, "Nobody has claimed it")).to_be_visible()

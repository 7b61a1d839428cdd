from pathlib import Path
from uuid import uuid4

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.console import Run, Visit
from tests.support.embedded import Server
from tests.support.servers import require

PATIENCE = 30_000


@pytest.fixture(scope="package")
def browser():
    chromium = require("chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def rules():
    return Path(__file__).with_name("shop.yaml").read_text()


@pytest.fixture(scope="package")
def server(rules, tmp_path_factory):
    """Shared by the tests that need no server to themselves. A stall of the machine must not make it blind."""
    with Server(tmp_path_factory.mktemp("console"), rules, "--gap", "10m") as server:
        yield server


@pytest.fixture
def run(server):
    return Run(server, f"order/{uuid4().hex[:8]}")


@pytest.fixture
def visit(browser):
    """Opens an address in a new profile. Any error in the browser's console fails the test."""
    visits = []

    def visit(url, *, failing_requests=False, **options):
        visits.append(Visit(browser.new_context(**options), failing_requests))
        visits[-1].page.goto(url)
        return visits[-1].page

    yield visit
    for each in visits:
        each.page.context.close()
    assert [problem for each in visits for problem in each.problems] == []

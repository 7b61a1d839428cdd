"""The dashboards, run in Chromium by Grafana's own npm packages. Grafana's server and its panels are not among them."""

import json
import os
import re
import subprocess
from itertools import permutations
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from ruamel.yaml import YAML

from scripts.programs import NPM_PROJECTS
from tests.support import ROOT
from tests.support.grafana import dashboards, filled
from tests.support.servers import require

pytestmark = [pytest.mark.chaos, pytest.mark.browser]  # The packages are a download of several minutes.

DASHBOARDS = {dashboard["uid"].removeprefix("keystate-"): dashboard for dashboard in dashboards()}
RUN = DASHBOARDS["run"]
TABLES = [
    (dashboard, panel) for dashboard in DASHBOARDS.values() for panel in dashboard["panels"] if panel["type"] == "table"
]
ODD_RUN = "a/b &c=d#e+f%41 ${scope} (文章).*'\\"
NOON, HOUR = 1_772_366_400_000, 3_600_000


@pytest.fixture(scope="module")
def grafana(tmp_path_factory):
    modules, folder = require("grafana-packages"), tmp_path_factory.mktemp("grafana")
    command = [f"{modules}/.bin/esbuild", Path(__file__).with_name("grafana_packages.js"), f"--outdir={folder}"]
    options = ["--bundle", "--log-level=error", "--loader:.ttf=empty", "--define:global=window"]
    # scenes imports files of this folder without their extension, which the package's `exports` does not allow.
    options.append(f"--alias:@grafana/schema/dist={modules}/@grafana/schema/dist")
    options.append("--alias:react-router-dom-v5-compat=react-router-dom")  # One version of the router is enough.
    subprocess.run([*command, *options], env=os.environ | {"NODE_PATH": modules}, check=True)
    (folder / "index.html").write_text('<meta charset="utf-8"><body><script src="grafana_packages.js"></script>')
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto((folder / "index.html").as_uri(), timeout=120_000)
        assert errors == []
        yield lambda function, *arguments: page.evaluate(f"given => {function}(given)", list(arguments))
        browser.close()


def test_the_packages_are_those_of_the_grafana_that_compose_starts():
    image = YAML(typ="safe").load(ROOT / "docker-compose.yml")["services"]["grafana"]["image"]
    packages = json.loads((NPM_PROJECTS / "grafana/package.json").read_text())["dependencies"]
    assert image == f"grafana/grafana:{packages['@grafana/data']}"


def test_a_link_opens_its_run_around_the_row_even_if_influxdb_lists_only_other_runs(grafana):
    linking = [(dashboard, panel) for dashboard, panel in TABLES if "Open this run" in json.dumps(panel)]
    assert len(linking) >= 4
    row = [("Time", [NOON]), ("scope", ["shop"]), ("run", [ODD_RUN])]
    for dashboard, panel in linking:
        (link,) = grafana("showTable", dashboard, f"?from={NOON - 500}&to={NOON + 500}", panel, [row])["links"]
        opened = grafana("openDashboard", RUN, link, ["another"])
        assert link.startswith(f"/d/{RUN['uid']}?")
        assert opened["variables"] == {"scope": "shop", "run": ODD_RUN}
        assert opened["range"] == [NOON - HOUR, NOON + HOUR]

    # The tests that query InfluxDB escape a variable in Python, and must do it as Grafana does.
    pattern = filled('"run" =~ /^${run:regex}$/', run=ODD_RUN)
    assert [query for query in opened["queries"] if '"run" =~' in query and pattern not in query] == []
    assert f"time >= {NOON - HOUR}ms - 7d" in opened["queries"][0]


def test_a_list_of_runs_would_switch_to_another_run(grafana):
    """The reason for the text box, and proof that these tests can see such a switch."""
    listing = RUN | {"templating": {"list": [{"type": "query", "name": "run", "query": "SELECT"}]}}
    assert grafana("openDashboard", listing, "?var-run=linked", ["another"])["variables"] == {"run": "another"}


@pytest.mark.parametrize("length", [0, 9000, 72 * HOUR])
def test_the_zoom_link_spans_the_whole_run(grafana, length):
    first = [("Time", [NOON]), ("run", ["r"])]
    last = [("Time", [NOON + length, NOON + length // 2]), ("run", ["r", "r"])]
    shown = grafana("showTable", RUN, "?var-scope=shop&var-run=a%26b", RUN["panels"][0], [first, last])
    assert shown["columns"] == ["from", "to"]
    opened = grafana("openDashboard", RUN, shown["links"][0], [])
    assert opened["variables"] == {"scope": "shop", "run": "a&b"}
    assert opened["range"] == [NOON - 1000, NOON + length + 1000]


def test_columns_keep_their_order_however_the_tags_come(grafana):
    grouped = [(dashboard, panel) for dashboard, panel in TABLES if "GROUP BY" in panel["targets"][0]["query"]]
    assert len(grouped) >= 4
    for dashboard, panel in grouped:
        tags = re.findall(r"\w+", panel["targets"][0]["query"].partition("GROUP BY")[2])
        for order in permutations(tags):
            answer = [("Time", [NOON]), *((name, ["x"]) for name in (*order, "status", "bad"))]
            assert grafana("showTable", dashboard, "", panel, [answer])["columns"] == [*tags, "status", "bad"]

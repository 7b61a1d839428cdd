"""What can be told from the files. test_cluster_up.py runs their queries on the demo's data."""

import re
import time

import pytest

from keystate.history.influx import entry_lines
from keystate.history.influx.settings import InfluxSettings
from keystate.history.influx.writer import InfluxWriter
from keystate.messages.events import StateEvent
from scripts.dashboards import files
from tests.support.grafana import dashboards, filled, targets
from tests.support.servers import influx_server


def test_the_files_are_what_their_source_gives():
    for path, text in files().items():
        assert path.read_text() == text, "run: python -m scripts.dashboards"


@pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])
def test_queries_use_only_declared_variables_and_only_as_escaped_patterns(dashboard):
    declared = "|".join(variable["name"] for variable in dashboard["templating"]["list"])
    for name, target in targets(dashboard):
        rest = re.sub(rf"=~ /\^\$\{{({declared}):regex\}}\$/|\$timeFilter|\$__interval", "", target["query"])
        assert "$" not in rest, name


@pytest.mark.cluster
async def test_a_run_is_found_whatever_its_id(tmp_path):
    runs = ["a", "a.b", "axb", "x' OR 'a'='a", "a/b", "a\\", "a\\/b", '"(.*)$', "文章 1"]
    now = int(time.time() * 1000) - 1000
    events = [StateEvent(scope="s", run=run, state="q", value=n, received=now) for n, run in enumerate(runs)]
    readings = next(each for one in dashboards() for name, each in targets(one) if name == "panel Readings A")
    with influx_server(tmp_path) as influxdb:
        writer = InfluxWriter(InfluxSettings(influx_url=influxdb.url))
        await writer.write([line for event in events for line in entry_lines(event, 0)])
        await writer.close()
        for number, run in enumerate(runs):
            assert [row["value"] for row in influxdb.query(filled(readings["query"], scope="s", run=run))] == [number]

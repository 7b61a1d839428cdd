"""What can be told from the files. test_cluster_up.py runs their queries on the demo's data."""

import re
import time

import pytest

from keystate.engine import Partition, rules_entry
from keystate.history.influx import entry_lines, record_lines
from keystate.history.influx.settings import InfluxSettings
from keystate.history.influx.writer import InfluxWriter
from keystate.messages.events import EndEvent, ModelEvent, StateEvent
from keystate.rules import compile_scope
from scripts.dashboards import files
from tests.runtime.embedded.shop import RULES
from tests.support.grafana import dashboards, filled, targets
from tests.support.servers import influx_server


def test_the_files_are_what_their_source_gives():
    for path, text in files().items():
        assert path.read_text() == text, "run: python -m scripts.dashboards"


@pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])
def test_queries_use_only_declared_variables_and_only_as_escaped_patterns(dashboard):
    times = r"\$timeFilter|\$__interval(_ms)?|\$\{__(from|to)\}"
    declared = "|".join(variable["name"] for variable in dashboard["templating"]["list"])
    for name, target in targets(dashboard):
        rest = re.sub(rf"=~ /\^\$\{{({declared}):regex\}}\$/|{times}", "", target["query"])
        assert "$" not in rest, name


def lines_of_spending(now):
    common = {"scope": "shop", "run": "dear", "received": now}
    prices = {"big": 2.0, "small": 0.5, "own": None}
    calls = [ModelEvent(**common, model=model, input_tokens=10, cost=cost) for model, cost in prices.items()]
    partition, lines = Partition(), []
    for number, entry in enumerate(
        [rules_entry(compile_scope(RULES), now), *calls, EndEvent(**common, outcome="failure")]
    ):
        lines += [*entry_lines(entry, number), *(line for r in partition.apply(entry) for line in record_lines(r))]
    return lines


@pytest.mark.cluster
async def test_a_run_is_found_whatever_its_id_and_spend_adds_up(tmp_path):
    runs = ["a", "a.b", "axb", "x' OR 'a'='a", "a/b", "a\\", "a\\/b", '"(.*)$', "文章 1"]
    now = int(time.time() * 1000) - 1000
    events = [StateEvent(scope="s", run=run, state="q", value=n, received=now) for n, run in enumerate(runs)]
    readings = next(each for one in dashboards() for name, each in targets(one) if name == "panel Readings A")
    with influx_server(tmp_path) as influxdb:
        writer = InfluxWriter(InfluxSettings(influx_url=influxdb.url))
        await writer.write([line for event in events for line in entry_lines(event, 0)])
        await writer.write(lines_of_spending(now))
        await writer.close()
        queries = {name: each["query"] for one in dashboards() for name, each in targets(one)}

        def column(panel, name):
            rows = influxdb.query(filled(queries[f"panel {panel} A"], scope="shop", run="dear"))
            return [row[name] for row in rows if row[name]]

        totals = ("Cost of ended runs", "Tokens", "Model calls", "Unpriced model calls")
        assert [column(panel, "sum") for panel in totals] == [[2.5], [30], [3], [1]]
        assert column("Cost by outcome", "sum") == column("Cost of model calls", "sum") == [2.5]
        assert column("Costliest runs", "run") == ["dear"]
        assert sorted(column("Model calls of the run", "model")) == ["big", "own", "small"]
        assert sorted(column("Models: spend", "sum")) == [0.5, 2.0]
        assert column("Models: calls per second", "count") == [1 / 30] * 3
        for number, run in enumerate(runs):
            assert [row["value"] for row in influxdb.query(filled(readings["query"], scope="s", run=run))] == [number]

import asyncio
import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from prometheus_client import CollectorRegistry
from pydantic import ValidationError

from keystate.history.influx import Health, InfluxSettings, InfluxWriter, report_health
from tests.support.servers import influx_server

pytestmark = pytest.mark.cluster

LINES = [f"sample n={n}i {n}" for n in range(12_000)]
COUNT = 'SELECT count("n") FROM "sample"'


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_an_outage_loses_nothing(tmp_path):
    registry = CollectorRegistry()
    with influx_server(tmp_path) as influxdb:
        writer = InfluxWriter(InfluxSettings(influx_url=influxdb.url), registry)
        await writer.write(LINES[:100])
        influxdb.kill()
        writing = asyncio.create_task(writer.write(LINES[100:]))
        await until(lambda: registry.get_sample_value("keystate_influx_up") == 0)
        await asyncio.to_thread(influxdb.start)
        await writing
        assert influxdb.query(COUNT)[0]["count"] == len(LINES)
        assert registry.get_sample_value("keystate_influx_lines_total", {"result": "written"}) == len(LINES)
        assert writer.up
        await writer.close()


async def test_a_wrong_token_or_a_missing_bucket_is_waited_out_with_advice(tmp_path, caplog):
    with influx_server(tmp_path, token="right") as influxdb:
        wrong = InfluxWriter(InfluxSettings(influx_url=influxdb.url, influx_token="hunter2"))
        early = InfluxWriter(InfluxSettings(influx_url=influxdb.url, influx_token="right\n", influx_bucket="later"))
        refused, waiting = (asyncio.create_task(writer.write(LINES[:5])) for writer in (wrong, early))
        await until(lambda: "Check KEYSTATE_INFLUX_TOKEN" in caplog.text and "Create the bucket" in caplog.text)
        influxdb.create("later")
        await waiting
        assert influxdb.query(COUNT, "later")[0]["count"] == 5
        assert refused.cancel()
        assert "hunter2" not in caplog.text
        await asyncio.gather(wrong.close(), early.close())


@pytest.mark.parametrize("bad", ['sample n="another type" 2', "no line at all"])
async def test_a_refused_line_does_not_hold_up_the_rest(writer, query, caplog, bad):
    await writer.write(LINES[:1])
    await writer.write([LINES[1], bad, LINES[3]])
    await writer.write([bad])
    assert query(COUNT)[0]["count"] == 3
    assert "not sent again" in caplog.text


async def test_more_than_influxdb_takes_in_one_request_is_split(writer, query):
    await writer.write([f'sample n={n}i,text="{"x" * 6000}" {n}' for n in range(4500)])
    assert query(COUNT)[0]["count"] == 4500


async def test_health_is_sampled_with_a_rate(writer, query):
    handled = itertools.count(step=10)
    reporting = asyncio.create_task(
        report_health(writer, "engine", lambda: Health(ready=True, lag=3, delay=0, handled=next(handled)), every=0.01)
    )
    await until(lambda: query('SELECT "rate" FROM "health"'))
    reporting.cancel()
    row = query('SELECT * FROM "health"')[1]
    assert (row["service"], row["ready"], row["lag"], row["delay"]) == ("engine", 1, 3, 0)
    assert row["rate"] > 0
    assert "live_runs" not in row


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"influx_url": "localhost:8086"}, "Write it like http://"),
        ({"influx_url": "http://host:port"}, "Write it like http://"),
        ({"influx_url": "http://me:secret@host"}, "set KEYSTATE_INFLUX_TOKEN"),
        ({"influx_token": "one\ntwo"}, "line break"),
        ({"influx_ca": "absent.pem"}, "cannot read certificates"),
    ],
)
def test_bad_settings_say_how_to_fix_them(settings, advice):
    with pytest.raises(ValidationError, match=advice):
        InfluxSettings(**settings)


class AllOrNothing(BaseHTTPRequestHandler):
    """As versions 2 and 3 are documented to answer: one bad line, and none of the request is written."""

    def do_POST(self):
        lines = self.rfile.read(int(self.headers["content-length"])).decode().split("\n")
        self.server.meet()
        refused = self.server.broken or any(line.startswith("bad") for line in lines)
        self.server.written.update(() if refused else lines)
        self.send_response(400 if refused else 204)
        self.end_headers()
        self.wfile.write(b"no parsing of this line, point or field" if refused else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
async def strict():
    with ThreadingHTTPServer(("127.0.0.1", 0), AllOrNothing) as server:
        server.written, server.broken, server.meet = set(), False, lambda: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        writer = InfluxWriter(InfluxSettings(influx_url=f"http://127.0.0.1:{server.server_port}"))
        yield server, writer
        await writer.close()
        server.shutdown()


async def test_a_400_for_everything_is_an_outage_and_then_only_the_bad_lines_are_lost(strict, caplog):
    server, writer = strict
    server.broken = True
    writing = asyncio.create_task(writer.write([*LINES[:40], "bad one", *LINES[40:100], "bad two"]))
    await until(lambda: not writer.up)
    server.broken = False
    await writing
    assert server.written >= set(LINES[:100])
    assert "refused 2 of 102 lines" in caplog.text


async def test_requests_do_not_wait_for_each_others_answers(strict):
    server, writer = strict
    server.meet = threading.Barrier(3, timeout=60).wait
    await asyncio.gather(writer.write([f"long{n} {'x' * 600_000}" for n in range(2)]), writer.write(LINES[:1]))
    assert len(server.written) == 3

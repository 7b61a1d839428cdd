import pytest

from tests.runtime.embedded.shop import RULES, end, report
from tests.support.embedded import Server, eventually
from tests.support.servers import influx_server


@pytest.mark.cluster
def test_an_outage_of_influxdb_loses_nothing_even_with_a_kill_and_a_short_retention(tmp_path):
    def readings():
        return sorted(row["value"] for row in influx.query("SELECT value FROM reading"))

    rules = RULES.replace("remember: 1h", "remember: 1s")
    with (
        influx_server(tmp_path / "influx") as influx,
        Server(tmp_path, rules, "--influx-url", influx.url, "--retention", "1s", "--gap", "10m") as server,
    ):
        server.send(report("a", 0.7))
        eventually(lambda: readings() == [0.7])
        influx.kill()
        server.send(report("a", 0.8), report("a", 0.8), report("a", 0.5), end("a"))
        eventually(lambda: server.actions("shop", "a") == [])
        server.kill()
        server.start()
        assert server.standing("shop", "a")["status"] == "ended"

        influx.start()
        eventually(lambda: readings() == [0.5, 0.7, 0.8, 0.8])
        eventually(lambda: influx.query("SELECT * FROM action") and influx.query("SELECT * FROM objective"))
        eventually(lambda: server.http.get("/v1/scopes/shop/runs/a").status_code == 404)

"""Debian's InfluxDB 1.6, behind a front that gives it the write route of later versions."""

import json
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from scripts.programs import locate
from scripts.servers.process import LOOPBACK, Process, Server, ServerError, answers, free_port

CONFIGURATION = """\
reporting-enabled = false
bind-address = "{host}:{backup_port}"
[meta]
dir = {meta}
[data]
dir = {data}
wal-dir = {wal}
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = "{host}:{port}"
log-enabled = false
"""
BUCKET = "keystate"


class InfluxServer(Server):
    """It starts with the bucket `keystate`. Given a `token`, it refuses writes without it."""

    def __init__(self, folder: Path, *, port: int | None = None, token: str = "") -> None:
        self.port = port or free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        inner = free_port()
        folder.mkdir(parents=True, exist_ok=True)
        folders = {name: json.dumps(str(folder.absolute() / "influxdb" / name)) for name in ("meta", "data", "wal")}
        file = folder / "influxdb.conf"
        file.write_text(CONFIGURATION.format(host=LOOPBACK, port=inner, backup_port=free_port(), **folders))
        database = [locate("influxd"), "-config", str(file)]
        front = [sys.executable, "-I", str(Path(__file__).with_name("influx_front.py")), str(self.port), str(inner)]
        self.processes = [
            Process(database, folder / "influxdb.log", lambda: answers(inner, "/ping")),
            Process([*front, token], folder / "influxdb-front.log", lambda: answers(self.port, "/ping")),
        ]

    def start(self) -> Self:
        super().start()
        self.create(BUCKET)
        return self

    def create(self, bucket: str) -> None:
        self.query(f'CREATE DATABASE "{bucket}"')

    def query(self, influxql: str, bucket: str = BUCKET) -> list[dict[str, Any]]:
        """The rows of all series, each with its tags. Times are in nanoseconds."""
        form = urlencode({"db": bucket, "epoch": "ns", "q": influxql})
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=60)) as connection:
            connection.request("POST", "/query", form, {"Content-Type": "application/x-www-form-urlencoded"})
            answer = json.load(connection.getresponse())
        results = answer.get("results", [answer])
        if errors := [result["error"] for result in results if "error" in result]:
            raise ServerError(f"InfluxDB refused {influxql!r}: {errors[0]}")
        return [
            series.get("tags", {}) | dict(zip(series["columns"], values, strict=True))
            for result in results
            for series in result.get("series", [])
            for values in series.get("values", [])
        ]

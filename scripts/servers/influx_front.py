"""Maps `/api/v2/write?bucket=B` to InfluxDB 1.6's `/write?db=B`, and passes all else on as it is.

Usage: influx_front.py PORT INFLUXDB_PORT TOKEN
"""

import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

PRECISIONS = {"ns": "n", "us": "u"}


class Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    influxdb_port = 0
    token = ""

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, address = self.path, urlsplit(self.path)
        if address.path == "/api/v2/write":
            if self.token and self.headers.get("Authorization") != f"Token {self.token}":
                self.answer(401, b'{"code": "unauthorized", "message": "unauthorized access"}')
                return
            asked = dict(parse_qsl(address.query))
            precision = asked.get("precision", "ns")
            path = "/write?" + urlencode(
                {"db": asked.get("bucket", ""), "precision": PRECISIONS.get(precision, precision)}
            )
        headers = {name: self.headers[name] for name in ("Content-Type", "Content-Encoding") if name in self.headers}
        try:
            with closing(HTTPConnection("127.0.0.1", self.influxdb_port)) as connection:
                connection.request(self.command, path, body, headers)
                response = connection.getresponse()
                version = response.getheader("X-Influxdb-Version", "")
                status, answer = response.status, response.read()
        except (OSError, HTTPException):
            self.answer(503, b'{"error": "InfluxDB does not answer"}')
        else:
            self.answer(status, answer, version)

    do_GET = do_HEAD = do_POST = forward  # noqa: N815

    def answer(self, status: int, body: bytes, version: str = "") -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Influxdb-Version", version)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    Front.influxdb_port, Front.token = int(sys.argv[2]), sys.argv[3]
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Front).serve_forever()

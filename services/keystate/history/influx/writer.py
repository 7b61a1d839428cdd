"""Getting lines into InfluxDB, however long that takes.

Nothing is buffered here. The caller reads from its own log and moves its cursor on once `write` has returned, so an
outage loses nothing and takes no memory.
"""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import CollectorRegistry, Counter, Gauge

from keystate.history.influx.settings import InfluxSettings

# Under the 1 MiB that proxies commonly allow: some hang up on a larger request, which would look like an outage.
BYTES_A_REQUEST = 900_000
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
TIMEOUT_MS = 15_000
# InfluxDB keeps the good lines of such a request, and would refuse the others again for ever.
PARTLY_WRITTEN = (400, 422)
ADVICE = {
    401: "Check KEYSTATE_INFLUX_TOKEN.",
    403: "KEYSTATE_INFLUX_TOKEN must be allowed to write to the bucket.",
    404: "Create the bucket, or check KEYSTATE_INFLUX_BUCKET and KEYSTATE_INFLUX_ORG. InfluxDB must be 1.8 or later.",
    413: "Let InfluxDB, and any proxy before it, take requests of 1 MB.",
}

log = logging.getLogger(__name__)


class InfluxWriter:
    def __init__(self, settings: InfluxSettings, registry: CollectorRegistry | None = None) -> None:
        # The client is an extra, and slow to import.
        from influxdb_client import InfluxDBClient, WriteService

        self.up = True
        """Whether the latest request was taken."""
        self._settings = settings
        self._client = InfluxDBClient(
            url=settings.influx_url,
            token=settings.influx_token.get_secret_value() if settings.influx_token else None,
            org=settings.influx_org,
            timeout=TIMEOUT_MS,
            ssl_ca_cert=str(settings.influx_ca) if settings.influx_ca else None,
        )
        self._service = WriteService(self._client.api_client)
        # A thread of its own, so that a hanging InfluxDB never occupies those that decisions run on.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="influx")
        self._lines = Counter(
            "keystate_influx_lines",
            "Lines sent to InfluxDB: written, or in a request of which it refused a part.",
            ["result"],
            registry=registry,
        )
        Gauge("keystate_influx_up", "1 while InfluxDB takes writes.", registry=registry).set_function(lambda: self.up)

    async def write(self, lines: Sequence[str]) -> None:
        """Returns once InfluxDB has answered for every line. It may be cancelled, and repeated."""
        for request in _requests(lines):
            await self._deliver(request)

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    async def _deliver(self, lines: Sequence[bytes]) -> None:
        pause = FIRST_PAUSE
        while True:
            status, said = await asyncio.get_running_loop().run_in_executor(self._thread, self._post, lines)
            if 200 <= status < 300 or (status in PARTLY_WRITTEN and _blames_lines(said)):
                break
            if self.up:
                advice = ADVICE.get(status, "Check that it runs, and KEYSTATE_INFLUX_URL.")
                log.warning(
                    "Cannot write to InfluxDB at %s: %s. %s Points wait.", self._settings.influx_url, said, advice
                )
            self.up = False
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        if not self.up:
            log.info("InfluxDB takes writes again")
        self.up = True
        self._lines.labels("written" if status < 300 else "partly_refused").inc(len(lines))
        if status >= 300:
            log.warning("InfluxDB refused some of %d lines, which are not sent again: %s", len(lines), said)

    def _post(self, lines: Sequence[bytes]) -> tuple[int, str]:
        """The HTTP status, or 0 without one, and what went wrong."""
        from influxdb_client.rest import ApiException
        from urllib3.exceptions import HTTPError

        try:
            self._service.post_write(
                org=self._settings.influx_org,
                bucket=self._settings.influx_bucket,
                body=b"\n".join(lines),
                precision="ns",
                content_type="text/plain; charset=utf-8",
            )
        except ApiException as error:
            body = error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body
            return error.status or 0, f"{error.status} {(body or error.reason or '').strip()[:500]}"
        except (HTTPError, OSError) as error:
            return 0, str(error)
        return 204, ""


def _requests(lines: Sequence[str]) -> Iterator[list[bytes]]:
    request: list[bytes] = []
    size = 0
    for line in map(str.encode, lines):
        if request and size + len(line) > BYTES_A_REQUEST:
            yield request
            request, size = [], 0
        request.append(line)
        size += len(line) + 1
    if request:
        yield request


def _blames_lines(said: str) -> bool:
    """A proxy answers 400 too, as does a TLS port that is spoken to in plain HTTP. Then nothing was written."""
    signs = ("partial write", "pars", "line", "point", "field", "retention")
    return any(sign in said.lower() for sign in signs)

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
# InfluxDB 3 answers only when it flushes its log, once a second, but then all the requests that wait.
REQUESTS_AT_ONCE = 16
# By the version and the cause, all of the good lines were written, or none. A proxy can answer so too.
REFUSED = (400, 422)
PROBE = b"write_probe ok=true"
"""A line that is surely good. If it is refused too, the fault is not in the lines."""
ADVICE = {
    400: "It refuses a good line too: check KEYSTATE_INFLUX_URL, KEYSTATE_INFLUX_ORG and KEYSTATE_INFLUX_BUCKET.",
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
            connection_pool_maxsize=REQUESTS_AT_ONCE,
            ssl_ca_cert=str(settings.influx_ca) if settings.influx_ca else None,
        )
        self._service = WriteService(self._client.api_client)
        # Threads of its own, so that a hanging InfluxDB never occupies those that decisions run on.
        self._threads = ThreadPoolExecutor(REQUESTS_AT_ONCE, thread_name_prefix="influx")
        self._turns = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._lines = Counter(
            "keystate_influx_lines",
            "Lines sent to InfluxDB: written, or refused (partly_refused).",
            ["result"],
            registry=registry,
        )
        Gauge("keystate_influx_up", "1 while InfluxDB takes writes.", registry=registry).set_function(lambda: self.up)

    async def write(self, lines: Sequence[str]) -> None:
        """Returns once InfluxDB has answered for every line. It may be cancelled, and repeated."""
        async with asyncio.TaskGroup() as group:
            for request in _requests(lines):
                group.create_task(self._deliver(request))

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    async def _deliver(self, lines: Sequence[bytes]) -> None:
        refused: dict[bytes, str] = {}
        left = lines
        if await self._send(lines):
            while True:
                await self._send([PROBE], refusals=())
                refused = await self._sift(left)
                # If all requests began to be refused meanwhile, these lines may be good.
                if not refused or not await self._send([PROBE]):
                    break
                left = list(refused)
        self._lines.labels("written").inc(len(lines) - len(refused))
        if refused:
            self._lines.labels("partly_refused").inc(len(refused))
            said = next(iter(refused.values()))
            log.warning("InfluxDB refused %d of %d lines, which are not sent again: %s", len(refused), len(lines), said)

    async def _sift(self, lines: Sequence[bytes]) -> dict[bytes, str]:
        """Writes the good lines, by halving. Gives those that are refused alone, with the answer.

        Each version names the bad lines in its own way, and none names all. A line that is written twice does no harm.
        """
        if not (said := await self._send(lines)):
            return {}
        if len(lines) == 1:
            return {lines[0]: said}
        middle = len(lines) // 2
        first, second = await asyncio.gather(self._sift(lines[:middle]), self._sift(lines[middle:]))
        return first | second

    async def _send(self, lines: Sequence[bytes], refusals: Sequence[int] = REFUSED) -> str:
        """Tries until the request is taken, or refused. Gives the refusal, if any."""
        pause = FIRST_PAUSE
        async with self._turns:
            while True:
                status, said = await asyncio.get_running_loop().run_in_executor(self._threads, self._post, lines)
                if status in refusals:
                    return said
                if 200 <= status < 300:
                    break
                if self.up:
                    advice = ADVICE.get(status, "Check that it runs, and KEYSTATE_INFLUX_URL.")
                    url = self._settings.influx_url
                    log.warning("Cannot write to InfluxDB at %s: %s. %s Points wait.", url, said, advice)
                self.up = False
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
        if not self.up:
            log.info("InfluxDB takes writes again")
        self.up = True
        return ""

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

"""The executor at work: the schedule on the real clock, with real senders and a runtime's storage."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import anyio
import anyio.lowlevel

from keystate.executor.channels import Sender, open_sender
from keystate.executor.metrics import DeliveryMetrics
from keystate.executor.queues import Answer
from keystate.executor.results import Progress, Result
from keystate.executor.schedule import Schedule
from keystate.executor.settings.model import Settings
from keystate.executor.stored import Message
from keystate.messages.records import Record
from keystate.messages.times import SECOND

log = logging.getLogger("keystate.executor")

SAVE_DELAY = 0.05
"""Long enough for most messages to be delivered first, so that they are never written."""
SAVE_RETRY = 1.0


class Executor:
    def __init__(
        self,
        settings: Settings,
        *,
        save: Callable[[Progress], Awaitable[None]],
        stored: Iterable[bytes] = (),
        metrics: DeliveryMetrics | None = None,
    ) -> None:
        self._settings = settings
        self._store = save
        self._metrics = metrics or DeliveryMetrics()
        self._epoch = time.time() - time.monotonic()
        self._schedule = Schedule(settings, stored, self._now())
        self._senders = {name: open_sender(each, settings.console_url) for name, each in settings.channels.items()}
        self._sends: set[asyncio.Task[None]] = set()
        self._failing: set[str] = set()
        self._unsaved: Progress | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._changed = asyncio.Event()
        self._finished = asyncio.Event()
        self._started = self._sending = False
        self._drain: float | None = None
        self._publish_gauges()

    @property
    def backlog(self) -> int:
        return self._schedule.backlog

    def submit(self, records: Iterable[Record], position: int, source: int = 0) -> None:
        """Takes committed records. `position` is that of the last one, and comes back in a `Progress`."""
        self._schedule.accept(records, position, source, self._now())
        self._pump()

    async def run(self) -> None:
        """Sends and saves until `stop`. Cancelling it is as safe as a crash, and saves nothing more."""
        self._started = self._sending = True
        try:
            # httpx imports anyio's backend at first use, which the first page would have to wait for.
            await anyio.lowlevel.checkpoint()
            self._pump()
            while self._drain is None:
                await self._changed.wait()
                await asyncio.sleep(SAVE_DELAY)
                self._changed.clear()
                if not await self._save() and self._drain is None:
                    self._changed.set()
                    await asyncio.sleep(SAVE_RETRY)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._drain):
                    while self._sends:
                        await asyncio.wait(self._sends)
            await self._halt()
            await self._save()
        finally:
            await self._halt()
            await asyncio.gather(*(sender.close() for sender in self._senders.values()))
            self._finished.set()

    async def stop(self, drain: float = 5.0) -> None:
        """Gives what is due up to `drain` seconds to be sent, and saves the rest for the next start."""
        self._drain = drain
        self._changed.set()
        await asyncio.sleep(0)  # A task for `run` that was only just created has now started.
        if self._started:
            await self._finished.wait()

    def _now(self) -> int:
        # A wall clock that is set back would hold every retry up by as much.
        return round((self._epoch + time.monotonic()) * SECOND)

    def _pump(self) -> None:
        if self._sending:
            now = self._now()
            for message in self._schedule.take_due(now):
                task = asyncio.create_task(self._deliver(message))
                self._sends.add(task)
                task.add_done_callback(self._sends.discard)
            if self._alarm is not None:
                self._alarm.cancel()
            if (wake := self._schedule.next_wake) is not None:
                self._alarm = asyncio.get_running_loop().call_later(max(wake - now, 1) / SECOND, self._pump)
        if self._schedule.has_progress:
            self._changed.set()

    async def _deliver(self, message: Message) -> None:
        answer = await attempt(self._senders[message.channel], message)
        now = self._now()
        self._schedule.finish(message, answer, now)
        self._pump()
        self._metrics.attempts.labels(message.channel, answer.status).inc()
        if answer.status == "taken":
            self._metrics.delay.labels(message.channel).observe((now - message.queued_at) / SECOND)
            if message.channel in self._failing:
                self._failing.discard(message.channel)
                log.info("Channel %s takes messages again.", message.channel)
        elif answer.status != "rejected" and message.channel not in self._failing:
            self._failing.add(message.channel)
            log.warning("Channel %s is failing, and will be tried again: %s.", message.channel, answer.detail)

    async def _halt(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._sending = False
        for task in self._sends:
            task.cancel()
        await asyncio.gather(*self._sends, return_exceptions=True)

    async def _save(self) -> bool:
        """Stores what an earlier call could not, and then what is new."""
        try:
            if self._unsaved is not None:
                await self._store(self._unsaved)
                self._unsaved = None
            if self._schedule.has_progress:
                self._unsaved = self._schedule.take_progress()
                for result in self._unsaved.results:
                    self._report(result)
                await self._store(self._unsaved)
                self._unsaved = None
        except Exception as error:  # noqa: BLE001 - whatever ails the store, pages must keep going out.
            log.warning("Could not save the progress of deliveries, so some may be repeated after a restart: %r", error)
            return False
        return True

    def _report(self, result: Result) -> None:
        self._metrics.results.labels(result.channel or "", result.status).inc()
        if result.status in ("failed", "rerouted"):
            log.error("The %s of action %r on %s: %s.", result.message, result.action, result.channel, result.detail)
        elif result.status == "unrouted" and self._settings.routes:
            log.warning("No route takes the page of action %r in scope %r.", result.action, result.scope)

    def _publish_gauges(self) -> None:
        schedule = self._schedule
        self._metrics.backlog.set_function(lambda: schedule.backlog)
        self._metrics.open_pages.set_function(lambda: schedule.open_pages)
        self._metrics.oldest.set_function(lambda: max(self._now() - (schedule.oldest or self._now()), 0) / SECOND)


async def attempt(sender: Sender, message: Message) -> Answer:
    try:
        return await sender.send(message)
    except Exception as error:  # noqa: BLE001 - one sender's fault must not stop the others.
        # Only its type is told: its text can hold the channel's URL.
        return Answer("busy", f"the sender raised {type(error).__name__}")

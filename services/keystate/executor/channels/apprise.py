"""Pages through Apprise: Slack, PagerDuty, mail and the rest."""

import asyncio
import logging
import re
from typing import Any

import apprise

from keystate.executor.blocking import HANGING, BlockingCalls
from keystate.executor.channels.http import status_of
from keystate.executor.pages.wording import word
from keystate.executor.queues import Answer
from keystate.executor.settings.model import Channel
from keystate.executor.stored import Message
from keystate.messages.times import SECOND, format_duration

_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")


def _only_the_status(record: logging.LogRecord) -> bool:
    status = _STATUS.search(record.getMessage())
    record.msg, record.args, record.exc_info = status[0] if status else "", None, None
    return status is not None


# Apprise and the libraries under it log URLs and payloads, secrets and all.
logging.getLogger("apprise").propagate = False
logging.getLogger("apprise").addFilter(_only_the_status)
for _library in ("urllib3", "oauthlib", "requests_oauthlib"):
    logging.getLogger(_library).setLevel(logging.ERROR)


def load_service(url: str) -> Any:
    """The service that an Apprise URL names, or None if it names none."""
    # With a time-out of its own, Apprise sends from one small pool, which a single service that hangs would fill.
    asset = apprise.AppriseAsset(async_mode=False, http_redirects=False, service_timeout=0)
    return apprise.Apprise.instantiate(url, asset=asset)


class AppriseSender:
    def __init__(self, channel: Channel, console_url: str | None) -> None:
        self._channel = channel
        self._console_url = console_url
        self._calls = BlockingCalls()

    async def send(self, message: Message) -> Answer:
        if self._calls.exhausted:
            return Answer("busy", HANGING)
        try:
            async with asyncio.timeout(self._channel.timeout / SECOND * len(message.page_ids)):
                return await self._calls.call(lambda: self._deliver(message))
        except TimeoutError:
            return Answer("busy", f"no answer within {format_duration(self._channel.timeout)}")

    async def close(self) -> None:
        """Apprise keeps no connection."""

    def _deliver(self, message: Message) -> Answer:
        for page_id in message.page_ids:
            service = self._service(page_id)
            answer = self._notify(service, message)
            if answer.status != "taken" or not hasattr(service, "dedup"):
                break
        return answer

    def _notify(self, service: Any, message: Message) -> Answer:
        wording = word(message, self._console_url)
        link = f"\n{wording.link}" if wording.link else ""
        if wording.link and hasattr(service, "dedup") and getattr(service, "click", "") is None:
            service.click = wording.link  # PagerDuty has a field for it, beside the summary.
        room = service.body_maxlen - len(wording.title) - 2
        if len(link) + min(len(wording.body), room // 2) > room:
            link = ""  # A link that is cut leads nowhere, and a page that is too long is refused.
        room = max(room - len(link), 1)
        body = wording.body if len(wording.body) <= room else f"{wording.body[: room - 1]}…"
        result = apprise.Apprise(service, asset=service.asset).notify(
            title=wording.title,
            body=body + link,
            # Declared as text, it is escaped for each service that renders HTML or Markdown.
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=_type_of(message),
        )
        with result:
            if result:
                return Answer("taken")
            codes = [int(code) for entry in result.logs() for code in _STATUS.findall(entry.message)]
        detail = f"{service.service_name} did not take it"
        # A service with several recipients fails once for each. It is tried again if any of them may yet take it.
        answers = [Answer(status_of(code) if code >= 300 else "busy", f"{detail} (HTTP {code})") for code in codes]
        order = ("busy", "denied", "rejected")
        return min(answers, key=lambda answer: order.index(answer.status), default=Answer("busy", detail))

    def _service(self, page_id: str) -> Any:
        """A service of its own for each message, as they are sent from several threads."""
        service = load_service(self._channel.url)
        service.redirects = False
        service.socket_connect_timeout = service.socket_read_timeout = self._channel.timeout / SECOND
        if hasattr(service, "dedup"):
            # PagerDuty and its like would otherwise open a new incident for each update, and one for the resolve.
            service.dedup, service.action = page_id, "map"
        return service


def _type_of(message: Message) -> apprise.NotifyType:
    if message.kind == "resolve":
        return apprise.NotifyType.SUCCESS
    return apprise.NotifyType.FAILURE if message.action.tier == 3 else apprise.NotifyType.WARNING

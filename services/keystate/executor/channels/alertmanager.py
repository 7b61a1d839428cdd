"""Pages as alerts in Prometheus Alertmanager, whose routes and silences then apply."""

import time
from typing import Any

import httpx
import msgspec

from keystate.executor.channels.http import Poster
from keystate.executor.pages.wording import one_line, word
from keystate.executor.queues import Answer
from keystate.executor.settings.model import Channel, name_of
from keystate.executor.stored import Message, Tally
from keystate.messages.times import HOUR, MINUTE, SECOND, format_time, parse_time

PATH = "/api/v2/alerts"
OPEN_FOR = HOUR
"""Past the latest refresh. It is long so that an outage of ours does not read as everything having recovered."""
FINAL_FOR = 15 * MINUTE
"""An alert that no resolve will follow must outlast Alertmanager's `group_wait` and `group_interval`."""


class AlertmanagerSender:
    def __init__(self, channel: Channel, console_url: str | None) -> None:
        url = httpx.URL(channel.url)
        self._poster = Poster(channel, url.copy_with(path=url.path.rstrip("/").removesuffix(PATH) + PATH))
        self._console_url = console_url
        self._open_for = max(OPEN_FOR, 4 * (channel.refresh_every or 0))

    async def send(self, message: Message) -> Answer:
        now = round(time.time() * SECOND)
        alerts = [self._alert(message, page_id, now) for page_id in message.page_ids]
        return await self._poster.post(msgspec.json.encode(alerts))

    async def close(self) -> None:
        await self._poster.close()

    def _alert(self, message: Message, page_id: str, now: int) -> dict[str, Any]:
        action, tally = message.action, message.tally or Tally()
        wording = word(message, self._console_url)
        lasts = 0 if message.kind == "resolve" else FINAL_FOR if action.final else self._open_for
        # Labels are an alert's identity, so they hold only what stays the same from the page to its resolve.
        labels = {
            "alertname": name_of(action),
            "source": "keystate",
            "scope": action.scope,
            "owner": action.owner,
            "severity": "critical" if action.tier == 3 else "warning",
            "tier": str(action.tier),
            "causes": ",".join(sorted(action.causes)),
            "run": one_line(action.run) if action.run and tally.group is None else None,
            "page": page_id,
        }
        annotations = {
            "summary": wording.title,
            "description": wording.body,
            "count": str(tally.count),
            "runbook_url": action.runbook,
            "link": wording.link,
        }
        return {
            "labels": {name: value for name, value in labels.items() if value},
            "annotations": {name: value for name, value in annotations.items() if value},
            # Alertmanager refuses an alert that ends before it starts, which another machine's clock could cause.
            "startsAt": format_time(min(parse_time(action.time), now - 1)),
            "endsAt": format_time(now + lasts),
            **({"generatorURL": wording.link} if wording.link else {}),
        }

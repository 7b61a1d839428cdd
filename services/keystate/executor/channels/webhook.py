"""Pages to a webhook and instructions to an agent's command URL, signed as Standard Webhooks."""

import hmac
import time
from base64 import b64encode
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from keystate.executor.channels.http import Poster
from keystate.executor.pages.wording import word
from keystate.executor.queues import Answer
from keystate.executor.settings.model import Channel
from keystate.executor.stored import Message


class WebhookSender:
    def __init__(self, channel: Channel, console_url: str | None) -> None:
        self._keys = channel.signing_keys
        self._console_url = console_url
        self._poster = Poster(channel, httpx.URL(channel.url))

    async def send(self, message: Message) -> Answer:
        body = msgspec.json.encode(self._body(message))
        return await self._poster.post(body, signed(message.id, body, self._keys, int(time.time())))

    async def close(self) -> None:
        await self._poster.close()

    def _body(self, message: Message) -> Any:
        if message.tally is None:
            return message.action
        wording = word(message, self._console_url)
        return {
            **msgspec.to_builtins(message.closing or message.action),
            "text": wording.text,
            "link": wording.link,
            "page": {"id": message.action.id, "message": message.kind, **msgspec.to_builtins(message.tally)},
        }


def signed(message_id: str, body: bytes, keys: tuple[bytes, ...], now: int) -> dict[str, str]:
    # Dots part the signed content, so the standard allows none in an id.
    header_id = quote(message_id, safe=":/").replace(".", "%2E")
    headers = {"webhook-id": header_id, "webhook-timestamp": str(now)}
    if keys:
        content = f"{header_id}.{now}.".encode() + body
        headers["webhook-signature"] = " ".join(
            "v1," + b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys
        )
    return headers

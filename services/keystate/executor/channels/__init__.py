"""The senders: each makes one attempt at one message, and says how it went."""

from typing import Protocol

from keystate.executor.channels.alertmanager import AlertmanagerSender
from keystate.executor.channels.webhook import WebhookSender
from keystate.executor.queues import Answer
from keystate.executor.settings.model import Channel
from keystate.executor.stored import Message


class Sender(Protocol):
    async def send(self, message: Message) -> Answer: ...
    async def close(self) -> None: ...


def open_sender(channel: Channel, console_url: str | None) -> Sender:
    if channel.type == "apprise":
        from keystate.executor.channels.apprise import AppriseSender  # An extra.

        return AppriseSender(channel, console_url)
    if channel.type == "alertmanager":
        return AlertmanagerSender(channel, console_url)
    return WebhookSender(channel, console_url)

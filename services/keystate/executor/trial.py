"""A test page: one attempt on each channel, with no retry, grouping or fallback to hide a fault."""

import asyncio
from collections.abc import Iterable

from msgspec.structs import replace

from keystate.executor.channels import open_sender
from keystate.executor.pages.grouping import cleared
from keystate.executor.queues import Answer
from keystate.executor.service import attempt
from keystate.executor.settings.model import Channel, Settings
from keystate.executor.stored import Message, Tally
from keystate.messages.records import ActionRecord
from keystate.messages.times import format_time, parse_time


def trial_action(action_id: str, scope: str, owner: str | None, tier: int, name: str, now: int) -> ActionRecord:
    return ActionRecord(
        time=format_time(now),
        scope=scope,
        run="notify-test",
        id=action_id,
        policy=name,
        type="takeover" if tier == 3 else "alert",
        tier=tier,
        attempt=1,
        target=None,
        command="TEST",
        parameters={},
        reason="This is a test, sent by `keystate notify test`. Nothing is wrong.",
        rules=None,
        owner=owner,
    )


async def try_channels(settings: Settings, names: Iterable[str], action: ActionRecord) -> list[tuple[Message, Answer]]:
    tried = await asyncio.gather(*(_try(settings.channels[name], settings, action) for name in dict.fromkeys(names)))
    return [each for answers in tried for each in answers]


async def _try(channel: Channel, settings: Settings, action: ActionRecord) -> list[tuple[Message, Answer]]:
    sender = open_sender(channel, settings.console_url)
    answers = []
    try:
        for message in _messages(channel, action):
            answer = await attempt(sender, message)
            answers.append((message, answer))
            if answer.status != "taken":
                break
    finally:
        await sender.close()
    return answers


def _messages(channel: Channel, action: ActionRecord) -> list[Message]:
    now = parse_time(action.time)
    page = Message(source=0, id=action.id, channel=channel.name, kind="page", action=action, queued_at=now)
    if channel.type == "agent":
        # No agent acts on an alert, and a dry run says so twice.
        return [replace(page, kind="instruction", action=replace(action, type="alert", tier=0, dry_run=True))]
    page.tally = Tally()
    if channel.type == "alertmanager":
        # It tells nobody of an alert that is resolved within its `group_wait`, so this one is left to expire.
        return [replace(page, action=replace(action, final=True))]
    closing = cleared(action, "the test is over", now)
    return [page, replace(page, id=f"{action.id}-resolve", kind="resolve", closing=closing, tally=Tally(open=0))]

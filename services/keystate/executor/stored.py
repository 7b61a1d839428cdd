"""What the executor must remember across a restart, and the account of what has changed since it was last saved."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from keystate.executor.results import Change, MessageKind, Progress, Result, ResultStatus
from keystate.messages.records import ActionRecord, ClearedRecord, ResolvedRecord
from keystate.messages.times import format_time

VERSION = 1
Closing = ResolvedRecord | ClearedRecord


class StoredError(Exception):
    """The stored deliveries are from a newer version, or damaged. Nothing was changed."""


class Tally(Struct, kw_only=True, gc=False):
    """How a page stood when a message about it was written."""

    count: int = 1
    open: int = 1
    runs: tuple[str, ...] = ()
    group: str | None = None
    aliases: tuple[str, ...] = ()


class Message(Struct, tag="message", kw_only=True, omit_defaults=True, gc=False):
    """One thing to send on one channel."""

    source: int
    id: str
    """The same on every attempt. For an instruction or a first page it is the action's."""
    channel: str
    kind: MessageKind
    action: ActionRecord
    queued_at: int
    order: int = 0
    home: str | None = None
    """The channel that its page was routed to, which differs from `channel` on a fallback."""
    tally: Tally | None = None
    closing: Closing | None = None

    @property
    def key(self) -> str:
        return f"message/{self.home or ''}/{self.channel}/{self.id}"

    @property
    def page_key(self) -> str:
        return page_key(self.home or "", self.action.id)

    @property
    def page_ids(self) -> tuple[str, ...]:
        """The ids that a receiver which keeps pages by id must apply this to."""
        return (self.action.id, *(self.tally.aliases if self.tally and self.kind == "resolve" else ()))


class Page(Struct, tag="page", kw_only=True, omit_defaults=True, gc=False):
    """What people were told of one action, and of all that joined it. It has that action's id."""

    source: int
    home: str
    channels: list[str]
    """Its home, then each fallback that has taken it."""
    action: ActionRecord
    group: str | None
    joined_at: int
    update_at: int
    runs: list[str]
    count: int = 1
    told: int = 1
    closing: Closing | None = None
    closed: bool = False
    aliases: tuple[str, ...] = ()
    """The other ids under which it may have been sent before a crash."""

    @property
    def key(self) -> str:
        return page_key(self.home, self.action.id)


class Member(Struct, tag="member", kw_only=True, omit_defaults=True, gc=False):
    """An action that keeps a page open. It is stored with its own source, which may move without the page's."""

    source: int
    home: str
    page: str
    action: ActionRecord
    maybe_paged: bool = False
    """Under its own id. That becomes an alias only once it is over: until then another process may page under it."""

    @property
    def key(self) -> str:
        return f"member/{self.home}/{self.action.id}"

    @property
    def page_key(self) -> str:
        return page_key(self.home, self.page)


Item = Message | Page | Member
_decode = msgspec.json.Decoder[Item](Item).decode


def page_key(home: str, action: str) -> str:
    return f"page/{home}/{action}"


def read_item(value: bytes) -> Item:
    if value and value[0] > VERSION:
        raise StoredError(
            f"The stored deliveries have format {value[0]}, and this keystate reads up to {VERSION}. "
            "Run the newer keystate that wrote them."
        )
    try:
        return _decode(value[1:])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoredError(f"A stored delivery is damaged ({error}). Restore the data from a backup.") from None


class Journal:
    """Collects changes between two saves. What comes and goes within one, as most messages do, is never written."""

    def __init__(self) -> None:
        self.positions: dict[int, int] = {}
        self._saved: set[tuple[int, str]] = set()
        self._changed: dict[tuple[int, str], Item | None] = {}
        self._results: list[Result] = []

    def __bool__(self) -> bool:
        return bool(self.positions or self._changed or self._results)

    def restore(self, stored: Iterable[bytes]) -> list[Item]:
        items: dict[str, Item] = {}
        for item in sorted(map(read_item, stored), key=lambda item: (item.key, item.source)):
            self._saved.add((item.source, item.key))
            # An alert about the whole cluster can have been parked under two sources by two processes.
            if items.setdefault(item.key, item).source != item.source:
                self.delete(item)
        return list(items.values())

    def put(self, item: Item) -> None:
        self._changed[item.source, item.key] = item

    def delete(self, item: Item) -> None:
        place = item.source, item.key
        if place in self._saved:
            self._changed[place] = None
        else:
            self._changed.pop(place, None)

    def note(
        self,
        action: ActionRecord,
        source: int,
        now: int,
        status: ResultStatus,
        *,
        channel: str | None = None,
        page: str | None = None,
    ) -> Result:
        result = Result(
            time=format_time(now),
            action=action.id,
            scope=action.scope,
            run=action.run,
            channel=channel,
            message="page",
            status=status,
            page=page,
            source=source,
        )
        self._results.append(result)
        return result

    def conclude(self, message: Message, status: ResultStatus, now: int, attempts: int, detail: str | None) -> None:
        result = self.note(message.action, message.source, now, status, channel=message.channel)
        result.message, result.attempts, result.detail = message.kind, attempts, detail

    def take(self) -> Progress:
        writes, deletes = [], []
        for place, item in self._changed.items():
            if item is None:
                self._saved.discard(place)
                deletes.append(Change(*place, None))
            else:
                self._saved.add(place)
                writes.append(Change(*place, bytes([VERSION]) + msgspec.json.encode(item)))
        # A store that is cut off halfway has then repeated something, and lost nothing.
        progress = Progress(self.positions, writes + deletes, self._results)
        self.positions, self._changed, self._results = {}, {}, []
        return progress

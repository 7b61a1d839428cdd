"""Records as a timeline for people."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence

from keystate.cli.output.terminal import columns, paint, printable, wants_color
from keystate.cli.output.wording import Wording, counted, wording
from keystate.messages.records import ActionRecord, GateRecord, Record, RejectedRecord, RunRecord
from keystate.messages.spend import SPEND, spend_text

_NARROWEST = 40
_WIDEST_RUN = 44


def describe_record(record: Record) -> str:
    """One plain line, without its time or run."""
    said = wording(record)
    return printable(f"{said.headline}: {said.detail}" if said.detail else said.headline)


class Timeline:
    """Keep one for a stream of records: it leaves out what repeats, and counts for `summary`.

    `color` and `width` default to what standard output can show. Lines are wrapped only for a terminal.
    """

    def __init__(self, color: bool | None = None, width: int | None = None) -> None:
        self.color = wants_color() if color is None else color
        self.width = width or (shutil.get_terminal_size().columns if sys.stdout.isatty() else None)
        self._day = ""
        self._scope: str | None = None
        self._last = ("", "")
        self._run_width = 0
        self._runs = 0
        self._outcomes: Counter[str] = Counter()
        self._actions: Counter[str] = Counter()
        self._troubles: Counter[str] = Counter()
        self._spent = dict.fromkeys(SPEND, 0.0)

    def make_room(self, coming: Sequence[Record]) -> None:
        """Widens the column of runs ahead of time, so that it does not jump."""
        scope = self._scope or next((record.scope for record in coming if record.seq is not None), None)
        widest = max((columns(_run(record, scope)) for record in coming), default=0)
        self._run_width = max(self._run_width, min(widest, _WIDEST_RUN))

    def lines(self, record: Record) -> list[str]:
        self._count(record)
        lines = self._heading(record)
        run = _run(record, self._scope)
        self._run_width = max(self._run_width, min(columns(run), _WIDEST_RUN))
        clock = record.time[11:23].replace(".000", "    ")
        margin = f"{clock}  {run}{' ' * (self._run_width - columns(run))}  "
        # On a screen, the records of one moment read as a group. In a file each line stands alone, for grep.
        repeated = self.width is not None and (clock, run) == self._last and not lines
        self._last = (clock, run)
        indent = columns(margin)
        first, *rest = self._body(wording(record), indent)
        lines.append((" " * indent if repeated else paint(margin, "dim", self.color)) + first)
        lines.extend(" " * (indent + 2) + line for line in rest)
        return lines

    def summary(self) -> list[str]:
        """What the records so far come to."""
        live = self._runs - self._outcomes.total()
        runs = [*(f"{count:,} {outcome}" for outcome, count in self._outcomes.most_common())]
        runs += [f"{live:,} still open"] if live > 0 else []
        actions = [f"{count:,} {kind}" for kind, count in self._actions.most_common()]
        parts = [
            counted(self._runs, "run") + (f": {', '.join(runs)}" if runs else ""),
            counted(self._actions.total(), "action") + (f": {', '.join(actions)}" if actions else ""),
            *(counted(count, trouble) for trouble, count in self._troubles.items()),
        ]
        if spent := spend_text(self._spent):
            parts.append(f"Spend{' of the ended runs' if live > 0 else ''}: {spent}")
        return ["", paint(". ".join(parts) + ".", "bold", self.color)]

    def _heading(self, record: Record) -> list[str]:
        day = record.time[:10]
        named = self._scope is None and record.seq is not None
        if day == self._day and not named:
            return []
        gap = [""] if self._day else []
        self._day = day
        if named:
            self._scope = record.scope
        return [*gap, paint(f"{day} UTC" + (f" · {printable(self._scope)}" if self._scope else ""), "bold", self.color)]

    def _body(self, said: Wording, indent: int) -> list[str]:
        headline, detail = printable(said.headline), printable(said.detail)
        first = paint(f"{said.mark} {headline}", said.style, self.color)
        room = max(self.width - indent - 3, _NARROWEST) if self.width else None
        if room is None or columns(headline) + columns(detail) + 2 <= room:
            lines = [f"{first}  {self._detail(detail, said)}" if detail else first]
        else:
            lines = [first, *(self._detail(line, said) for line in textwrap.wrap(detail, room))]
        for note in map(printable, said.notes):
            lines.extend(paint(line, "dim", self.color) for line in (textwrap.wrap(note, room) if room else [note]))
        return lines

    def _detail(self, text: str, said: Wording) -> str:
        return paint(text, "" if "bold" in said.style or "red" in said.style else "dim", self.color)

    def _count(self, record: Record) -> None:
        if isinstance(record, RunRecord) and record.summary:
            for name in SPEND:
                self._spent[name] += record.summary.own(name)
        match record:
            case RunRecord(status="started"):
                self._runs += 1
            case RunRecord(status="ended", outcome="success"):
                self._outcomes["verified" if record.verified else "successful but not verified"] += 1
            case RunRecord(status="ended"):
                self._outcomes["failed" if record.outcome == "failure" else str(record.outcome)] += 1
            case ActionRecord():
                self._actions["dry run" if record.dry_run else record.type] += 1
            case GateRecord(allowed=False):
                self._troubles["gate refusal"] += 1
            case RejectedRecord():
                self._troubles["rejected event"] += 1


def _run(record: Record, first_scope: str | None) -> str:
    """The heading names the first scope, so only runs of others need theirs."""
    if record.scope in (None, first_scope):
        return printable(record.run or "")
    return printable(f"{record.scope}/{record.run or ''}")

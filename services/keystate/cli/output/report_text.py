"""Shows sections in a terminal. Everything is passed as `Text`, so nothing in a history is read as markup."""

import sys
from collections.abc import Iterable
from enum import StrEnum

import msgspec
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from keystate.analysis.display.parts import NOTHING, Card, Cell, Remark, Section, Table, estimate, interval
from keystate.analysis.statistics import Rate
from keystate.cli.output.terminal import printable, write

_STYLES = {"plain": "", "good": "green", "warn": "yellow", "bad": "red"}
_ROWS = 15
_PIPE_WIDTH = 160


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def show(title: str, sections: Iterable[Section]) -> None:
    console = Console(highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    with console.capture() as shown:
        _print(console, title, sections)
    write("".join(f"{line.rstrip()}\n" for line in shown.get().splitlines()))


def show_json(report: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        print(printable(note), file=sys.stderr)


def _print(console: Console, title: str, sections: Iterable[Section]) -> None:
    console.print(Text(printable(title), "bold underline"), soft_wrap=True)
    for section in sections:
        console.print()
        if section.title:
            console.print(Text(printable(section.title), "bold"))
        for remark in section.remarks:
            console.print(_text(remark), soft_wrap=not console.is_terminal)
        for number, card in enumerate(section.cards, 1):
            _print_card(console, number, card)
        for table in section.tables:
            if table.rows:
                console.print(Padding(_table(table), (1, 0, 0, 1), expand=False))
        if section.caution:
            console.print(Text(printable(section.caution), "dim"), soft_wrap=not console.is_terminal)
    console.print()


def _print_card(console: Console, number: int, card: Card) -> None:
    console.print(Text(printable(f"{number}. {card.title}"), "bold"), soft_wrap=not console.is_terminal)
    for line in (" ".join(card.evidence), card.advice, f"Example runs: {', '.join(card.runs)}"):
        console.print(Padding(Text(printable(line)), (0, 0, 0, 3), expand=False))
    if card.rule:
        console.print("   To be alerted, paste this under `policies:` in the scope file.")
        for line in card.rule.split("\n"):
            console.print(Text(line, "cyan"), soft_wrap=True)
        console.print(Padding(Text(card.backtest), (0, 0, 0, 3), expand=False))
    console.print()


def _table(table: Table) -> RichTable:
    left_out = len(table.rows) - _ROWS
    shown = RichTable(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 1, 0, 0),
        title=Text(printable(table.title), "italic") if table.title else None,
        title_justify="left",
        caption=f"and {left_out:,} more, in --format json" if left_out > 0 and not table.whole else None,
        caption_justify="left",
    )
    for header in table.headers:
        shown.add_column(Text(printable(header)), overflow="fold")
    for row in table.rows if table.whole else table.rows[:_ROWS]:
        shown.add_row(*map(_text, row))
    return shown


def _text(cell: Cell) -> Text:
    if isinstance(cell, Rate):
        if not cell.total:
            return Text(NOTHING)
        return Text.assemble(f"{cell.count:,}/{cell.total:,} {estimate(cell)} ", (f"({interval(cell)})", "dim"))
    if isinstance(cell, Remark):
        return Text.assemble((printable(cell.text), _STYLES[cell.tone]), printable(f" {cell.detail}".rstrip()))
    return Text(f"{cell:,}" if isinstance(cell, int) else printable(cell))

"""Writes settings into the text of a scope file, and leaves every other character as it was."""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from keystate.analysis.tuning.knobs import Bound, find
from keystate.analysis.tuning.search import Setting
from keystate.rules.problems import Place
from keystate.rules.syntax.nodes import Node

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_DIFF_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Edit(NamedTuple):
    place: Place
    length: int
    text: str


def written(number: float) -> str:
    return f"{number + 0.0:.12g}"


def edits_of(setting: Setting, root: Node) -> Iterator[Edit]:
    knob = setting.knob
    move = setting.threshold - knob.alarm.number
    if move:
        yield _moved(knob.alarm, move)
    # `failed` lies beyond the threshold and `recovered` short of it. One that would be passed keeps its distance.
    for bound in (knob.failed, knob.recovered):
        if bound and move and (setting.threshold > bound.number if bound.above else setting.threshold < bound.number):
            yield _moved(bound, move)
    if setting.worsen != knob.worsen:
        yield _worsen(root.at(["states", knob.name]), setting.worsen)


def _moved(bound: Bound, move: float) -> Edit:
    return Edit(bound.place, bound.length, written(round(bound.number + move, 12)))


def _worsen(state: Node, worsen: int) -> Edit:
    if node := find(state, "hysteresis", "worsen"):
        return Edit(node.place(), node.end - node.start, str(worsen))
    key = state.at(["criteria"]).key or state
    quote = '"' if state.source.text[key.start] == '"' else ""
    entry = f"{quote}worsen{quote}: {worsen}"
    hysteresis = state.child("hysteresis")
    if hysteresis is None:
        return _inserted(state, key, f"{quote}hysteresis{quote}: {{{entry}}}")
    if not hysteresis.value:
        return Edit(hysteresis.place(), 1, "{" + entry)
    return _inserted(hysteresis, next(iter(hysteresis.value.values())).key, entry)


def _inserted(mapping: Node, before: Node, entry: str) -> Edit:
    place = before.place()
    first_on_line = not mapping.source.text[before.start - place.column + 1 : before.start].strip()
    comma = "," if mapping.source.text[mapping.end - 1 : mapping.end] == "{" else ""
    return Edit(place, 0, entry + comma + ("\n" + " " * (place.column - 1) if first_on_line else " "))


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The text may have a byte order mark and any line ends, which places do not count."""
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    lines = _LINE.findall(text.removeprefix(mark))
    newline = "\r\n" if "\r\n" in text else "\n"
    for place, length, new in sorted(edits, key=lambda edit: -edit.place.column):
        line, start = lines[place.line - 1], place.column - 1
        lines[place.line - 1] = line[:start] + new.replace("\n", newline) + line[start + length :]
    return mark + "".join(lines)


def unified_diff(path: Path, before: str, after: str) -> str:
    """For `git apply` or `patch -p1` in the working directory, or `patch FILE` anywhere."""
    here, file = Path.cwd(), path.resolve()
    name = file.relative_to(here if file.is_relative_to(here) else file.anchor).as_posix()
    # `patch` takes a name with a space only if a tab ends it.
    name += "\t" if " " in name else ""
    lines = difflib.unified_diff(_DIFF_LINE.findall(before), _DIFF_LINE.findall(after), f"a/{name}", f"b/{name}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)

"""Reads YAML or JSON into nodes, within limits.

The tree is built from the parser's events rather than by its loader, so that an alias bomb or a deep nest is refused
before it is built, and no tag can construct an object.
"""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from keystate.messages.encoding import GZIP_ERRORS, decode_text, plain_lines, unzipped
from keystate.rules.problems import Place, Problem, Problems, RulesError, quoted
from keystate.rules.syntax.nodes import Node, Source

MOST_BYTES = 512 * 1024
MOST_NODES = 50_000
MOST_CHARACTERS = 1_000_000
MOST_NESTING = 64
MOST_STORED = 4 * MOST_BYTES  # As UTF-32. The limit itself is on the text as UTF-8.
TOO_LARGE = f"the file is larger than {MOST_BYTES // 1024} KiB. Split it, or shorten its schemas"

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}(?:_[0-9]{3}){0,30}")
_BASED_INTEGER = re.compile(r"0x[0-9a-fA-F]{1,80}|0o[0-7]{1,100}")
_DECIMAL = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:timestamp")
_CORE_TAGS = (*_TEXT_TAGS, *(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")))
_DIRECTIVE = re.compile(r"^%YAML[ \t].*", re.MULTILINE)
_QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
_ADVICE = {
    "mapping values are not allowed": "Check the indentation, and put quotes around a text that contains ': '",
    "expected ',' or": "Close the bracket, or put quotes around a text that contains , [ ] { or }",
    "end of stream": "Close the quote or bracket that is still open",
    "could not find expected ':'": "Write each entry as `key: value`, with a space after the colon",
    "expected <block end>": "Line it up with the entries beside it; a text that starts with a quote or [ needs quotes",
    "character '`'": "Remove the ``` lines of Markdown, or put quotes around a text that starts with `",
    "cannot start any token": "Put quotes around a text that starts with this character",
    "escape": "Use single quotes around a text that contains a backslash",
}


class _Unreadable(Exception):
    def __init__(self, index: int, message: str) -> None:
        self.index, self.message = index, message


class _PastLimit(_Unreadable):
    """No other way of reading its white space would help."""


def read_text(path: Path, content: bytes | None = None) -> str:
    """The text of a file, or of its `content`, however it was saved. Raises `RulesError`."""
    line = 1
    try:
        # One byte past the limit is enough, so that neither an endless pipe nor a gzip bomb is read to its end.
        with path.open("rb") if content is None else io.BufferedReader(io.BytesIO(content)) as file:
            raw = unzipped(file).read(MOST_STORED + 1)
        if len(raw) <= MOST_STORED:
            return decode_text(raw)
        message = TOO_LARGE
    except GZIP_ERRORS:
        message = "the gzip data is damaged or cut short. Copy the file again"
    except OSError as error:
        message = f"cannot be read: {error.strerror}. Check the path and its permissions"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"these bytes are not text in {error.encoding}. Save the file as UTF-8"
    raise RulesError([Problem(str(path), line, 1, message)])


def read_document(text: str, problems: Problems, path: str) -> Node | None:
    """Gives None, and reports why, if nothing can be made of the text."""
    if len(text) > MOST_BYTES or len(text.encode(errors="replace")) > MOST_BYTES:
        problems.error(Place(path), TOO_LARGE)
        return None
    source = Source(path, plain_lines(text))
    try:
        try:
            return _Reader(source, source.text, problems).document()
        except _Unreadable as error:
            if isinstance(error, _PastLimit) or ("\t" not in text and "\xa0" not in text):
                raise
            return _Reader(source, _with_plain_spaces(source.text), problems).document()
    except _Unreadable as error:
        problems.error(source.place(error.index), error.message)
        return None


class _Reader:
    def __init__(self, source: Source, text: str, problems: Problems) -> None:
        self._source, self._problems = source, problems
        self._events = _parse(text, source)
        self._anchors: dict[str, Node] = {}
        self._nodes = self._characters = 0

    def document(self) -> Node:
        root = None
        for event in self._events:
            if not isinstance(event, events.NodeEvent):
                continue
            node = self._node(event, 0)
            if node.value is not None and root is not None:
                raise _Unreadable(node.start, "a second document begins here. Give each its own file")
            root = root if node.value is None else node
        return root or Node(None, self._source, 0, 0)

    def _node(self, event: Any, depth: int) -> Node:
        start = event.start_mark.index
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise _Unreadable(start, f"no anchor &{event.anchor} is complete before this alias. Define it first")
            return self._copy(self._anchors[event.anchor], depth, start)
        node = Node(None, self._source, start, event.end_mark.index)
        if event.tag is not None and str(event.tag) not in _CORE_TAGS:
            self._problems.error(
                node.place(), f"the tag {quoted(str(event.tag))} is not allowed. Remove it; to negate, write `not`"
            )
        self._count(event.value if isinstance(event, events.ScalarEvent) else None, depth, start)
        if isinstance(event, events.ScalarEvent):
            node.value = _scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            node.value = [self._node(item, depth + 1) for item in self._members()]
        else:
            node.value = self._entries(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _entries(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        written: dict[str, Node] = {}
        for event in self._members():
            key = self._node(event, depth)
            value = self._node(next(self._events), depth)
            if isinstance(key.value, dict | list):
                self._problems.error(key.place(), "a key must be a text. Put quotes around it")
                continue
            if not isinstance(key.value, str):
                key.value = getattr(event, "value", str(key.value))
            value.key = key
            if value.value is None:
                value.start = value.end = key.start
            if key.value == "<<" and not getattr(event, "style", None):
                entries |= {name: node for name, node in self._merged(value).items() if name not in written}
            elif key.value in written:
                line = written[key.value].place().line
                self._problems.error(key.place(), f"{quoted(key.value)} is already given on line {line}. Keep only one")
            else:
                entries[key.value], written[key.value] = value, key
        return entries

    def _merged(self, node: Node) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for part in node.value if isinstance(node.value, list) else [node]:
            if isinstance(part.value, dict):
                merged |= {name: child for name, child in part.value.items() if name not in merged}
            else:
                self._problems.error(node.place(), "only maps can be merged. Follow `<<:` with the alias of a map")
        return merged

    def _copy(self, node: Node, depth: int, alias: int) -> Node:
        value = node.value
        self._count(value, depth, alias)
        if isinstance(value, dict):
            self._count("".join(value), depth, alias)
            value = {key: self._copy(child, depth + 1, alias) for key, child in value.items()}
        elif isinstance(value, list):
            value = [self._copy(child, depth + 1, alias) for child in value]
        return replace(node, value=value)

    def _count(self, value: object, depth: int, index: int) -> None:
        self._nodes += 1
        self._characters += len(value) if isinstance(value, str) else 0
        if depth > MOST_NESTING:
            raise _PastLimit(index, f"this is nested more than {MOST_NESTING} levels deep. Flatten it")
        if self._nodes > MOST_NODES or self._characters > MOST_CHARACTERS:
            raise _PastLimit(
                index,
                f"with its aliases written out, the file has more than {MOST_NODES:,} values or "
                f"{MOST_CHARACTERS:,} characters. Repeat less, or split it",
            )


def _with_plain_spaces(text: str) -> str:
    """Turns each tab and no-break space outside quotes into a space, so that positions stay.

    Where some lines start with a tab and others with spaces, their order would depend on the width of a tab: there
    the indentation is kept, and refused.
    """
    mixed = re.search(r"^ +[^\s#]", text, re.MULTILINE)
    kept = _QUOTED + (r"|^[ \t]+(?=[^\s#])" if mixed else "")
    return re.sub(f"({kept})|[ \t\xa0]+", lambda found: found[1] or " " * len(found[0]), text, flags=re.MULTILINE)


def _parse(text: str, source: Source) -> Iterator[Any]:
    # Every file is read as YAML 1.2, whatever it declares. Positions must not move.
    text = _DIRECTIVE.sub(lambda directive: "#" + directive[0][1:], text)
    parser = YAML(typ="safe", pure=True)
    try:
        yield from parser.parse(text)
    except ReaderError as error:
        character = ascii(text[error.position])
        raise _Unreadable(error.position, f"the character {character} cannot stand in YAML. Delete it") from None
    except MarkedYAMLError as error:
        raise _explained(error, source) from None
    except (YAMLError, ValueError, OverflowError) as error:
        raise _Unreadable(parser.reader.index, f"not valid YAML: {error}. Check its escapes and tags") from None


def _explained(error: Any, source: Source) -> _Unreadable:
    """The parser may leave out any part of its error: the problem, its context, or the place of either."""
    mark, problem = error.problem_mark or error.context_mark, error.problem or error.context or "it cannot be read"
    index = mark.index if mark else 0
    line = source.text[source.text.rfind("\n", 0, index) + 1 : index + 1]
    if "\\t" in problem or (line.startswith("\t") and "block" in (error.context or "")):
        return _Unreadable(index, "YAML does not allow a tab here. Indent with spaces")
    advice = next((advice for sign, advice in _ADVICE.items() if sign in problem), "Check quotes and indentation")
    has_context = error.problem and error.context and error.context_mark
    context = f" ({error.context} from line {error.context_mark.line + 1})" if has_context else ""
    return _Unreadable(index, f"not valid YAML: {problem}{context}. {advice}")


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.style or str(event.tag) in _TEXT_TAGS:
        try:
            # JSON writes a character past U+FFFF as two escapes.
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise _Unreadable(event.start_mark.index, "this has half of a \\u escape pair. Complete it") from None
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _BASED_INTEGER.fullmatch(text):
        return int(text, 0)
    if _DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text

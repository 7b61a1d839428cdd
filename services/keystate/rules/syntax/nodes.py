"""A YAML document as a tree that knows where each of its parts was written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from keystate.rules.problems import Place

Location = Sequence[str | int]
"""The keys and indexes that lead to a node."""

_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_QUOTED_CHARACTER = {
    '"': re.compile(r"\\x..|\\u....|\\U........|\\.|.", re.DOTALL),
    "'": re.compile(r"''|.", re.DOTALL),
}
_CHARACTER = re.compile(r".", re.DOTALL)
_ESCAPED_SPACE = re.compile(r"\\(?:[\sntrvfNLP_]|(?:x|u00)(?:20|0[9a-dA-D]))")


@dataclass(frozen=True, slots=True)
class Source:
    path: str
    text: str

    def place(self, index: int) -> Place:
        return Place(self.path, self.text.count("\n", 0, index) + 1, index - self.text.rfind("\n", 0, index))


@dataclass(slots=True)
class Node:
    value: Any
    """A scalar, a list of nodes, or a dict of nodes by text."""
    source: Source
    start: int
    end: int
    key: "Node | None" = None
    origin: "Node | None" = None
    """The entry of `use` that brought it here from a pattern."""
    stand_in: bool = False
    """It takes the place of something whose fault has been reported."""

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    def child(self, step: str | int) -> "Node | None":
        if isinstance(self.value, dict):
            return self.value.get(str(step))
        if isinstance(self.value, list) and isinstance(step, int) and step < len(self.value):
            return self.value[step]  # type: ignore[no-any-return]
        return None

    def trail(self, location: Location) -> "list[Node]":
        """The nodes on the way to a location, as far as they exist."""
        nodes = [self]
        for step in location:
            if (child := nodes[-1].child(step)) is None:
                break
            nodes.append(child)
        return nodes

    def at(self, location: Location) -> "Node":
        return self.trail(location)[-1]

    def place(self, offset: int | None = None) -> Place:
        """Where it begins or, for a text, where the character at `offset` was written."""
        if offset is None or not isinstance(self.value, str):
            return self.source.place(self.start)
        # Folding and quoting change only white space and escapes, so the other characters can be counted off.
        wanted = sum(not character.isspace() for character in self.value[:offset])
        index = self.start
        for count, index in enumerate(self._written_characters()):
            if count == wanted:
                return self.source.place(index)
        return self.source.place(index)

    def _written_characters(self) -> Iterator[int]:
        text = self.source.text
        properties = _PROPERTIES.match(text, self.start, self.end)
        start = properties.end() if properties else self.start
        style = text[start : start + 1]
        if style in ("|", ">"):
            start = text.find("\n", start) + 1 or self.end
        elif style in _QUOTED_CHARACTER:
            start += 1
        for match in _QUOTED_CHARACTER.get(style, _CHARACTER).finditer(text, start, self.end):
            if not match[0].isspace() and not _ESCAPED_SPACE.fullmatch(match[0]):
                yield match.start()

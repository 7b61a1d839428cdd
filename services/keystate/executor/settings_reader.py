"""Takes values out of a YAML file, and collects every problem with its line and column.

The file can hold secrets, so no problem quotes a value unless it is plainly a name.
"""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from keystate.executor import secrets
from keystate.executor.settings import SettingsError

T = TypeVar("T")
LONGEST_FILE = 256 * 1024
MOST_VALUES = 50_000
_WORD = re.compile(r"[\w-]{1,24}")


class Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._problems: set[tuple[int, int, str]] = set()
        self._values = 0

    def open(self) -> Node:
        try:
            root: Node | None = YAML(typ="safe", pure=True).compose(self._text())
        except (YAMLError, AssertionError, RecursionError) as error:
            # The parser's own message shows the line, secret and all.
            mark = getattr(error, "problem_mark", None)
            place = f"{mark.line + 1}:{mark.column + 1}" if mark else "1:1"
            raise SettingsError(
                f"{self.path}:{place}: this is not one valid YAML document. "
                "Indent with spaces, and quote a value that starts with a symbol or holds ': '"
            ) from None
        if root is None:
            raise SettingsError(f"{self.path}:1:1: the file is empty. It needs `version: 1` and `channels`")
        return root

    def object_to(self, node: Node, problem: str) -> None:
        self._problems.add((node.start_mark.line + 1, node.start_mark.column + 1, problem))

    def raise_problems(self) -> None:
        if self._problems:
            lines = (f"{self.path}:{line}:{column}: {text}" for line, column, text in sorted(self._problems))
            raise SettingsError("\n".join(lines))

    def pairs(self, node: Node | None) -> list[tuple[Node, Node]]:
        if node is None or _is_null(node):
            return []
        if not isinstance(node, MappingNode):
            self.object_to(node, "expected a map here, with `key: value` on each line")
            return []
        found: dict[str, tuple[Node, Node]] = {}
        for key, value in self._counted(node):
            if not isinstance(key, ScalarNode):
                self.object_to(key, "a key must be plain text")
            elif key.value in found:
                self.object_to(key, f"this key is already on line {found[key.value][0].start_mark.line + 1}. Keep one")
            else:
                found[key.value] = key, value
        return list(found.values())

    def fields(self, node: Node, known: Collection[str], required: Collection[str] = ()) -> dict[str, Node]:
        found = {}
        for key, value in self.pairs(node):
            if key.value in known:
                found[key.value] = value
            else:
                self.object_to(key, unknown("key", key.value, known))
        if isinstance(node, MappingNode) or _is_null(node):
            for name in required:
                if name not in found:
                    self.object_to(node, f"`{name}` is missing here. Add it")
        return found

    def items(self, node: Node | None) -> list[Node]:
        """A list, or one value in its place."""
        if node is None:
            return []
        return self._counted(node) if isinstance(node, SequenceNode) else [node]

    def value(self, node: Node | None, parse: Callable[[str], T]) -> T | None:
        if node is None:
            return None
        if not isinstance(node, ScalarNode) or _is_null(node):
            self.object_to(node, "expected one value here")
            return None
        try:
            return parse(node.value.strip())
        except ValueError as error:
            self.object_to(node, str(error))
            return None

    def values(self, node: Node | None, parse: Callable[[str], T]) -> tuple[T, ...]:
        return tuple(value for item in self.items(node) if (value := self.value(item, parse)) is not None)

    def secret(self, node: Node | None, parse: Callable[[str], T]) -> T | None:
        """A value, or `{env: NAME}` or `{file: PATH}` in its place."""
        if not isinstance(node, MappingNode):
            return self.value(node, lambda text: parse(_not_a_variable(text)))
        given = self.fields(node, ("env", "file"))
        if len(given) != 1:
            self.object_to(node, "give either {env: NAME} or {file: PATH}")
            return None
        if "env" in given:
            return self.value(given["env"], lambda name: parse(secrets.from_environment(name)))
        return self.value(given["file"], lambda name: parse(secrets.from_file(self.beside(name))))

    def beside(self, name: str) -> Path:
        return self.path.parent / name

    def _counted(self, node: Node) -> list[Any]:
        # Aliases let a small file stand for a huge one.
        self._values += len(node.value)
        if self._values > MOST_VALUES:
            raise SettingsError(f"{self.path}:1:1: the file expands to over {MOST_VALUES:,} values. Use fewer aliases")
        return list(node.value)

    def _text(self) -> str:
        try:
            with self.path.open("rb") as file:
                content = file.read(LONGEST_FILE + 1)
        except OSError as error:
            raise SettingsError(f"{self.path}: cannot read the notification settings: {error.strerror}") from None
        if len(content) > LONGEST_FILE:
            raise SettingsError(f"{self.path}:1:1: the file is over {LONGEST_FILE // 1024} KiB. Is it the right one?")
        try:
            return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except UnicodeDecodeError:
            return content.decode("cp1252", errors="replace")


def unknown(what: str, given: str, known: Collection[str]) -> str:
    named = f" {given!r}" if _WORD.fullmatch(given) else ""
    if close := get_close_matches(given.lower(), known, n=1):
        return f"unknown {what}{named}. Did you mean {close[0]!r}?"
    return f"unknown {what}{named}. " + (f"Use one of: {', '.join(known)}" if known else "None is defined")


def _is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


def _not_a_variable(text: str) -> str:
    if re.search(r"\$\{\w+\}|^\$[A-Z_]+$", text):
        raise ValueError("variables are not expanded in a value. Put all of it in one, and write {env: NAME}")
    return text

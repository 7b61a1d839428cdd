"""Takes values out of the settings file, and collects every problem with its line and column.

The file can hold secrets, so no problem quotes a value unless it is plainly a name.
"""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from keystate.executor.settings import secrets
from keystate.executor.settings.model import SettingsError
from keystate.rules.problems import Problems, suggestion
from keystate.rules.syntax.document import MOST_BYTES, read_document
from keystate.rules.syntax.encoding import decode_text
from keystate.rules.syntax.nodes import Node

T = TypeVar("T")
_WORD = re.compile(r"[\w-]{1,24}")
# YAML reads an unquoted secret that starts with * or ! as an alias or a tag, and its complaint would name it.
_NAMES_A_VALUE = re.compile(r"no anchor &|the tag |tag handle")


class Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._problems = Problems()

    def open(self) -> Node:
        try:
            with self.path.open("rb") as file:
                text = decode_text(file.read(4 * MOST_BYTES + 4))
        except OSError as error:
            raise SettingsError(f"{self.path}: cannot read the notification settings: {error.strerror}") from None
        except UnicodeDecodeError:
            raise SettingsError(f"{self.path}:1:1: this is not a text file. Save it as UTF-8") from None
        root = read_document(text, self._problems, str(self.path))
        if root is None:
            raise self.error()
        return root

    @property
    def has_problems(self) -> bool:
        return self._problems.errors > 0

    def error(self) -> SettingsError:
        lines = (
            f"{problem.path}:{problem.line}:{problem.column}: put quotes around a value that starts with * or !"
            if _NAMES_A_VALUE.search(problem.message)
            else str(problem)
            for problem in self._problems.in_order()
        )
        return SettingsError("\n".join(lines))

    def object_to(self, node: Node, problem: str) -> None:
        self._problems.error(node.place(), problem)

    def object_to_key(self, node: Node, problem: str) -> None:
        self.object_to(node.key or node, problem)

    def entries(self, node: Node | None) -> dict[str, Node]:
        if node is None or node.value is None:
            return {}
        if isinstance(node.value, dict):
            return node.value
        self.object_to(node, "expected a map here, with `key: value` on each line")
        return {}

    def fields(self, node: Node, known: Collection[str], required: Collection[str] = ()) -> dict[str, Node]:
        given = self.entries(node)
        for name, value in given.items():
            if name not in known:
                self.object_to_key(value, unknown("key", name, known))
        for name in required:
            if name not in given and isinstance(node.value, dict | None):
                self.object_to_key(node, f"`{name}` is missing here. Add it")
        return {name: value for name, value in given.items() if name in known}

    def items(self, node: Node | None) -> list[Node]:
        """A list, or one value in its place."""
        if node is None:
            return []
        return node.value if isinstance(node.value, list) else [node]

    def value(self, node: Node | None, parse: Callable[[str], T]) -> T | None:
        if node is None:
            return None
        if isinstance(node.value, dict | list | None):
            self.object_to(node, "expected one value here")
            return None
        # As it was written: a token of digits keeps its leading zeros.
        text = node.value if isinstance(node.value, str) else node.source.text[node.start : node.end].split()[-1]
        try:
            return parse(text.strip())
        except ValueError as error:
            self.object_to(node, str(error))
            return None

    def values(self, node: Node | None, parse: Callable[[str], T]) -> tuple[T, ...]:
        return tuple(value for item in self.items(node) if (value := self.value(item, parse)) is not None)

    def secret(self, node: Node | None, parse: Callable[[str], T]) -> T | None:
        """A value, or `{env: NAME}` or `{file: PATH}` in its place."""
        if node is None or not isinstance(node.value, dict):
            return self.value(node, lambda text: parse(_not_a_variable(text)))
        if list(node.value) == ["env"]:
            return self.value(node.value["env"], lambda name: parse(secrets.from_environment(name)))
        if list(node.value) == ["file"]:
            return self.value(node.value["file"], lambda name: parse(secrets.from_file(self.beside(name))))
        self.object_to(node, "give a value, {env: NAME} or {file: PATH}")
        return None

    def beside(self, name: str) -> Path:
        return self.path.parent / name


def unknown(what: str, given: str, known: Collection[str]) -> str:
    named = f" {given!r}" if _WORD.fullmatch(given) else ""
    return f"unknown {what}{named}. {suggestion(given, known)}"


def _not_a_variable(text: str) -> str:
    if re.search(r"\$\{\w+\}|^\$[A-Z_]+$", text):
        raise ValueError("variables are not expanded in a value. Put all of it in one, and write {env: NAME}")
    return text

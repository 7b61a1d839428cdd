"""Adds the states and policies of the patterns that a scope pulls in with `use`."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from keystate.rules.compile.findings import Findings
from keystate.rules.problems import Problem, RulesError, quoted, suggestion
from keystate.rules.syntax import sections
from keystate.rules.syntax.document import MOST_CHARACTERS, MOST_NODES, read_document
from keystate.rules.syntax.nodes import Node
from keystate.rules.syntax.validation import validate

MOST_USES = 100
_CHOICES = {"any_given", "first_given"}
_PLACEHOLDER = re.compile(r"\$\{([^{}$]*)\}")


@cache
def built_in_patterns() -> Mapping[str, str]:
    files = sorted((Path(__file__).parents[1] / "patterns").glob("*.yaml"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


def apply_patterns(findings: Findings, own: Mapping[str, str]) -> dict[str, str]:
    """Replaces `use` in the tree by what it stands for. Gives the text of each pattern used."""
    listed = findings.root.value.pop("use", None)
    if listed is None or listed.value is None:
        return {}
    entries = listed.value if isinstance(listed.value, list) else [listed]
    if len(entries) > MOST_USES:
        findings.error_at(listed, f"a scope can use at most {MOST_USES} patterns. Split it")
        return {}
    expansion = _Expansion(findings, own)
    for entry in entries:
        expansion.add(entry)
    return expansion.texts


class _Expansion:
    def __init__(self, findings: Findings, own: Mapping[str, str]) -> None:
        self._findings, self._own = findings, own
        self._read: dict[str, tuple[Node, sections.PatternFile] | None] = {}
        self._nodes = self._characters = 0
        self.texts: dict[str, str] = {}

    def add(self, entry: Node) -> None:
        if not isinstance(entry.value, dict):
            entry = replace(entry, value={"pattern": entry}, key=None)
        name = validate(sections.Use, entry, self._findings).pattern
        origin = entry.at(["pattern"])
        if name not in self._own and name not in built_in_patterns():
            fix = suggestion(name, sorted({*self._own, *built_in_patterns()}))
            self._findings.error_at(origin, f"no pattern named {quoted(name)}, built in or under patterns/. {fix}")
            return
        if name not in self._read:
            self._read[name] = self._pattern(name)
        if pattern := self._read[name]:
            root, file = pattern
            arguments = self._arguments(entry, root, file)
            for key in ("states", "policies"):
                if arguments is not None and (part := root.child(key)) and part.value:
                    self._graft(key, self._filled(part, arguments, origin), origin)

    def _pattern(self, name: str) -> tuple[Node, sections.PatternFile] | None:
        own = self._own.get(name)
        self.texts[name] = built_in_patterns()[name] if own is None else own
        folder = Path("<built-in>") if own is None else Path(self._findings.root.source.path).parent / "patterns"
        root = read_document(self.texts[name], self._findings.problems, str(folder / f"{name}.yaml"))
        if root is None:
            return None
        if not isinstance(root.value, dict):
            self._findings.error_at(root, "a pattern is a map. Give it `parameters`, `states` and `policies`")
            return None
        return root, validate(sections.PatternFile, root, self._findings)

    def _arguments(self, entry: Node, root: Node, file: sections.PatternFile) -> dict[str, Node] | None:
        origin, given = entry.at(["pattern"]), entry.child("with")
        arguments: dict[str, Node] = dict(given.value or {}) if given else {}
        for name, node in arguments.items():
            if name not in file.parameters:
                fix = suggestion(name, file.parameters, "It takes none: remove `with`")
                self._findings.error_at(node.key or node, f"the pattern has no parameter {quoted(name)}. {fix}")
        for name, parameter in file.parameters.items():
            if name in arguments and arguments[name].value is not None:
                if parameter.is_list and not isinstance(arguments[name].value, list):
                    arguments[name] = replace(arguments[name], value=[arguments[name]])
                continue
            if parameter.default is not None:
                arguments[name] = self._filled(root.at(("parameters", name, "default")), {}, origin)
            elif parameter.optional:
                arguments[name] = replace(origin, value=None)
            else:
                meaning = f" ({parameter.description.rstrip('.')})" if parameter.description else ""
                self._findings.error_at(origin, f"the pattern needs {quoted(name)}{meaning}. Give it under `with`")
                arguments.pop(name, None)
        return arguments if file.parameters.keys() <= arguments.keys() else None

    def _filled(self, node: Node, arguments: Mapping[str, Node] | None, origin: Node | None) -> Node:
        """A copy of a node with its placeholders filled in. Without arguments, just a copy."""
        value = node.value
        self._count(len(value) if isinstance(value, str) else 0, origin or node)
        key = node.key and self._filled(node.key, arguments, origin)
        if isinstance(value, dict) and arguments is not None and len(value) == 1 and value.keys() <= _CHOICES:
            return replace(self._chosen(node, arguments, origin), key=key)
        if isinstance(value, dict):
            children = [self._filled(child, arguments, origin) for child in value.values()]
            value = {_as_text(child.key or child): child for child in children}
        elif isinstance(value, list):
            value = [self._filled(child, arguments, origin) for child in value]
        elif isinstance(value, str) and arguments is not None:
            if (whole := _PLACEHOLDER.fullmatch(value)) and (argument := arguments.get(whole[1])):
                # The argument keeps its own place, so that a fault in it is told where it was written.
                return replace(self._filled(argument, None, argument.origin), key=key)
            written = replace(node, origin=origin)
            value = _PLACEHOLDER.sub(lambda placeholder: self._text(placeholder, arguments, written), value)
        return replace(node, value=value, key=key, origin=origin)

    def _chosen(self, node: Node, arguments: Mapping[str, Node], origin: Node | None) -> Node:
        """A condition from those in a list whose parameters were all given: the first, or all joined by `or`."""
        [(choice, listed)] = node.value.items()
        conditions = listed.value if isinstance(listed.value, list) else [listed]
        absent = [
            [
                name
                for name in _PLACEHOLDER.findall(_as_text(part))
                if name in arguments and arguments[name].value is None
            ]
            for part in conditions
        ]
        given = [part for part, names in zip(conditions, absent, strict=True) if not names]
        if not given:
            needed = ", ".join(dict.fromkeys(name for names in absent for name in names))
            self._findings.error_at(origin or node, f"the pattern needs one of {needed}. Give it under `with`")
            return replace(node, value="false", origin=origin, stand_in=True)
        text = " or ".join(map(_as_text, given[:1] if choice == "first_given" else given))
        return self._filled(replace(given[0], value=text), arguments, origin)

    def _text(self, placeholder: re.Match[str], arguments: Mapping[str, Node], node: Node) -> str:
        name = placeholder[1]
        if name not in arguments:
            fix = suggestion(name, arguments, "Declare it under `parameters`")
            self._findings.error_at(node, f"no parameter named {quoted(name)}. {fix}", placeholder.start())
            return "null"
        text = _as_text(arguments[name])
        self._count(len(text), node.origin or node)
        return text

    def _count(self, characters: int, entry: Node) -> None:
        self._nodes += 1
        self._characters += characters
        if self._nodes > MOST_NODES or self._characters > MOST_CHARACTERS:
            raise RulesError(
                [Problem(*entry.place(), "with its patterns written out, the scope is too large. Split it")]
            )

    def _graft(self, key: str, part: Node, origin: Node) -> None:
        root = self._findings.root
        own = root.child(key)
        if own is None or own.value is None:
            root.value[key] = part
        elif isinstance(own.value, list) and isinstance(part.value, list):
            own.value += part.value
        elif isinstance(own.value, dict) and isinstance(part.value, dict):
            for name, state in part.value.items():
                if own.value.setdefault(name, state) is not state:
                    message = f"the pattern adds a state {quoted(name)}, which exists already. Rename one of the two"
                    self._findings.error_at(origin, message)


def _as_text(node: Node) -> str:
    return node.value if isinstance(node.value, str) else json.dumps(node.plain(), ensure_ascii=False)

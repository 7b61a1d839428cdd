"""Reports a problem at its place in a scope file, or in a pattern that the file uses."""

from collections.abc import Collection, Sequence

from keystate.rules.problems import Place, Problems, quoted, suggestion
from keystate.rules.syntax.nodes import Location, Node


class Findings:
    def __init__(self, root: Node, problems: Problems) -> None:
        self.root, self.problems = root, problems

    def error(self, location: Location, message: str, offset: int | None = None) -> None:
        self.error_at(self.root.at(location), message, offset)

    def error_at(self, node: Node, message: str, offset: int | None = None) -> None:
        if not node.stand_in:
            self.problems.error(*_told(node, message, offset))

    def warn(self, location: Location, message: str, offset: int | None = None) -> None:
        self.warn_at(self.root.at(location), message, offset)

    def warn_at(self, node: Node, message: str, offset: int | None = None) -> None:
        if not node.stand_in:
            self.problems.warn(*_told(node, message, offset))

    def key(self, location: Location) -> Node:
        node = self.root.at(location)
        return node.key or node

    def known(self, location: Location, names: Sequence[str], declared: Collection[str], noun: str) -> tuple[str, ...]:
        """Those of a list of names that are declared, once each. The others are errors."""
        for index, name in enumerate(names):
            if name not in declared:
                self.error((*location, index), f"no {noun} named {quoted(name)}. {suggestion(name, declared)}")
        return tuple(name for name in dict.fromkeys(names) if name in declared)

    def identifier(self, node: Node, name: str) -> None:
        if not name.isidentifier() or len(name) > 200:
            proposal = "".join(c if f"_{c}".isidentifier() else "_" for c in name[:60])
            proposal = proposal if proposal.isidentifier() else f"_{proposal}"
            self.error_at(node, f"{quoted(name)} cannot be an id. Use letters, digits and _, as in {quoted(proposal)}")


def _told(node: Node, message: str, offset: int | None) -> tuple[Place, str]:
    """A pattern's fault is told where it is used: that is the file its user has open, and often the one at fault."""
    if node.origin is None:
        return node.place(offset), message
    return node.origin.place(), f"in the pattern, at {node.place(offset)}: {message}"

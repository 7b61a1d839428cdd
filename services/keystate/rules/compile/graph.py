"""Orders things that rest on each other, and finds the cycles that prevent it."""

from collections.abc import Iterable, Mapping, Sequence

Graph = Mapping[str, Sequence[str]]
"""For each name, the names that must come before it."""


def sort(graph: Graph) -> tuple[list[str], list[list[str]]]:
    """Gives all names, as near to the order of the file as can be, and cycles, each ending on its first name."""
    done: dict[str, None] = {}
    cycles: list[list[str]] = []
    reported: set[str] = set()
    for start in graph:
        # A stack of our own, since a chain of stages may be longer than Python's.
        trail = {} if start in done else {start: iter(graph[start])}
        while trail:
            name = next(reversed(trail))
            before = next(trail[name], None)
            if before is None:
                done[trail.popitem()[0]] = None
            elif before in trail:
                if name not in reported:
                    names = list(trail)
                    cycles.append([*names[names.index(before) :], before])
                    reported.update(cycles[-1])
            elif before not in done:
                trail[before] = iter(graph[before])
    return list(done), cycles


def ancestors(graph: Graph, order: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """For each name, all that come before it, directly or not, each after those that it follows."""
    found: dict[str, tuple[str, ...]] = {}
    for name in order:
        names: dict[str, None] = {}
        for parent in graph[name]:
            if parent not in names:
                names |= dict.fromkeys((*found.get(parent, ()), parent))
        found[name] = tuple(names)
    return found


def drawn(cycle: Sequence[str]) -> str:
    return " -> ".join(cycle)

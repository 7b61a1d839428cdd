"""Finds the way around a JSON Schema: its subschemas, and what its references lead to."""

from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import unquote

from keystate.rules.compile import graph

MOST_PARTS = 20_000
_DEEPEST = 128

TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
DEFINITIONS = ("$defs", "definitions")
ANNOTATIONS = ("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS)
_NESTED = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
)
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
KEYWORDS = (
    *("type", "enum", "const", "required", "pattern", "format", "multipleOf", "uniqueItems", "dependentRequired"),
    *("minContains", "maxContains", "contentEncoding", "contentMediaType"),
    *("$schema", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"),
    *(*REFERENCES, *ANNOTATIONS, *LOWER_BOUNDS, *UPPER_BOUNDS, *_BY_NAME, *_NESTED),
)

Steps = tuple[str | int, ...]


def children(schema: dict[str, Any]) -> Iterator[tuple[Steps, dict[str, Any]]]:
    for keyword, value in schema.items():
        inside: list[tuple[Steps, Any]] = []
        if keyword in _BY_NAME and isinstance(value, dict):
            inside = [((keyword, name), child) for name, child in value.items()]
        elif keyword in _NESTED and isinstance(value, list):
            inside = [((keyword, index), child) for index, child in enumerate(value)]
        elif keyword in _NESTED:
            inside = [((keyword,), value)]
        yield from ((steps, child) for steps, child in inside if isinstance(child, dict))


def parts(schema: Any, steps: Steps = ()) -> Iterator[tuple[Steps, dict[str, Any]]]:
    """A schema and all that are written inside it."""
    if isinstance(schema, dict):
        yield steps, schema
        for more, child in children(schema):
            yield from parts(child, (*steps, *more))


def unknown_keywords(schema: Any) -> Iterator[tuple[Steps, str]]:
    for steps, part in parts(schema):
        yield from ((steps, key) for key in part if key not in KEYWORDS and not key.startswith("x-"))


class References:
    """Resolves the references of one schema to parts of that same schema."""

    def __init__(self, root: Any) -> None:
        self._named: dict[str, Any] = {"": root}
        for _, part in parts(root):
            for keyword, prefix in (("$id", ""), ("id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")):
                if isinstance(name := part.get(keyword), str):
                    self._named.setdefault(prefix + name.rpartition("/")[2], part)

    def target(self, reference: Any) -> Any:
        """None if it cannot be found."""
        base, _, fragment = str(reference).partition("#")
        if fragment and not fragment.startswith("/"):
            return self._named.get(f"#{fragment}")
        found = self._named.get(base.rpartition("/")[2])
        for step in unquote(fragment).split("/")[1:]:
            entries = {str(index): item for index, item in enumerate(found)} if isinstance(found, list) else found
            found = entries.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(entries, dict) else None
        return found

    def targets(self, schema: dict[str, Any]) -> list[Any]:
        return [self.target(schema[keyword]) for keyword in REFERENCES if keyword in schema]


def goes_in_circles(root: Any) -> bool:
    """Whether references lead back to a part without going into the value. Checking would try every path."""
    return _has_cycle(root, _IN_PLACE)


def is_recursive(root: Any) -> bool:
    return _has_cycle(root, [keyword for keyword in KEYWORDS if keyword not in DEFINITIONS])


def _has_cycle(root: Any, through: Collection[str]) -> bool:
    references = References(root)
    known = {id(part): part for _, part in parts(root)}
    links = {}
    for number, part in known.items():
        inside = [child for steps, child in children(part) if steps[0] in through]
        links[str(number)] = [str(id(other)) for other in [*inside, *references.targets(part)] if id(other) in known]
    return bool(graph.sort(links)[1])


def unfolded_size(root: Any) -> int:
    """How many parts a value may be checked against. Like aliases, a few references can stand for billions."""
    references = References(root)
    sizes: dict[int, int] = {}

    def size(schema: Any, depth: int) -> int:
        if depth > _DEEPEST:
            return MOST_PARTS + 1
        if isinstance(schema, dict) and id(schema) not in sizes:
            sizes[id(schema)] = 1  # What a schema that refers to itself counts for, inside itself.
            inside = [child for steps, child in children(schema) if steps[0] not in DEFINITIONS]
            sizes[id(schema)] += sum(size(part, depth + 1) for part in [*inside, *references.targets(schema)])
        return sizes.get(id(schema), 1)

    return size(root, 0)

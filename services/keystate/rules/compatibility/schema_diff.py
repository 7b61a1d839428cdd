"""Classifies each difference between two JSON Schemas. What it cannot classify counts as breaking."""

import json
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from keystate.rules.schema_parts import ANNOTATIONS, DEFINITIONS, LOWER_BOUNDS, TYPES, UPPER_BOUNDS, References, parts

Kind = Literal["added", "widened", "removed", "renamed", "retyped", "newly required", "narrowed", "unclassified"]
ADDITIVE = ("added", "widened")

_OWN_RULES = ("type", "enum", "const", "properties", "required")
_COVARIANT = ("items", "additionalProperties", "propertyNames")
_CONSTRAINTS = ("pattern", "format", "multipleOf", "uniqueItems", *LOWER_BOUNDS, *UPPER_BOUNDS)
_Schema = dict[str, Any]


class Difference(NamedTuple):
    where: str
    kind: Kind
    detail: str


def diff_schemas(old: Any, new: Any) -> list[Difference]:
    """None stands for no schema, which lets everything through."""
    old, new = (True if schema is None else schema for schema in (old, new))
    return list(dict.fromkeys(_Comparison(old, new).compare(old, new, "")))


class _Comparison:
    def __init__(self, old: Any, new: Any) -> None:
        self._old, self._new = References(old), References(new)
        self._compared: set[tuple[int, int]] = set()

    def compare(self, old: Any, new: Any, where: str) -> Iterator[Difference]:
        if isinstance(old, dict) and isinstance(new, dict):
            if (id(old), id(new)) in self._compared:
                return
            self._compared.add((id(old), id(new)))
        old, new = _followed(old, self._old), _followed(new, self._new)
        if old is False or new is False:
            if old is not new:
                yield Difference(
                    where, *(("widened", "now allowed") if old is False else ("narrowed", "now forbidden"))
                )
            return
        yield from _types(old, new, where)
        yield from _values(old, new, where)
        yield from self._properties(old, new, where)
        for keyword in old | new:
            if keyword not in (*_OWN_RULES, *ANNOTATIONS, *DEFINITIONS) and not keyword.startswith("x-"):
                yield from self._keyword(keyword, old, new, where)

    def _properties(self, old: _Schema, new: _Schema, where: str) -> Iterator[Difference]:
        before, after = old.get("properties", {}), new.get("properties", {})
        required_before, required = old.get("required", []), new.get("required", [])
        added = [name for name in after if name not in before]
        renamed: dict[str, str] = {}
        for name, schema in before.items():
            at = _inside(where, name)
            if name in after:
                yield from self.compare(schema, after[name], at)
            elif twin := next((other for other in added if _bare(after[other]) == _bare(schema)), None):
                renamed[name] = added.pop(added.index(twin))
                yield Difference(at, "renamed", f"to {twin}")
            else:
                yield Difference(at, "removed", "")
        for name in added:
            if name in required_before or isinstance(old.get("additionalProperties"), dict):
                # Senders already give it, under looser terms.
                yield from self.compare(old.get("additionalProperties", True), after[name], _inside(where, name))
            elif name not in required:
                yield Difference(_inside(where, name), "added", "optional")
        for name in required:
            if name not in required_before and name not in renamed.values():
                yield Difference(_inside(where, name), "newly required", "")
        for name in required_before:
            if name not in required and name in after:
                yield Difference(_inside(where, name), "widened", "no longer required")
            elif name not in required and name not in before:
                yield Difference(_inside(where, name), "removed", "")

    def _keyword(self, keyword: str, old: _Schema, new: _Schema, where: str) -> Iterator[Difference]:
        before, after = old.get(keyword), new.get(keyword)
        if keyword in _COVARIANT and list not in (type(before), type(after)):
            at = f"{where}[]" if keyword == "items" else _inside(where, "*")
            yield from self.compare(old.get(keyword, True), new.get(keyword, True), at)
        elif keyword in _CONSTRAINTS:
            if bool(before) != bool(after) if keyword == "uniqueItems" else before != after:
                detail = f"{keyword} {_written(before)} -> {_written(after)}"
                yield Difference(where, _constraint(keyword, before, after), detail)
        elif self._unchanged(keyword, old, new):
            return
        elif keyword == "anyOf" and before and after and self._all_kept(before, after):
            if len(after) > len(before):
                yield Difference(where, "widened", "anyOf has more choices")
        elif keyword in ("anyOf", "allOf", "prefixItems") and before and after and len(before) == len(after):
            for index, pair in enumerate(zip(before, after, strict=True)):
                yield from self.compare(*pair, f"{where}[{index}]" if keyword == "prefixItems" else where)
        else:
            yield Difference(where, "unclassified", f"`{keyword}` changed")

    def _all_kept(self, before: list[Any], after: list[Any]) -> bool:
        return {_reach(choice, self._old) for choice in before} <= {_reach(choice, self._new) for choice in after}

    def _unchanged(self, keyword: str, old: _Schema, new: _Schema) -> bool:
        if keyword not in old or keyword not in new:
            return keyword == "$id"
        return _reach({keyword: old[keyword]}, self._old) == _reach({keyword: new[keyword]}, self._new)


def _followed(schema: Any, references: References) -> Any:
    """A schema with its `$ref` replaced by what it leads to, where the two can be joined. Else as it is."""
    seen: set[int] = set()
    while isinstance(schema, dict) and "$ref" in schema:
        target = references.target(schema["$ref"])
        rest = {key: value for key, value in schema.items() if key not in ("$ref", *ANNOTATIONS, *DEFINITIONS)}
        if not isinstance(target, dict) or id(target) in seen or rest.keys() & target.keys():
            break
        seen.add(id(target))
        schema = target | rest
    return {} if schema is True else schema


def _reach(schema: Any, references: References) -> str:
    """A schema and all that it refers to, as one text."""
    reached, seen = [schema], {id(schema)}
    for found in reached:
        for _, part in parts(found):
            fresh = [target for target in references.targets(part) if id(target) not in seen]
            reached += fresh
            seen.update(map(id, fresh))
    return _written([_bare(found) for found in reached])


def _types(old: _Schema, new: _Schema, where: str) -> Iterator[Difference]:
    before, after = _allowed_types(old), _allowed_types(new)
    if before != after:
        kind: Kind = "widened" if before < after else "narrowed" if "type" not in old else "retyped"
        names = [_written(schema["type"]).replace('"', "") if "type" in schema else "any" for schema in (old, new)]
        yield Difference(where, kind, f"type {names[0]} -> {names[1]}")


def _allowed_types(schema: _Schema) -> set[str]:
    given = schema.get("type", TYPES)
    types = {given} if isinstance(given, str) else set(given)
    return types | {"integer"} if "number" in types else types


def _values(old: _Schema, new: _Schema, where: str) -> Iterator[Difference]:
    before, after = _allowed_values(old), _allowed_values(new)
    if after is None:
        if before is not None:
            yield Difference(where, "widened", "no longer limited to a list of values")
    elif before is None:
        yield Difference(where, "narrowed", f"now limited to {', '.join(sorted(after))}")
    else:
        if before - after:
            yield Difference(where, "narrowed", f"no longer allows {', '.join(sorted(before - after))}")
        if after - before:
            yield Difference(where, "widened", f"also allows {', '.join(sorted(after - before))}")


def _allowed_values(schema: _Schema) -> set[str] | None:
    lists = [*([schema["enum"]] if "enum" in schema else []), *([[schema["const"]]] if "const" in schema else [])]
    return set.intersection(*(set(map(_written, values)) for values in lists)) if lists else None


def _constraint(keyword: str, before: Any, after: Any) -> Kind:
    if after is None or after is False:
        return "widened"
    if before is None or before is False:
        return "narrowed"
    if type(before) not in (int, float) or type(after) not in (int, float):
        return "unclassified"
    if keyword == "multipleOf":
        return "widened" if Fraction(str(before)) % Fraction(str(after)) == 0 else "narrowed"
    return "widened" if (after < before) == (keyword in LOWER_BOUNDS) else "narrowed"


def _bare(schema: Any) -> Any:
    return (
        {key: value for key, value in schema.items() if key not in ANNOTATIONS} if isinstance(schema, dict) else schema
    )


def _inside(where: str, name: str) -> str:
    return f"{where}.{name}" if where else name


def _written(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)

"""Counts a document's values with libyaml, which is far quicker than the parser that reads them.

libyaml knows only YAML 1.1, so it builds nothing and judges no syntax. It just spares a file that is past the limit
the seconds that the real parser would take to get there.
"""

import yaml  # type: ignore[import-untyped]


def first_value_past(text: str, most: int, deepest: int) -> int | None:
    """The index of the value after the first `most`. None if there is none, or something else is wrong before it."""
    if not yaml.__with_libyaml__:
        return None
    count = depth = 0
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            count += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if count > most:
                return int(event.start_mark.index)
            if depth > deepest + 1:
                break
    except (yaml.YAMLError, ValueError):
        pass
    return None

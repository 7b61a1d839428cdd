"""Grafana's JSON for the few kinds of panel that the dashboards use."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

Json = dict[str, Any]

SOURCE = {"type": "influxdb", "uid": "keystate"}
COLUMNS = 24
EACH_INTERVAL = "GROUP BY time($__interval)"
LAST_VALUE = {"calcs": ["lastNotNull"], "fields": "", "values": False}
LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom"}
# The time range is the two hours around the row. The linking dashboard's own may be zoomed in to a few seconds.
RUN_LINK = {
    "title": "Open this run",
    "url": "/d/keystate-run?var-scope=${__data.fields.scope:percentencode}&var-run=${__value.raw:percentencode}"
    "&time=${__value.time}&time.window=7200000",
}
LINKED = {"run": {"links": [RUN_LINK]}}


def where(*variables: str, time: str = "$timeFilter") -> str:
    """A variable only ever enters a query as an escaped pattern, so a run's id cannot end a quote."""
    return "WHERE " + " AND ".join([*(f'"{name}" =~ /^${{{name}:regex}}$/' for name in variables), time])


def dashboard(
    name: str,
    title: str,
    description: str,
    rows: Sequence[tuple[int, Sequence[Json]]],
    *,
    variables: Sequence[Json] = (),
    annotations: Sequence[Json] = (),
    since: str = "1h",
) -> Json:
    """Each row is a height, and the panels that share its width."""
    panels: list[Json] = []
    top = 0
    for height, row in rows:
        width = COLUMNS // len(row)
        for index, panel in enumerate(row):
            place = {"x": index * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, **panel, "gridPos": place})
        top += height
    return {
        "uid": f"keystate-{name}",
        "title": title,
        "description": description,
        "tags": ["keystate"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "10s",
        "time": {"from": f"now-{since}", "to": "now"},
        "links": [{"type": "dashboards", "title": "keystate", "tags": ["keystate"], "keepTime": True}],
        "templating": {"list": list(variables)},
        "annotations": {"list": list(annotations)},
        "panels": panels,
    }


def variable(name: str, query: str) -> Json:
    choice = {"multi": True, "includeAll": True, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
    common = {"type": "query", "name": name, "label": name.capitalize(), "datasource": SOURCE, "refresh": 2}
    return {**common, "query": query, **choice}


def text_box(name: str) -> Json:
    """Unlike a list, it keeps a linked value. Grafana replaces a value that is not in a list with the list's first."""
    return {"type": "textbox", "name": name, "label": name.capitalize(), "query": ""}


def annotation(name: str, color: str, query: str) -> Json:
    """The query gives `title` and `text`. Grafana shows them as HTML, so they must not hold what agents sent."""
    columns = {"titleColumn": "title", "textColumn": "text", "tagsColumn": ""}
    target = {"refId": "Anno", "query": query, "rawQuery": True, "fromAnnotations": True, **columns}
    return {"name": name, "datasource": SOURCE, "enable": True, "iconColor": color, "target": target}


def steps(first: str, *later: tuple[float, str]) -> Json:
    """Colours by value, each from its bound upwards."""
    bounds = [{"value": None, "color": first}, *({"value": value, "color": color} for value, color in later)]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": bounds}}


def words(colors: Mapping[str, str], names: Mapping[str, str] | None = None) -> Json:
    options = {value: {"color": color, "text": (names or {}).get(value, value)} for value, color in colors.items()}
    return {"mappings": [{"type": "value", "options": options}]}


def stat(title: str, about: str, query: str, **field: Any) -> Json:
    options = {"reduceOptions": LAST_VALUE, "colorMode": "value", "graphMode": "none", "textMode": "value"}
    return _panel("stat", title, about, {title: query}, options, {**steps("text"), "noValue": "0", **field})


def ranking(title: str, about: str, alias: str, query: str, **field: Any) -> Json:
    options = {"reduceOptions": LAST_VALUE, "orientation": "horizontal", "displayMode": "basic"}
    # Without a display name, Grafana leaves the name off a bar that is alone.
    field = {**steps("orange"), "min": 0, "displayName": "${__series.name}", **field}
    return _panel("bargauge", title, about, {alias: query}, options, field)


def graph(
    title: str,
    about: str,
    queries: Mapping[str, str],
    *,
    draw: str = "line",
    colors: Mapping[str, str] | None = None,
    **field: Any,
) -> Json:
    """`queries` are by the names of their series, in which `$tag_NAME` stands for a tag."""
    styles: dict[str, Json] = {
        "line": {"drawStyle": "line", "spanNulls": 60_000},
        "steps": {"drawStyle": "line", "lineInterpolation": "stepAfter", "showPoints": "always", "spanNulls": True},
        "bars": {"drawStyle": "bars", "fillOpacity": 80, "stacking": {"mode": "normal", "group": "A"}},
    }
    field = {"color": {"mode": "palette-classic"}, "custom": styles[draw], **field}
    fixed = {name: {"color": {"mode": "fixed", "fixedColor": color}} for name, color in (colors or {}).items()}
    options = {"legend": LEGEND, "tooltip": {"mode": "multi", "sort": "desc"}}
    return _panel("timeseries", title, about, queries, options, field, fixed) | {"maxDataPoints": 120}


def timeline(title: str, about: str, alias: str, query: str, **field: Any) -> Json:
    options = {"mergeValues": True, "showValue": "auto", "rowHeight": 0.85, "legend": {**LEGEND, "showLegend": False}}
    field = {"color": {"mode": "fixed", "fixedColor": "transparent"}, "custom": {"fillOpacity": 80}, **field}
    return _panel("state-timeline", title, about, {alias: query}, options, field)


def table(title: str, about: str, query: str, columns: Mapping[str, Json] | None = None, *, timed: bool = True) -> Json:
    panel = _panel("table", title, about, {"": query}, {"showHeader": True}, {"custom": {"inspect": True}}, columns)
    panel["targets"][0]["resultFormat"] = "table"
    if not timed:
        # Grafana gives the columns of GROUP BY in a different order at each refresh.
        tags = re.findall(r'"(\w+)"', query.partition("GROUP BY")[2])
        options = {"excludeByName": {"Time": True}, "indexByName": {tag: index for index, tag in enumerate(tags)}}
        panel["transformations"] = [{"id": "organize", "options": options}]
    return panel


def time_span(title: str, about: str, first: str, last: str, link: Json) -> Json:
    """One row, `from` the earliest time that the queries give `to` the latest, with a second to spare at each end."""

    def padded(name: str, column: str, operator: str) -> Json:
        binary = {
            "left": {"matcher": {"id": "byName", "options": column}},
            "operator": operator,
            "right": {"fixed": "1000"},
        }
        return {"id": "calculateField", "options": {"mode": "binary", "binary": binary, "alias": name}}

    panel = _panel(
        "table", title, about, {"first": first, "last": last}, {}, {"unit": "dateTimeAsIso", "links": [link]}
    )
    for target in panel["targets"]:
        target["resultFormat"] = "table"
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "reduce", "options": {"reducers": ["min", "max"], "fields": {"id": "byName", "options": "Time"}}},
        padded("from", "Min", "-"),
        padded("to", "Max", "+"),
        {"id": "filterFieldsByName", "options": {"include": {"names": ["from", "to"]}}},
    ]
    return panel


def colored(settings: Json) -> Json:
    """For a column of a table."""
    return {**settings, "custom.cellOptions": {"type": "color-text"}}


def _panel(
    kind: str,
    title: str,
    about: str,
    queries: Mapping[str, str],
    options: Json,
    field: Json,
    by_name: Mapping[str, Json] | None = None,
) -> Json:
    targets = [
        {
            "refId": chr(ord("A") + index),
            "alias": alias,
            "query": query,
            "rawQuery": True,
            "resultFormat": "time_series",
        }
        for index, (alias, query) in enumerate(queries.items())
    ]
    overrides = [
        {
            "matcher": {"id": "byName", "options": name},
            "properties": [{"id": setting, "value": value} for setting, value in settings.items()],
        }
        for name, settings in (by_name or {}).items()
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "targets": targets,
        "options": options,
        "fieldConfig": {"defaults": field, "overrides": overrides},
    }

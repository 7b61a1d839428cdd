"""The queries in grafana/dashboards/, filled in as Grafana would."""

import json
import re
import time

from scripts.dashboards import FOLDER


def dashboards():
    return [json.loads(file.read_bytes()) for file in sorted(FOLDER.glob("*.json"))]


def targets(dashboard):
    """Each query with the name of what it feeds."""
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            yield f"variable {variable['name']}", variable
    for annotation in dashboard["annotations"]["list"]:
        yield f"annotation {annotation['name']}", annotation["target"]
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield f"panel {panel['title']} {target['refId']}", target


def filled(query, **chosen):
    """A variable that is not chosen stands at "All"."""

    def pattern(found):
        value = chosen.get(found[1])
        return ".*" if value is None else re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value)

    query = query.replace("$timeFilter", "time >= now() - 1h AND time <= now()")
    query = re.sub(r"\$\{__(from|to)\}", str(int(time.time() * 1000)), query)
    query = query.replace("$__interval_ms", "30000").replace("$__interval", "30s")
    return re.sub(r"\$\{(\w+):regex\}", pattern, query)

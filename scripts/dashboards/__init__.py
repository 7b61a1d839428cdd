"""The source of grafana/dashboards/. After a change, run `python -m scripts.dashboards`."""

import json
from pathlib import Path

from scripts.dashboards.fleet import FLEET
from scripts.dashboards.objectives import OBJECTIVES
from scripts.dashboards.pipeline import PIPELINE
from scripts.dashboards.run import RUN
from scripts.dashboards.traffic import TRAFFIC

FOLDER = Path(__file__).parents[2] / "grafana" / "dashboards"


def files() -> dict[Path, str]:
    dashboards = {"fleet": FLEET, "run": RUN, "traffic": TRAFFIC, "pipeline": PIPELINE, "objectives": OBJECTIVES}
    return {FOLDER / f"{name}.json": json.dumps(model, indent=1) + "\n" for name, model in dashboards.items()}

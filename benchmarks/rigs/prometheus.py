"""Real Prometheus and Alertmanager. JSON is YAML, so their settings are written from plain data."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import httpx

from scripts.programs import locate
from scripts.servers import Process, answers, free_port


class Prometheus(Process):
    """Scrapes one target and evaluates one group of rules, both every `interval` seconds."""

    def __init__(
        self, folder: Path, target: str, rules: Sequence[dict[str, str]], interval: int, alertmanager: str | None = None
    ) -> None:
        self.port = free_port()
        settings = {
            "global": {"scrape_interval": f"{interval}s", "evaluation_interval": f"{interval}s"},
            "scrape_configs": [{"job_name": "agents", "static_configs": [{"targets": [target]}]}],
            "rule_files": [_written(folder / "rules.yml", {"groups": [{"name": "states", "rules": rules}]})],
        }
        if alertmanager:
            settings["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}
        command = [
            locate("prometheus"),
            f"--config.file={_written(folder / 'prometheus.yml', settings)}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]
        super().__init__(command, folder / "prometheus.log", lambda: answers(self.port, "/-/ready"))

    def query(self, expression: str) -> list[dict[str, Any]]:
        url = f"http://127.0.0.1:{self.port}/api/v1/query"
        response = httpx.get(url, params={"query": expression}, timeout=120, trust_env=False)
        return response.raise_for_status().json()["data"]["result"]


class Alertmanager(Process):
    """Posts each alert to the webhook at once, with no `group_wait`."""

    def __init__(self, folder: Path, webhook: str) -> None:
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        settings = {
            "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook}]}],
        }
        command = [
            locate("alertmanager"),
            f"--config.file={_written(folder / 'alertmanager.yml', settings)}",
            f"--storage.path={folder / 'alertmanager'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]
        super().__init__(command, folder / "alertmanager.log", lambda: answers(port, "/-/ready"))


def exposition(readings: Iterable[tuple[str, str, float]]) -> bytes:
    """One gauge for each run and state."""
    return "".join(f'reading{{run="{run}",state="{state}"}} {value}\n' for run, state, value in readings).encode()


def _written(file: Path, settings: object) -> str:
    file.write_text(json.dumps(settings))
    return str(file)

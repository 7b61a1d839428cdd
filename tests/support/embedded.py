"""The real embedded server, as a process on a free port."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import httpx

from keystate.cli.remote import run_path
from tests.support.servers import Process, free_port

KEYSTATE = [sys.executable, "-m", "keystate"]


def eventually(look, within=60):
    """Polls until `look()` is truthy, and gives that."""
    deadline = time.monotonic() + within
    while not (seen := look()):
        assert time.monotonic() < deadline, f"still {seen!r} after {within} s"
        time.sleep(0.03)
    return seen


def clean_environment(**added):
    return {name: value for name, value in os.environ.items() if not name.startswith("KEYSTATE_")} | added


def keystate(*arguments, **environment):
    """Runs a command to its end."""
    command = [*KEYSTATE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=clean_environment(**environment))


class Server:
    """`rules` is a scope's text, or a path. Its data and port outlive `stop`, `kill`, `start` and `restart`."""

    def __init__(self, folder, rules, *flags, env=None):
        folder = Path(folder)
        self.data = folder / "data"
        self.rules = rules
        if isinstance(rules, str):
            self.rules = folder / "rules" / "scope.yaml"
            self.rules.parent.mkdir(parents=True, exist_ok=True)
            self.rules.write_text(rules)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        watched = self.rules.parent if isinstance(rules, str) else rules
        command = [*KEYSTATE, "serve", "--rules", watched, "--data", self.data, "--port", self.port, *flags]
        environment = clean_environment(**env or {})
        self.process = Process([*map(str, command)], folder / "server.log", "keystate is serving on", environment)
        self.start, self.stop, self.kill = self.process.start, self.process.stop, self.process.kill
        self.restart, self.freeze, self.thaw = self.process.restart, self.process.freeze, self.process.thaw
        self.log = self.process.output

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.http.close()
        self.kill()

    @property
    def pid(self):
        return self.process.pid

    def send(self, *events):
        """Posts events with `wait`, and gives their records."""
        response = self.http.post("/v1/events?wait=true", json=events)
        assert response.status_code == 200, response.text
        assert not response.json()["rejected"], response.text
        return response.json()["records"]

    def get(self, path, **parameters):
        response = self.http.get(path, params=parameters or None)
        assert response.status_code == 200, response.text
        return response.json()

    def standing(self, scope, run):
        return self.get(run_path(scope, run))

    def actions(self, scope, run, **parameters):
        return self.get(f"{run_path(scope, run)}/actions", **parameters)["actions"]

    def records(self, scope, run, kind=None):
        found, after = [], 0
        while after is not None:
            page = self.get(f"{run_path(scope, run)}/records", after=after)
            found += [record for record in page["records"] if kind in (None, record["kind"])]
            after = page["next"]
        return found

    def exported(self, *flags):
        done = keystate("export", "--data", self.data, *flags)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.split("\n") if line]

"""No container is started here. The Compose file is read by docker-compose, and held against the CLI."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML

from keystate.cli.main import app
from keystate.history.influx import InfluxSettings
from keystate.registry.etcd import EtcdSettings
from keystate.runtime.cluster.settings import KafkaSettings
from tests.support import ROOT
from tests.support.servers import require


@pytest.fixture(scope="module")
def services():
    command = [require("docker-compose"), "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def invocations(service):
    """The arguments of each `keystate` that a service runs."""
    if service.get("entrypoint"):
        return [shlex.split(found) for found in re.findall(r"keystate ([^|&;>]+)", service["command"][0])]
    return [service["command"]]


def parsed(arguments):
    """The command that these arguments reach, once they have been accepted."""
    command = typer.main.get_command(app)
    while hasattr(command, "resolve_command"):
        _, command, arguments = command.resolve_command(typer.Context(command), arguments)
    command.make_context("keystate", list(arguments))
    return command


def test_the_cli_accepts_every_command_and_variable(services, monkeypatch):
    kinds = (KafkaSettings, EtcdSettings, InfluxSettings)
    settings = {f"KEYSTATE_{field.upper()}" for kind in kinds for field in kind.model_fields}
    ours = [service for service in services.values() if "build" in service]
    assert {"collector", "engine", "executor", "recorder", "api"} <= {service["command"][-1] for service in ours}
    for service in ours:
        environment = service.get("environment", {})
        monkeypatch.setattr(os, "environ", environment)
        commands = [parsed(arguments) for arguments in invocations(service)]
        assert commands
        assert set(environment) <= settings | {option.envvar for command in commands for option in command.params}
        for kind in kinds:
            kind()


def test_servers_are_pinned_checked_and_keep_their_data(services):
    servers = [service for service in services.values() if "image" in service]
    assert len(servers) == 4
    for server in servers:
        assert re.search(r":v?\d+\.\d+\.\d+$", server["image"])
        assert server["healthcheck"]["test"]
        assert any(volume["type"] == "volume" for volume in server["volumes"])


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_grafana_finds_its_variables_and_dashboards(services):
    grafana = services["grafana"]
    provisioning = ROOT / "grafana/provisioning"
    variables = re.findall(r"\$\{(\w+)\}", (provisioning / "datasources/keystate.yaml").read_text())
    assert {name: grafana["environment"][name] for name in variables}.items() <= services["recorder"][
        "environment"
    ].items()
    mounts = {volume["target"]: Path(volume["source"]) for volume in grafana["volumes"] if volume["type"] == "bind"}
    assert all(source.is_dir() for source in mounts.values())
    provider = YAML(typ="safe").load(provisioning / "dashboards/keystate.yaml")["providers"][0]
    assert (mounts[provider["options"]["path"]] / "fleet.json").is_file()


def test_the_image_is_given_the_files_that_it_copies():
    copied = [line.split()[1:-1] for line in re.findall(r"^COPY (?!--from).*", (ROOT / "Dockerfile").read_text(), re.M)]
    sources = {source for sources in copied for source in sources}
    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / source).exists() for source in sources)

"""No container is started here. The Compose file is read by docker-compose, and held against the CLI."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.deploy.commands import unknown_variables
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


def test_the_cli_accepts_every_command_and_variable(services):
    ours = [service for service in services.values() if "build" in service]
    assert {"collector", "engine", "executor", "recorder", "api"} <= {service["command"][-1] for service in ours}
    for service in ours:
        assert invocations(service)
        assert unknown_variables(invocations(service), service.get("environment", {})) == set()


def test_links_use_an_address_that_is_published(services):
    (port,) = services["api"]["ports"]
    for name in ("demo", "executor"):
        assert services[name]["environment"]["KEYSTATE_PUBLIC_URL"] == f"http://{port['host_ip']}:{port['published']}"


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

"""No Kubernetes is started here. The chart is rendered by helm, and checked against the CLI."""

import subprocess
import tomllib
from base64 import b64decode
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from keystate.cli.commands.service import PORTS
from tests.deploy.commands import unknown_variables
from tests.support import ROOT
from tests.support.servers import require

CHART = ROOT / "helm/keystate"
PRODUCTION = ("--values", Path(__file__).with_name("production-values.yaml"))


def helm(*arguments):
    return subprocess.run([require("helm"), *arguments], capture_output=True, text=True, check=False)


def rendered(*options):
    """The manifests, by kind and name."""
    done = helm("template", "keystate", CHART, *options)
    assert done.returncode == 0, done.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in YAML(typ="safe").load_all(done.stdout) if each}


def pod_of(manifests, service):
    """The pod, its container, and the variables that it gets from the chart."""
    pod = manifests["Deployment", f"keystate-{service}"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    secrets = [manifests.get(("Secret", each["secretRef"]["name"]), {}) for each in container.get("envFrom", ())]
    variables = {name: b64decode(value).decode() for each in secrets for name, value in each.get("data", {}).items()}
    return pod, container, variables | {each["name"]: each["value"] for each in container["env"]}


@pytest.mark.parametrize("options", [(), PRODUCTION], ids=["defaults", "production"])
def test_every_service_gets_a_command_and_variables_that_the_cli_accepts(options, monkeypatch):
    monkeypatch.setattr("keystate.runtime.settings.check_pair", lambda *_: None)  # The certificate is in a Secret.
    linted = helm("lint", "--strict", CHART, *options)
    assert linted.returncode == 0, linted.stdout
    manifests = rendered(*options)
    for service in PORTS:
        pod, container, variables = pod_of(manifests, service)
        assert container["args"] == ["service", service]
        assert unknown_variables([container["args"]], variables) == set()
        assert pod["spec"]["enableServiceLinks"] is False
        assert str(container["ports"][0]["containerPort"]) == variables["KEYSTATE_PORT"]
        assert container["resources"]["limits"]["memory"]
        probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
        assert [probe["path"] for probe in probes] == ["/healthz", "/healthz", "/readyz"]
        assert {probe["scheme"] for probe in probes} == {"HTTPS" if "KEYSTATE_TLS_CERT" in variables else "HTTP"}
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        assert set(mounts) == {volume["name"] for volume in pod["spec"]["volumes"]}
        assert all(path.startswith(tuple(mounts.values())) for path in variables.values() if path.startswith("/"))


def test_secrets_stay_in_secrets_and_a_change_restarts_the_pods_that_read_them():
    manifests = rendered(*PRODUCTION)
    assert pod_of(manifests, "engine")[2]["KEYSTATE_KAFKA_PASSWORD"] == 'it\'s "secret": {{ 1 }}'
    assert not [key for key, manifest in manifests.items() if "{{ 1 }}" in str(manifest)]
    for change, restarted in [("secretEnv.KEYSTATE_KAFKA_PASSWORD=new", set(PORTS)), ("notify=new", {"executor"})]:
        changed = rendered(*PRODUCTION, "--set", change)
        assert {name for name in PORTS if pod_of(changed, name)[0] != pod_of(manifests, name)[0]} == restarted


def test_the_service_leads_to_the_ports_of_the_api_alone():
    manifests = rendered(*PRODUCTION)
    service = manifests["Service", "keystate"]["spec"]
    labels = {name: pod_of(manifests, name)[0]["metadata"]["labels"] for name in PORTS}
    assert [name for name in PORTS if service["selector"].items() <= labels[name].items()] == ["api"]
    named = [port["name"] for port in pod_of(manifests, "api")[1]["ports"]]
    assert [port["targetPort"] for port in service["ports"]] == named == ["http", "grpc"]


def test_a_mistyped_value_is_refused():
    done = helm("template", CHART, "--set", "services.engine.replica=3")
    assert (done.returncode, "replica" in done.stderr) == (1, True)


def test_the_chart_is_for_this_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert YAML(typ="safe").load(CHART / "Chart.yaml")["appVersion"] == project["version"]

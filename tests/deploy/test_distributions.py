"""`keystate` and `keystate-sdk`, built and installed from a git URL. No registry is asked."""

import importlib.util
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.embedded import Server

AGENT = """
import sys
sys.path.insert(0, sys.argv[1])
import keystate
with keystate.Client(sys.argv[2], timeout=60).start("support") as run:
    with run.effect("payment", "p1", {"amount": 5}) as effect:
        effect.confirm("paid")
    run.checkpoint()
[getattr(keystate, name) for name in keystate.__all__]
print(keystate.__file__.startswith(sys.argv[1]), run.standing().outcome)
"""


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "services", folder / "services", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm source"):
        run("git", *command.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), ROOT / "examples" / "support.yaml") as server:
        yield server


def test_the_light_distribution_has_the_same_version_and_requirements():
    whole, light = project(ROOT), project(ROOT / "services")
    assert (light["version"], light["requires-python"]) == (whole["version"], whole["requires-python"])
    assert set(light["dependencies"]) < set(whole["dependencies"])
    assert light["optional-dependencies"].items() < whole["optional-dependencies"].items()


@pytest.mark.parametrize(
    ("fragment", "has_server"), [pytest.param("", True, marks=pytest.mark.chaos), ("#subdirectory=services", False)]
)
def test_an_agent_needs_only_the_wheel_and_two_libraries(repository, server, tmp_path, fragment, has_server):
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--wheel-dir", tmp_path)
    run(sys.executable, "-m", "pip", "wheel", *options, f"git+{repository.as_uri()}{fragment}")
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    for library in ("msgspec", "rfc8785"):
        (site / library).symlink_to(Path(importlib.util.find_spec(library).origin).parent)
    assert (site / "keystate" / "engine").exists() == has_server
    assert run(sys.executable, "-I", "-S", "-c", AGENT, site, server.url).split() == ["True", "success"]

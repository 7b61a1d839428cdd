"""The programs that tests, benchmarks and the local cluster need: where each comes from, and where it is found."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

MAVEN_PROJECTS = Path(__file__).parent / "maven"
NPM_PROJECTS = Path(__file__).parent / "npm"


class Missing(Exception):
    """A program is not installed."""


@dataclass(frozen=True)
class Program:
    source: Literal["apt", "deb", "maven", "npm", "conda"]
    """`apt` is installed on the system. `deb` is only unpacked into the cache, so that Debian does not start a
    service of its own on the very ports that `make cluster-up` uses."""
    package: str
    commands: tuple[str, ...] = ()
    """The names that it goes by. A `maven` or `npm` package is a folder of libraries, and has none."""


PROGRAMS = {
    "java": Program("apt", "default-jdk-headless", ("java",)),
    "javac": Program("apt", "default-jdk-headless", ("javac",)),
    "mvn": Program("apt", "maven", ("mvn",)),
    "kcat": Program("apt", "kcat", ("kcat",)),
    "chromium": Program(
        "apt", "chromium-headless-shell", ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    ),
    "alertmanager": Program("apt", "prometheus-alertmanager", ("prometheus-alertmanager", "alertmanager")),
    "prometheus": Program("apt", "prometheus", ("prometheus",)),
    "etcd": Program("deb", "etcd-server", ("etcd",)),
    "etcdctl": Program("deb", "etcd-client", ("etcdctl",)),
    "influxd": Program("deb", "influxdb", ("influxd",)),
    "kafka": Program("maven", "kafka"),
    "avro": Program("maven", "avro"),
    "grafana-packages": Program("npm", "grafana"),
    "opa": Program("conda", "opa", ("opa",)),
    "docker-compose": Program("conda", "docker-compose", ("docker-compose",)),
    "helm": Program("conda", "kubernetes-helm", ("helm",)),
}


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keystate"


def home(program: Program) -> Path:
    """Its folder in the cache. For libraries the name has a hash of their list, so a new version is fetched."""
    name = program.package
    lists = {"maven": MAVEN_PROJECTS / name / "pom.xml", "npm": NPM_PROJECTS / name / "package-lock.json"}
    if listing := lists.get(program.source):
        name += "-" + hashlib.sha256(listing.read_bytes()).hexdigest()[:8]
    return cache() / name


def find(name: str) -> str | None:
    """The path of a command, a Java class path, or a `node_modules` folder."""
    program = PROGRAMS[name]
    folder = home(program)
    if program.source == "maven":
        return str(folder / "*") if folder.is_dir() else None
    if program.source == "npm":
        return str(folder / "node_modules") if folder.is_dir() else None
    path = os.pathsep.join([str(folder / "bin"), str(folder / "usr/bin"), os.environ.get("PATH", os.defpath)])
    return next((found for command in program.commands if (found := shutil.which(command, path=path))), None)


def locate(name: str) -> str:
    found = find(name)
    if found is None:
        raise Missing(f"{name} is not installed. Run: python -m scripts.install {name}")
    return found

"""Installs the programs that are missing: `python -m scripts.install [test|cluster|chaos|bench|PROGRAM]...`.

What cannot be installed is named, and the tests that need it skip. Only when `CI` is set is that a failure.
"""

import argparse
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache as once
from pathlib import Path

from scripts.programs import MAVEN_PROJECTS, NPM_PROJECTS, PROGRAMS, Program, cache, find, home

CLUSTER = ("kafka", "etcd", "etcdctl", "influxd")
GROUPS = {
    "cluster": CLUSTER,
    "test": (*CLUSTER, "avro", "javac", "kcat", "alertmanager", "chromium", "opa", "docker-compose", "helm"),
    "chaos": (*CLUSTER, "chromium", "grafana-packages"),
    "bench": (*CLUSTER, "alertmanager", "prometheus"),
}
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
ATTEMPTS = 3


class CannotInstall(Exception):
    """The text says why, and what the user can do."""


def install(names: Sequence[str]) -> dict[str, str]:
    """Installs those that are missing. Gives the reason for each that still is."""
    cache().mkdir(parents=True, exist_ok=True)
    reasons = {}
    with (cache() / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name in _with_prerequisites(names):
            if find(name):
                continue
            program = PROGRAMS[name]
            print(f"Installing {name}", flush=True)
            try:
                INSTALLERS[program.source](program)
            except CannotInstall as error:
                reasons[name] = str(error)
            else:
                if not find(name):
                    reasons[name] = f"the package {program.package} does not hold it"
    return reasons


def _with_prerequisites(names: Sequence[str]) -> list[str]:
    wanted: list[str] = []
    for name in names:
        if PROGRAMS[name].source == "maven":
            wanted += ["java"] if find(name) else ["java", "mvn"]
        wanted.append(name)
    return list(dict.fromkeys(wanted))


def _from_apt(program: Program) -> None:
    _need("apt-get", f"install it with your package manager (Debian calls it {program.package})")
    if os.geteuid() != 0:
        raise CannotInstall(f"that takes root. Run: sudo apt-get install --no-install-recommends {program.package}")
    _update_apt()
    _run(["apt-get", "install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", program.package])


def _from_deb(program: Program) -> None:
    _need("apt-get", f"put it on your PATH (Debian calls it {program.package})")
    if os.geteuid() == 0:
        _update_apt()
    with _filling(home(program)) as folder:
        _run(["apt-get", "download", program.package], folder)
        for archive in folder.glob("*.deb"):
            _run(["dpkg-deb", "--extract", archive.name, "."], folder)
            archive.unlink()


def _from_maven(program: Program) -> None:
    _need("mvn", "install Maven and Java 17 or later")
    with _filling(home(program)) as folder:
        project = MAVEN_PROJECTS / program.package / "pom.xml"
        _run(["mvn", "--quiet", "--batch-mode", "--file", str(project), COPY_JARS, f"-DoutputDirectory={folder}"])


def _from_npm(program: Program) -> None:
    _need("npm", "install Node.js 20 or later")
    with _filling(home(program)) as folder:
        shutil.copytree(NPM_PROJECTS / program.package, folder, dirs_exist_ok=True)
        _run(["npm", "ci", "--prefer-offline", "--no-audit", "--no-fund"], folder)


def _from_conda(program: Program) -> None:
    _need("micromamba", f"install micromamba, or put {program.package} on your PATH")
    # An environment holds its own path, so it cannot be made elsewhere and then moved.
    shutil.rmtree(home(program), ignore_errors=True)
    where = ["--root-prefix", str(cache() / "mamba"), "--prefix", str(home(program))]
    _run(["micromamba", "create", "--yes", "--quiet", *where, "--channel", "conda-forge", program.package])


INSTALLERS = {"apt": _from_apt, "deb": _from_deb, "maven": _from_maven, "npm": _from_npm, "conda": _from_conda}


@once
def _update_apt() -> None:
    # One broken source fails the update, though the packages that we need may be there all the same.
    subprocess.run(["apt-get", "update"], capture_output=True, check=False)


def _need(command: str, advice: str) -> None:
    if not shutil.which(command):
        raise CannotInstall(f"there is no {command} here: {advice}")


@contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Gives a folder that takes the place of `folder` once it is complete, so a cut download never counts."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        filled = Path(scratch) / "new"
        filled.mkdir()
        yield filled
        shutil.rmtree(folder, ignore_errors=True)
        filled.rename(folder)


def _run(command: list[str], folder: Path | None = None) -> None:
    # SYSTEMD_OFFLINE keeps a package from starting its service.
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive", "SYSTEMD_OFFLINE": "1"}
    for _ in range(ATTEMPTS):
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        if done.returncode == 0:
            return
    last_words = "\n    ".join((done.stdout + done.stderr).strip().splitlines()[-8:])
    raise CannotInstall(f"`{' '.join(command)}` failed:\n    {last_words}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.install", description=__doc__)
    parser.add_argument("wanted", nargs="*", default=["test"], help=", ".join([*GROUPS, *PROGRAMS]))
    names = [name for word in parser.parse_args().wanted for name in GROUPS.get(word, (word,))]
    if unknown := [name for name in names if name not in PROGRAMS]:
        parser.error(f"no program named {unknown[0]!r}. Choose from: {', '.join([*GROUPS, *PROGRAMS])}")
    reasons = install(names)
    for name, reason in reasons.items():
        print(f"{name} is missing, and what needs it will not run: {reason}", file=sys.stderr)
    return 1 if reasons and os.environ.get("CI") else 0


if __name__ == "__main__":
    sys.exit(main())

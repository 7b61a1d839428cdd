"""The installer, on a machine that has nothing: an empty PATH and an empty cache."""

import subprocess
import sys

import pytest

from scripts import programs
from tests.support import ROOT
from tests.support.servers import require


def install(tmp_path, *wanted, **environment):
    bare = {"PATH": str(tmp_path / "bin"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "scripts.install", *wanted]
    return subprocess.run(command, cwd=ROOT, env=bare | environment, capture_output=True, text=True, check=False)


def test_what_cannot_be_installed_is_named_and_fails_only_in_ci(tmp_path):
    done = install(tmp_path)
    assert done.returncode == 0
    for words in ("etcd is missing", "no apt-get here", "kafka is missing", "opa is missing", "no micromamba here"):
        assert words in done.stderr
    assert install(tmp_path, CI="true").returncode == 1


def test_a_program_that_is_there_is_left_alone(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "opa").touch(0o755)
    done = install(tmp_path, "opa", CI="true")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_missing_program_skips_a_test_but_fails_it_in_ci(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("CI", raising=False)
    assert programs.find("opa") is None
    with pytest.raises(pytest.skip.Exception, match=r"scripts\.install opa"):
        require("opa")
    monkeypatch.setenv("CI", "true")
    with pytest.raises(pytest.fail.Exception, match=r"scripts\.install opa"):
        require("opa")

"""Follows the README from a file of traces to a first page."""

import shlex
import shutil

from typer.testing import CliRunner

from keystate.cli.main import app
from tests.support import ROOT
from tests.support.embedded import Server
from tests.support.manual import blocks
from tests.support.receiver import Receiver


def test_five_commands_or_fewer_lead_from_traces_to_a_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/traces.json", tmp_path)
    lines = "".join(blocks("README.md", "sh")[1:]).splitlines()
    _install, init, serve, (_, url, _, upload) = (shlex.split(line, comments=True) for line in lines)
    (shown,) = blocks("README.md", "text")

    assert CliRunner().invoke(app, init[1:]).exit_code == 0
    with Receiver() as pager, Server(tmp_path, tmp_path / "rules", *serve[2:], "--webhook", pager.url) as server:
        server.http.post(url.removeprefix("127.0.0.1:8470"), content=(tmp_path / upload[1:]).read_bytes())
        assert pager.wait_for(1)[0].json["text"].startswith(shown)

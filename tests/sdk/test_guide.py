import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.support.embedded import Server

GUIDE = ROOT / "docs/tutorial.md"


@pytest.fixture
def project(tmp_path):
    """The guide's files, saved where it says."""
    folder = tmp_path / "project"
    for name, text in re.findall(r"Save this as `(.+?)`.*?```\w+\n(.*?)```", GUIDE.read_text(), re.DOTALL):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def python(project, *arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=project, env=os.environ | environment, capture_output=True, text=True, check=False
    )


def test_the_guides_agent_is_retried_by_a_real_server(project, tmp_path):
    # On a busy test machine the usual second of patience may not be enough.
    agent = project / "agent.py"
    agent.write_text(agent.read_text().replace("Client()", "Client(patience=60)"))
    with Server(tmp_path, (project / "rules" / "answers.yaml").read_text()) as server:
        said = python(project, "agent.py", KEYSTATE_URL=server.url)
        assert re.fullmatch(r"Retrying: .*grounded.*\nAn answer from 10 sources\n", said.stdout), said.stderr
        assert [run["verified"] for run in server.get("/v1/runs", status="ended")["runs"]] == [True]


def test_the_guides_test_passes_and_the_fixture_catches_a_misspelt_state(project):
    (project / "test_typo.py").write_text(
        "def test_typo(keystate):\n"
        "    keystate.load('rules')\n"
        "    keystate.client().start('answers').report('gronded', 1)\n"
    )
    said = python(project, "-m", "pytest", "-p", "keystate.testing.plugin", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout
    assert "2 passed, 1 error" in said
    assert re.search(r"keystate rejected events:\n.*gronded", said)

"""Follows the tutorial from top to bottom, against a real server."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from keystate.cli.main import app
from tests.support.embedded import Server, clean_environment, eventually
from tests.support.manual import tokens


def steps(page):
    """Each code block, with the file that the paragraph above it says to save it in."""
    said = ""
    for token in tokens(page):
        if token.type == "inline":
            said = token.content
        elif token.type == "fence":
            named = re.search(r"(?:Save this as|Add this to the end of)\s`(.+?)`", said)
            yield token.content, Path(named[1]) if named else None


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, env=clean_environment(**environment), stdout=subprocess.PIPE, text=True)


class Reader:
    def __init__(self, server):
        self.server = server
        self.background = []

    def save(self, file, text):
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as opened:
            # On a busy machine the usual second of patience may not be enough.
            opened.write(text.replace("Client()", "Client(patience=60)"))
        if file.suffix == ".yaml":
            eventually(lambda: self.server.get("/v1/scopes/support")["text"] == file.read_text())

    def type(self, line):
        program, *arguments = shlex.split(line)
        if program == "keystate":
            done = CliRunner().invoke(app, arguments, input="y\n", env={"KEYSTATE_URL": self.server.url})
            assert done.exit_code == 0, f"{line}\n{done.output}"
            return done.output
        process = python(*(word for word in arguments if word != "&"), KEYSTATE_URL=self.server.url)
        if arguments[-1] == "&":
            self.background.append(process)
            eventually(lambda: self.server.get("/v1/runs", status="paused")["runs"])
            return ""
        return process.communicate(timeout=120)[0]


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (rules, rules_file), (serve, _), *rest = steps("docs/tutorial.md")
    rules_file.parent.mkdir()
    rules_file.write_text(rules)
    assert serve == "keystate serve --rules rules --data data\n"
    with Server(tmp_path, tmp_path / "rules") as server:
        reader = Reader(server)
        try:
            for text, file in rest:
                if file:
                    reader.save(file, text)
                    continue
                for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                    printed = reader.type(line)
                    assert printed == shown or not shown, line
            (resumed,) = reader.background
            assert re.fullmatch(r"(Retrying: .*\n){2}An answer from 10 sources\n", resumed.communicate(timeout=120)[0])
        finally:
            for process in reader.background:
                process.kill()
        assert [server.standing("support", run)["verified"] for run in ("t-1", "t-2")] == [True, False]

    Path("test_typo.py").write_text(
        "def test_typo(keystate):\n"
        "    keystate.load('rules')\n"
        "    keystate.client().start('support').report('gronded', 1)\n"
    )
    tested = python("-m", "pytest", "-p", "keystate.testing.plugin", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    printed = tested.communicate(timeout=120)[0]
    assert "2 passed, 1 error" in printed
    assert re.search(r"keystate rejected events:\n.*gronded", printed)

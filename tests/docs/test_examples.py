"""The manual's examples. Those for gRPC and for notifications run beside the tests of those features."""

import json
import re
import shlex
import shutil
from types import SimpleNamespace
from unittest.mock import create_autospec

import httpx
import pytest
import typer
from ruamel.yaml import YAML
from typer.testing import CliRunner

import keystate
from keystate.cli.main import app
from keystate.rules import check_scope
from keystate.rules.predictor import UNTRAINED
from keystate.rules.syntax.sections import ScopeFile
from keystate.testing import Sandbox
from scripts.reference import commands
from tests.support import ROOT
from tests.support.embedded import Server
from tests.support.manual import PAGES, blocks, inline, pages_with, tokens
from tests.support.rules import HEAD, evaluate

AGENTS = ["docs/guides/sdk.md", "docs/guides/frameworks.md"]
RUN_ELSEWHERE = ["docs/tutorial.md", "docs/guides/protocols.md"]
SUPPORT = """
version: 1
scope: support
states: {grounded: {criteria: {healthy: value >= 0.8}}}
stages: {answer: {states: [grounded]}}
effects: {payment: {}}
"""


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.output
    return done.output


def shell_commands(page, program):
    """The arguments of each call of a program, in pipelines too."""
    for block in blocks(page, "sh", "console"):
        quoted_lines_joined = re.sub(r"'[^'\n]*\{\n[^']*'", lambda quoted: quoted[0].replace("\n", " "), block)
        for line in quoted_lines_joined.replace("\\\n", " ").splitlines():
            if re.search(rf"(^|\$ |\| |bin/){program} ", line):
                for part in "\0".join(shlex.split(line, comments=True)).split("\0|\0"):
                    first, *arguments = re.sub(r"^\$\0|\0(>|&).*", "", part).split("\0")
                    if first.endswith(program):
                        yield arguments


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_the_scopes_load(page):
    examples = blocks(page, "yaml")
    patterns = {named[1]: block for block in examples if (named := re.match(r"# patterns/(\w+)", block))}
    patterns["model.json"] = UNTRAINED.text()
    for block in set(examples) - set(patterns.values()):
        keys = set(YAML().load(block)) - {"version"}
        if keys & set(ScopeFile.model_fields):
            checked = check_scope(block if "scope" in keys else HEAD + block, patterns=patterns)
            assert checked.scope, "\n".join([block, *map(str, checked.problems)])


def test_the_rule_test_passes(tmp_path):
    (test,) = blocks("docs/guides/testing-rules.md", "yaml")
    shutil.copy(ROOT / "rules/article.yaml", tmp_path)
    (tmp_path / "article.test.yaml").write_text(test)
    assert "1 passed" in run("test", tmp_path)


def test_the_events_are_accepted(tmp_path):
    events = [json.loads(block) for page in PAGES for block in blocks(page, "json") if '"scope"' in block]
    (tmp_path / "events.json").write_text(json.dumps([each for each in events if "kind" not in each]))
    (tmp_path / "events.csv").write_text(*blocks("docs/guides/replay.md", "csv"))
    shutil.copy(ROOT / "rules/article.yaml", tmp_path / "article.yaml")
    rules = ["--rules", tmp_path / "article.yaml"]
    for scope in {event["scope"] for event in events} - {"article"}:
        (tmp_path / f"{scope}.yaml").write_text(f"version: 1\nscope: {scope}")
        rules += ["--rules", tmp_path / f"{scope}.yaml"]
    for file in ("events.json", "events.csv"):
        assert "article" in run("replay", *rules, tmp_path / file)


def test_the_expressions_give_the_results_shown():
    cells = [token.content for token in tokens("docs/reference/expressions.md") if token.type == "inline"]
    table = cells[cells.index("why") + 1 : cells.index("Limits")]
    assert table
    for expression, result in zip(table[::3], table[1::3], strict=True):
        assert evaluate(expression.strip("`")) == json.loads(result), expression


def test_every_command_and_flag_exists():
    known = {name: command for _, name, command in commands()}
    for page in PAGES:
        mentioned = [code.content.split() for code in inline(page, "code_inline")]
        for words in [*shell_commands(page, "keystate"), *(w[1:] for w in mentioned if w[0] == "keystate" and w[1:])]:
            named = [
                command for name, command in known.items() if name.split()[: len(words)] == words[: name.count(" ") + 1]
            ]
            assert named or words == ["COMMAND"], f"{page}: keystate {' '.join(words)}"
            flags = {
                flag for command in named for each in command.get_params(typer.Context(command)) for flag in each.opts
            }
            assert set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words))) <= flags, f"{page}: {' '.join(words)}"


def test_the_budgets_are_those_shown():
    shown = re.findall(r"keystate (budget .*?) +# (.*)", "".join(blocks("docs/concepts/objectives.md", "sh")))
    assert shown
    for command, answer in shown:
        printed = run(*command.split())
        assert all(share in printed for share in re.findall(r"[\d.]+%", answer)), printed


def test_the_requests_succeed(tmp_path):
    requests = [words for page in PAGES if page != "README.md" for words in shell_commands(page, "curl")]
    assert requests
    with Server(tmp_path, ROOT / "rules/article.yaml") as server:
        for words in requests:
            (path,) = (word.partition(":8470")[2] for word in words if ":8470" in word)
            options = dict(zip(words, [*words[1:], None], strict=True))
            headers = dict([options["-H"].split(": ")]) if "-H" in options else {}
            method, url = "POST" if "-d" in options else "GET", httpx.URL(path.replace("wait=30s", "wait=0"))
            answer = server.http.request(method, url, content=options.get("-d"), headers=headers)
            assert answer.is_success, (words, answer.text)
            assert not answer.json().get("rejected"), (words, answer.text)


@pytest.mark.parametrize("page", AGENTS)
def test_the_agents_code_runs(page, monkeypatch):
    bank = SimpleNamespace(pay=lambda intent, reference: {"paid": intent}, find=lambda reference: None)
    with Sandbox() as sandbox:
        sandbox.load_text(SUPPORT)
        monkeypatch.setattr(keystate, "Client", sandbox.client)
        exec("\n".join(blocks(page, "python")), {"bank": bank})
        assert sandbox.records("run")
        assert sandbox.take_rejections() == []


@pytest.mark.parametrize("page", sorted(set(pages_with("python")) - {*AGENTS, *RUN_ELSEWHERE}))
def test_the_other_python_runs(page, monkeypatch):
    """These fragments are given a run that only checks the names and arguments of their calls."""
    monkeypatch.chdir(ROOT)
    given = {"run": create_autospec(keystate.Run, instance=True), "payload": {}, "context": {}}
    exec("\n".join(blocks(page, "python")), {"__name__": "example", **given})

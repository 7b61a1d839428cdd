import json
import re
import resource
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from typer.testing import CliRunner

from keystate.cli.errors import CannotRun
from keystate.cli.main import app
from keystate.registry.files import scope_files
from keystate.rules.json_schema import scope_schema
from keystate.rules.problems import Problems
from keystate.rules.syntax import sections
from keystate.rules.syntax.document import read_document
from keystate.rules.syntax.fields import Section
from tests.support import ROOT
from tests.support.rules import HEAD


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_init_writes_a_scope_that_checks_and_passes_its_tests(run):
    assert run("init", "--scope", "my-team.v2").exit_code == 0
    checked = run("check", "--strict", "rules")
    assert (checked.exit_code, checked.stdout) == (
        0,
        "rules/my-team_v2.yaml: ok, scope my-team.v2 (1 state, 2 policies)\n",
    )
    tested = run("test", "rules")
    assert tested.exit_code == 0, tested.stdout


def test_init_overwrites_nothing(run):
    Path("a.test.yaml").write_text("mine")
    with pytest.raises(CannotRun, match="exists already"):
        run("init", "a.yaml")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("a.test.yaml", "mine")]


def test_init_names_a_file_that_finds_no_room_and_leaves_none_behind(tmp_path):
    finished = subprocess.run(
        [sys.executable, "-B", "-m", "keystate", "init", "a.yaml"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
    )
    assert (finished.returncode, finished.stderr[:20]) == (2, "Cannot write a.yaml:")
    assert list(tmp_path.iterdir()) == []


def test_check_exits_1_only_for_errors(run):
    Path("a.yaml").write_text(HEAD + "states: {x: {criteria: {healthy: value}}}")
    assert [run("check", "a.yaml", *more).exit_code for more in ([], ["--strict"])] == [0, 1]
    Path("b\x1b.yaml").write_text(HEAD + '"[red]\\e": 1')
    failed = run("check", ".")
    assert failed.exit_code == 1
    assert "b\\x1b.yaml:3:1: unknown key '[red]\\x1b'" in failed.stdout
    assert failed.stdout.endswith("Found 1 error, 1 warning.\n")
    report = json.loads(run("check", ".", "--format", "json").stdout)
    assert [(problem["line"], problem["warning"]) for problem in report["problems"]] == [(3, True), (3, False)]


def test_contract_diff(run):
    for name, keys in (("old", ""), ("new", "schema: {required: [vpc]}"), ("broken", "x: 1")):
        Path(f"{name}.yaml").write_text(f"{HEAD}edges: {{e: {{{keys}}}}}")
    assert run("contract", "diff", "old.yaml", "old.yaml").exit_code == 0
    refused = run("contract", "diff", "old.yaml", "new.yaml", "--format", "json")
    assert (refused.exit_code, json.loads(refused.stdout)["changes"][0]["kind"]) == (1, "newly required")
    with pytest.raises(CannotRun, match="unknown key"):
        run("contract", "diff", "old.yaml", "broken.yaml")


def test_the_published_schema_is_current():
    fix = "run: python -m keystate.rules.json_schema > schemas/scope.schema.json"
    assert json.loads((ROOT / "schemas/scope.schema.json").read_text()) == json.loads(scope_schema()), fix


def test_the_published_schema_admits_the_examples_and_refuses_a_typo():
    validator = jsonschema_rs.validator_for(json.loads(scope_schema()), offline=True)
    for path in scope_files([ROOT / "rules"]):
        validator.validate(read_document(path.read_text(), Problems(), path.name).plain())
    assert not validator.is_valid({"version": 1, "scope": "a", "states": {"x": {"criteria": {"helthy": "value"}}}})


def test_the_manual_has_every_key():
    words = set(
        re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs/reference/scope-keys.md").read_text())))
    )
    for section in vars(sections).values():
        if isinstance(section, type) and issubclass(section, Section) and section is not sections.Parameter:
            assert {field.alias or name for name, field in section.model_fields.items()} <= words

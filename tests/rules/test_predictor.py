"""A scope's `predictor`: its file, its errors, and how it is carried."""

import gzip
import json

import pytest

from keystate.registry.files import check_files, load_scopes
from keystate.registry.watch import FileWatch
from keystate.rules import check_scope
from tests.support.predictors import WARNED, model

SCOPE = f"version: 1\nscope: story\n{WARNED}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "was not found"),
        ("", "is not a model"),
        ('{"version": 1}', "is not a model"),
        (model()[:-20], "is damaged"),
        (model(threshold=7), "threshold"),
        (model(bias=1e300), "bias"),
        (model().replace('"errors"', '"mistakes"'), "mistakes"),
        (model(version=2, counters="other"), "has format 2, and this keystate reads up to 1. Upgrade"),
        (model("billing"), "trained on the scope 'billing'"),
        (model() + " " * 600_000, "is larger than"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_model_that_cannot_be_used_is_an_error_at_its_line(text, message):
    checked = check_scope(SCOPE, patterns={} if text is None else {"model.json": text})
    (problem,) = checked.problems
    assert (checked.scope, problem.line, message in problem.message) == (None, 4, True), problem


def test_reading_the_risk_without_a_model_is_a_warning():
    (problem,) = check_scope(SCOPE.replace("predictor: model.json\n", "")).problems
    assert problem.warning
    assert "keystate learn" in problem.message


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True, indent=2).encode("utf-8-sig"),
    ],
)
def test_however_a_model_is_saved_it_is_the_same_and_is_not_taken_for_a_scope(tmp_path, saved):
    (tmp_path / "story.yaml").write_text(SCOPE)
    (tmp_path / "model.json").write_bytes(saved(model()))
    revision = check_scope(SCOPE, patterns={"model.json": model()}).scope.revision
    assert load_scopes([tmp_path])["story"].revision == revision
    assert [file.path.name for file in check_files(tmp_path.iterdir())] == ["story.yaml"]


def test_a_watch_takes_a_new_model_as_an_edit_and_keeps_the_last_good_one(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules" / "story.yaml").write_text(SCOPE.replace("model.json", "../model.json"))
    watch, file, times = FileWatch([tmp_path / "rules"], strict=False), tmp_path / "model.json", iter(range(0, 999, 5))

    def after(text):
        file.write_text(text)
        changes = [watch.look(next(times)) for _ in range(4)]
        return [scope.predictor.bias for each in changes for scope in each.changed], len(watch.problems)

    assert after(model()) == ([-2], 0)
    assert after(model()[:-9]) == ([], 1)
    assert watch.scopes["story"].predictor.bias == -2
    assert after(model(bias=-1.5)) == ([-1.5], 0)

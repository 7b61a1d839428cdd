from pathlib import Path

import pytest

from keystate.registry.files import load_scopes
from tests.support.predictors import WARNED, model

pytestmark = pytest.mark.cluster


def test_a_model_is_pushed_and_pulled_with_its_scope(rules, etcdctl):
    Path("mine/models").mkdir(parents=True)
    Path("mine/story.yaml").write_text("version: 1\nscope: story\n" + WARNED.replace("model.", "models/story."))
    Path("mine/models/story.json").write_text(model())
    assert rules("push", "mine").code == 0
    Path("mine/models/story.json").write_text(model(threshold=0.7))
    assert '+ "threshold": 0.7' in rules("diff", "mine").out
    assert "version 2" in rules("push", "mine").out

    assert rules("pull", "--to", "theirs").code == 0
    assert load_scopes([Path("theirs")])["story"].predictor.threshold == 0.7
    assert rules("pull", "story", "--version", 1, "--to", "mine").code == 0
    assert Path("mine/models/story.json").read_text() == model()


def test_a_pull_stays_inside_its_folder(rules, etcdctl):
    etcdctl.put("patterns/../outside.json", model())
    assert rules("pull", "--to", "theirs").code == 0
    assert [path.parts[0] for path in Path().rglob("*outside*")] == ["theirs"]

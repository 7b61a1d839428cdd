import json
import random

import pytest

from tests.observers.desk import RULES
from tests.support.learning import Story, command

OBSERVERS = """\
import random
from keystate.observers import Step, observer

@observer("desk", state="quality")
def telling(seen):
    assert (seen.invariants, [call["name"] for call in seen.calls]) == ({"task": "t"}, ["write"])
    return seen.payload["quality"]

@observer("desk", state="not_in_the_rules_yet", on=Step("write"))
def useless(seen):
    return random.Random(seen.event["run"]).random()
"""


@pytest.fixture
def observe(tmp_path):
    dice, story = random.Random(1), Story("desk")
    for number in range(101):
        good = number % 2 == 0
        story.start()
        story.events[-1]["invariants"] = {"task": "t"}
        story.add("step", name="write")
        story.add("handoff", edge="onward", payload={"quality": dice.uniform(0.5, 0.8) + 0.2 * good} if number else {})
        story.add("step", name="publish").end(good)
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, story.events)))
    (tmp_path / "desk.yaml").write_text(RULES)

    def observe(text, *flags, name="mine.py"):
        (tmp_path / name).write_text(text)
        return command("observe", tmp_path / name, tmp_path / "events.jsonl", "--rules", tmp_path / "desk.yaml", *flags)

    return observe


def test_it_shows_how_well_each_tells_good_runs_from_bad(observe):
    telling, useless = observe(OBSERVERS, "--format", "json").json["observers"]
    assert (telling["finding"], telling["bad_scores"], useless["finding"]) == ("separates", "lower", "unclear")
    # Two ranges of 0.3 that overlap by 0.1.
    assert telling["auc"]["low"] < 1 - 1 / 18 < telling["auc"]["high"]
    assert useless["threshold"] is None
    assert telling["auc_of_length"]["value"] == 0.5
    assert (telling["good_runs"], telling["bad_runs"], telling["failed"]) == (50, 50, 1)
    assert telling["first_failure"] == "run r0: KeyError: 'quality'"
    assert (telling["criteria"]["good"]["count"], telling["threshold"]["good"]["count"]) == (0, 5)
    assert 25 < telling["criteria"]["bad"]["count"] <= telling["threshold"]["bad"]["count"]
    assert "bad runs score lower" in observe(OBSERVERS).out


def test_one_that_scores_nothing_says_so(observe):
    done = observe(OBSERVERS.replace('"desk"', '"dsek"'))
    assert (done.code, "no work that it scores" in done.out) == (1, True)


JUDGE = "observers: [{scope: desk, state: quality, judge: {url: 'http://127.0.0.1:1', model: m, rubric: r, %s}}]"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mine.py", "x = 1", "has no observers"),
        ("mine.py", "\n1 / 0", "mine.py:2: ZeroDivisionError"),
        ("mine.py", "def (", "SyntaxError"),
        ("mine.py", OBSERVERS.replace("not_in_the_rules_yet", "quality"), "two observers of desk/quality"),
        ("mine.yaml", "", "begins with the line `observers:`"),
        ("mine.yaml", RULES, "unknown key"),
        ("mine.yaml", "observers: [{scope: desk, state: quality}]", "exactly one of `judge` and `drift`"),
        ("mine.yaml", "observers: [{judge: {}}]", "'rubric' is missing"),
        ("mine.yaml", JUDGE % "vote: 3", "Did you mean 'votes'"),
        ("mine.yaml", JUDGE % "key_variable: NOT_SET_ANYWHERE", "mine.yaml:1:13: the environment variable"),
        ("mine.yaml", JUDGE.replace("http://", "") % "votes: 1", "must look like"),
    ],
)
def test_mistakes_are_explained(observe, name, text, message):
    done = observe(text, name=name)
    assert (done.code, message in done.err) == (2, True), done.err

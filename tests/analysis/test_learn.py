"""`keystate learn`."""

import gzip
import json

import pytest

from keystate.analysis.history import History, Judging
from keystate.analysis.learning.examples import Examples
from keystate.analysis.learning.training import _risks, folds_of
from keystate.collector.files.merge import read_lines
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.registry.files import load_scopes
from keystate.runtime.replay import replay
from tests.support.learning import Story, command
from tests.support.predictors import WARNED, tickets


def learn(folder, story, *flags, rules=WARNED):
    return command("learn", *story.save(folder, rules), "--out", folder / "model.json", *flags)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The scope names the model before it exists."""
    folder = tmp_path_factory.mktemp("trained")
    return folder, learn(folder, tickets())


def test_it_prints_the_model_beside_run_length(trained):
    _, done = trained
    assert (done.code, done.err) == (0, "")
    for words in ("by the label task", "run length alone (run.steps > 5)", "catches clearly more", "predictor: model"):
        assert words in done.out


def test_the_model_warns_of_a_silent_failure_in_other_runs(trained, tmp_path):
    folder, _ = trained
    tickets(200, seed=2).save(tmp_path, "")
    records = list(replay([tmp_path / "events.jsonl"], load_scopes([folder])))
    warned = {record.run: record.reason for record in records if getattr(record, "type", "") == "alert"}
    ended = {record.run: record.outcome for record in records if getattr(record, "summary", None)}
    failed = {run for run, outcome in ended.items() if outcome == "failure"}
    assert len(failed & warned.keys()) > 0.9 * len(failed)
    assert len(warned.keys() - failed) < 0.2 * (len(ended) - len(failed))
    assert all("the result of check_stock" in warned[run] for run in sorted(failed & warned.keys())[:3])


def test_the_file_holds_no_word_of_the_runs(trained):
    text = (trained[0] / "model.json").read_text().lower()
    assert not [word for word in ("zebedee", "backordered", "check_stock", "timed") if word in text]


def test_training_and_the_engine_give_the_same_risks(trained, tmp_path):
    story = tickets(10, seed=3).start("parent").add("step", name="email", id="a").add("step", name="email", id="a")
    story.add("start", run="child", parent={"scope": "s", "run": "parent"}).add("end", run="child", outcome="failure")
    story.add("model", error="overloaded").add("step", name="note", output="sent").end(False)
    story.add("start", again=True).add("step", name="note", output="sent").end()
    story.save(tmp_path, "")
    scopes, examples, live = load_scopes([trained[0]]), Examples(), {}

    class Watcher:
        def follow(self, partition, entry, records):
            for run in {record.run for record in records} | {getattr(entry, "run", None)}:
                if (facts := run and partition.facts("s", run)) and facts.run("steps"):
                    attempt = facts.turn.run.attempt
                    live.setdefault((run, attempt), {})[facts.run("steps")] = facts.run("failure_risk")

    history = History(lambda: read_lines([tmp_path / "events.jsonl"], DEFAULT_LIMITS))
    history.judge(Judging(scopes, examples), Judging(scopes, Watcher()))
    in_training = {
        (each.life.key[1], each.life.key[2] + 1): list(_risks(scopes["s"].predictor, each))
        for each in examples.ended["s"]
        if each.steps
    }
    assert len(in_training["parent", 1]) == 3
    assert in_training == {run: list(risks.values()) for run, risks in live.items()}


def test_training_again_ignores_the_old_model_and_gives_the_same_file(trained, tmp_path):
    old = (trained[0] / "model.json").read_bytes()
    (tmp_path / "model.json").write_bytes(old)
    figures = learn(tmp_path, tickets(), "--format", "json", rules=WARNED.replace("alert", "abort")).json
    assert (tmp_path / "model.json").read_bytes() == old
    assert figures["model"]["caught"]["rate"] > 0.9 > 0.2 > figures["model"]["false_alarms"]["rate"]


def test_it_says_when_length_does_as_well(tmp_path):
    story = tickets(60, telling=False)
    for event in story.events:
        event.pop("labels", None)
    done = learn(tmp_path, story.start("unfinished"))
    assert "Run length alone does about as well" in done.out
    assert "give each task its own label" in done.out
    assert "1 run had no end" in done.err


def test_good_runs_that_are_all_alike_are_not_flagged_and_a_verdict_overturns_a_success(tmp_path):
    story = Story()
    for number in range(43):
        bad = number % 3 == 0
        story.start(task="same").add("step", name="look", output="odd" if bad else "fine").add("step", name="pay").end()
        story.add("verdict", judge="human", passed=not bad)
    figures = learn(tmp_path, story, "--format", "json").json["model"]
    assert (figures["caught"]["count"], figures["false_alarms"]["count"]) == (15, 0)
    records = replay([tmp_path / "events.jsonl"], load_scopes([tmp_path]))
    assert sum(getattr(record, "type", "") == "alert" for record in records) == 15


def test_a_task_stays_in_one_fold():
    folds = folds_of([f"task {number % 10}" for number in range(30)], [number % 2 == 0 for number in range(30)])
    assert folds[:10] == folds[10:20] == folds[20:]
    assert sorted(folds[1:10:2]) == [0, 1, 2, 3, 4]


def only_good():
    story = Story()
    for _ in range(40):
        story.start().add("step", name="pay").end()
    return story


@pytest.mark.parametrize(
    ("story", "flags", "message"),
    [
        (tickets(8), (), "needs at least 20 good runs and 10 failed ones"),
        (only_good(), (), "has 40 good and 0 failed"),
        (tickets(60), ("--false-alarms", "1%"), "at least 100 good runs"),
        (Story(), (), "no run to learn from"),
        (tickets(8), ("--false-alarms", "0"), "from 0.001 to 0.5"),
        (tickets(8), ("--scope", "other"), "no run of 'other'"),
    ],
)
def test_it_says_what_it_needs_and_writes_nothing(tmp_path, story, flags, message):
    done = learn(tmp_path, story, *flags)
    assert (done.code, message in done.err) == (2, True), done.err
    assert not (tmp_path / "model.json").exists()


def test_it_overwrites_nothing_but_a_model(tmp_path):
    arguments = tickets(60).save(tmp_path, "")
    (tmp_path / "data.json").write_text("[]")
    for name in ("events.jsonl", "rules.yaml", "data.json", "absent/model.json", "model.yaml"):
        assert command("learn", *arguments, "--out", tmp_path / name).code == 2
    assert (tmp_path / "data.json").read_text() == "[]"
    assert command("learn", *arguments, "--out", tmp_path / "model.json.gz").code == 0
    assert json.loads(gzip.decompress((tmp_path / "model.json.gz").read_bytes()))["runs"] == 60

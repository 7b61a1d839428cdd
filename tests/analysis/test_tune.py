import gzip
import random
import subprocess

import pytest

from keystate.registry.files import load_scopes
from tests.support.learning import Story, command

BLOCK = """\
version: 1
scope: s
# The editor's scale.
states:
  q:
    criteria:
      healthy: value >= 0.3  # A guess from the first week.
      failed: value < 0.1
      recovered: value >= 0.35
"""


def history(runs, is_good, seed=1, readings=lambda draw: [round(draw.random(), 3)]):
    draw, story = random.Random(seed), Story()
    for number in range(runs):
        values = readings(draw)
        story.start().report("q", *values).end(is_good(values, draw, number))
    return story


def planted(runs=300):
    return history(runs, lambda values, draw, _: (values[0] >= 0.7) != (draw.random() < 0.03))


def blips(runs=150):
    """Every run dips once. Only three low readings in a row are trouble."""

    def readings(draw):
        return [0.9, *[0.2] * draw.choice([1, 2, 3]), 0.9]

    return history(runs, lambda values, *_: len(values) < 5, readings=readings)


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def tune(story, rules, form="json", name="my rules.yaml"):
        (tmp_path / name).write_bytes(rules if isinstance(rules, bytes) else rules.encode())
        done = command("tune", "--rules", name, "-", "--format", form, stdin=story.text().encode())
        if form == "json":
            return done.json["scopes"]["s"]
        subprocess.run(["git", "apply", "-"], input=done.raw, check=True, capture_output=True)
        return load_scopes([tmp_path / name])["s"], (tmp_path / name).read_bytes()

    return tune


def test_it_finds_a_planted_threshold_and_scores_it_on_later_runs(tuned):
    result = tuned(planted(), BLOCK)
    (proposal,) = result["proposals"]
    assert (proposal["after"]["threshold"], proposal["after"]["worsen"]) == (0.7, 1)
    assert proposal["after"]["caught"]["total"] + proposal["after"]["false_alarms"]["total"] == 90
    assert proposal["after"]["caught"]["rate"] > 0.9 > 0.6 > proposal["before"]["caught"]["rate"]


@pytest.mark.parametrize("form", ["diff", "text"])
def test_the_diff_applies_keeps_comments_and_moves_a_bound_that_it_would_pass(tuned, form):
    _, text = tuned(planted(), BLOCK, form)
    assert text.decode() == BLOCK.replace(">= 0.3 ", ">= 0.7 ").replace("0.35", "0.75")


@pytest.mark.parametrize(("given", "note"), [("s.yaml.gz", "Run gunzip"), ("-", "came from a pipe")])
def test_the_diff_of_gzipped_or_piped_rules_is_for_the_plain_file(tmp_path, monkeypatch, given, note):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.yaml").write_text(BLOCK)
    (tmp_path / "s.yaml.gz").write_bytes(gzip.compress(BLOCK.encode()))
    (tmp_path / "events").write_text(planted().text())
    done = command("tune", "--rules", given, "events", "--format", "diff", stdin=BLOCK.encode())
    subprocess.run(["git", "apply", "-"], input=done.raw, check=True, capture_output=True)
    assert "value >= 0.7 " in (tmp_path / "s.yaml").read_text()
    assert note in done.err


def test_it_proposes_nothing_in_noise(tuned):
    results = [tuned(history(200, lambda _, draw, n: draw.random() < 0.6, seed), BLOCK) for seed in range(8)]
    assert [result["diff"] for result in results] == [""] * 8


def test_it_proposes_nothing_from_a_few_runs_however_clear(tuned):
    result = tuned(planted(40), BLOCK)
    assert (result["proposals"], "too thin" in result["note"]) == ([], True)


def test_it_proposes_nothing_that_held_only_in_the_earlier_runs(tuned):
    result = tuned(history(300, lambda values, draw, n: values[0] >= 0.7 if n < 210 else draw.random() < 0.4), BLOCK)
    assert (result["proposals"], "did not clearly do so later" in result["kept"][0]["reason"]) == ([], True)


def test_it_leaves_a_threshold_that_is_right(tuned):
    assert tuned(planted(), "version: 1\nscope: s\nstates: {q: {criteria: {healthy: value >= 0.7}}}")["diff"] == ""


@pytest.mark.parametrize(
    "rules",
    [
        BLOCK,
        BLOCK + "    hysteresis:\n      recover: 2\n",
        BLOCK + "    hysteresis: {worsen: 5}",
        BLOCK + "    hysteresis: {}\n",
        "version: 1\nscope: s\nstates: {q: {ttl: 1h, criteria: {healthy: '0.3 <= value'}}}\n",
        '{"version": 1, "scope": "s", "states": {"q": {\n  "criteria": {"healthy": "value >= 0.3"}}}}',
        ("\ufeff" + BLOCK).replace("\n", "\r\n"),
        BLOCK.replace("editor's", "café's").encode("cp1252"),
    ],
    ids=["block", "recover", "worsen", "empty", "flow", "json", "windows", "cp1252"],
)
def test_it_finds_planted_hysteresis_and_writes_it_into_any_layout(tuned, rules):
    scope, text = tuned(blips(), rules, "diff")
    assert (scope.states["q"].worsen, "0.3" in scope.states["q"].healthy.text) == (3, True)
    assert text.count(b"\r\n") in (0, text.count(b"\n"))


def test_it_tunes_the_upper_end_of_a_band_on_a_field(tuned):
    story = history(
        300, lambda values, *_: values[0]["ms"] <= 400, readings=lambda draw: [{"ms": draw.randint(1, 900)}]
    )
    scope, _ = tuned(story, "version: 1\nscope: s\nstates: {q: {criteria: {healthy: 0 < value.ms <= 800}}}", "diff")
    assert scope.states["q"].healthy.text == "0 < value.ms <= 400"


def test_it_tunes_a_policy_on_a_counter(tuned):
    draw, story = random.Random(1), Story()
    for _ in range(240):
        story.start()
        for _ in range(errors := draw.randint(0, 4)):
            story.add("step", name="a", error="x")
        story.end(errors < 2)
    scope, _ = tuned(
        story, "version: 1\nscope: s\npolicies: [{id: p, when: run.errors >= 4, action: {type: alert}}]", "diff"
    )
    assert scope.policies["p"].when.text == "run.errors >= 2"


def test_it_does_not_edit_text_that_two_states_share(tuned):
    rules = (
        "version: 1\nscope: s\nstates:\n  q: {criteria: &both {healthy: value >= 0.3}}\n  other: {criteria: *both}\n"
    )
    result = tuned(planted(), rules)
    assert (result["diff"], "share its text" in result["kept"][0]["reason"]) == ("", True)

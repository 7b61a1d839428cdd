import random
import textwrap

import pytest

from keystate.analysis.error_groups import wording
from keystate.messages.events import StepError
from tests.support import PUBLIC_DATA
from tests.support.learning import Story, command

AIRLINE = PUBLIC_DATA / "runs/airline.jsonl.gz"


def leads_of(story, folder, rules=""):
    return command("analyze", *story.save(folder, rules), "--format", "json").json["scopes"]["s"]["leads"]


def keys(leads):
    return [(lead["kind"], lead["name"], lead["value"]) for lead in leads]


def counts(rate):
    return rate["count"], rate["total"]


def desk(message="Card 4111 of 'ana' was declined"):
    """Planted: `charge` gives an error that fails its run, v2 fails more, three tasks never succeed."""
    draw, story = random.Random(1), Story()
    for number in range(300):
        version, task = draw.choice(["v1", "v2"]), number % 30
        story.start(task=f"t{task}").add("step", agent="clerk", version=version, name="find", input=number)
        good = task > 2 and draw.random() > (0.45 if version == "v2" else 0.05)
        if draw.random() < 0.12:
            story.add("step", name="charge", error={"message": message.replace("4111", str(number))})
            good = False
        story.add("model", cost=draw.uniform(0.01, 0.02) * (1 if good else 3)).end(good)
    return story


def test_it_finds_what_was_planted_and_tells_it_from_hard_tasks(tmp_path):
    found = {key[0]: lead for lead in leads_of(desk(), tmp_path) for key in keys([lead])}
    assert sorted(keys(found.values())) == [
        ("error", "charge", "Card … of … was declined"),
        ("spend", "cost", ""),
        ("tasks", "task", ""),
        ("tool", "charge", ""),
        ("version", "clerk", "v2"),
    ]
    assert {"t0", "t1", "t2"} <= set(found["tasks"]["values"])
    assert found["version"]["within"]["link"] == "more failures"
    assert counts(found["error"]["rule"]["backtest"]["bad"])[0] == found["error"]["occurrences"]
    assert found["error"]["rule"]["backtest"]["good"]["count"] == 0


def test_a_tool_that_only_hard_tasks_call_is_not_blamed(tmp_path):
    draw, story = random.Random(2), Story()
    for number in range(400):
        hard = number % 20 < 6
        story.start(task=f"t{number % 20}")
        if draw.random() < (0.7 if hard else 0.05):
            story.add("step", name="escalate")
        story.end(draw.random() > (0.7 if hard else 0.1))
    text = " ".join(command("analyze", *story.save(tmp_path, "")).out.split())
    assert "that call escalate end badly" in text
    assert "It may only mark the harder ones: among runs with the same task, it does not clearly hold." in text


def test_runs_that_fail_at_random_rarely_give_a_lead(tmp_path):
    with_leads = 0
    for seed in range(12):
        draw, story = random.Random(seed), Story()
        for number in range(100):
            story.start(task=f"t{number % 25}")
            for tool in draw.sample(range(12), 3):
                story.add("step", name=f"tool{tool}", agent="a", version=f"v{number % 3}")
            story.end(draw.random() < 0.5)
        with_leads += bool(leads_of(story, tmp_path))
    assert with_leads <= 1


@pytest.mark.parametrize("message", ["Card 4111 was declined", "No: can't # pay {x} \\ ${y} <b>😀\u2028 for 4111"])
def test_a_pasted_rule_loads_and_fires_as_its_backtest_says(tmp_path, message):
    story = desk(message)
    lines = command("analyze", *story.save(tmp_path, "")).out.split("\n")
    pasted = [lines[at : at + 3] for at, line in enumerate(lines) if line.lstrip().startswith("- id: ")]
    policies = textwrap.dedent("\n".join(line for rule in pasted for line in rule))
    rules = [lead["rule"] for lead in leads_of(story, tmp_path) if lead["rule"]]
    result = command("backtest", *story.save(tmp_path, f"policies:\n{policies}\n"), "--format", "json").json
    fired = {action["name"]: action["appears"] for action in result["scopes"]["s"]["actions"]}
    assert len(rules) == 3
    assert {rule["id"]: rule["backtest"] for rule in rules} == {
        name: {"good": runs["good"], "bad": runs["bad"]} for name, runs in fired.items()
    }
    assert not any(lead["rule"] for lead in leads_of(story, tmp_path, f"policies:\n{policies}\n"))


def test_the_page_opens_with_the_leads_and_shows_messages_as_text_and_redacted(tmp_path):
    files = desk("<script>x</script> secret-word 4111").save(tmp_path, "redact: {patterns: [secret-word]}")
    page = command("analyze", *files, "--format", "html").out
    assert page.index("<h2>What to look at first") < page.index("<h2>Outcomes") < page.index("<h2>What the words mean")
    assert ("&lt;script&gt;" in page, "<script" in page, "secret-word" in page) == (True, False, False)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("total is 375, but paid 299.50", "total is …, but paid …"),
        ("Table 'a.b' doesn't exist", "Table … doesn't exist"),
        ("Could not find [A (b)]. Similar: ['C', \"D's\"]", "Could not find …"),
        ("HTTP 429 from https://example.com/a?b=1", "HTTP 429 from …"),
        ("No such file: /srv/a.txt\nmore", "No such file: …"),
        ("Traceback (most recent call last):\n  File \"a.py\"\nKeyError: 'id'\n", "KeyError: …"),
        (None, "tool_error"),
    ],
)
def test_messages_that_differ_in_particulars_have_one_wording(message, expected):
    assert wording(StepError(message=message)) == expected


@pytest.mark.skipif(not AIRLINE.exists(), reason="needs ../shared/data/runs")
def test_the_airline_runs_give_their_known_leads(tmp_path):
    (tmp_path / "a.yaml").write_text("version: 1\nscope: airline\n")
    text = command("analyze", "--rules", tmp_path / "a.yaml", AIRLINE).out
    assert "23 of the 24 runs that call book_reservation end badly" in text
    assert "book_reservation failed 24 times with “Error: payment amount does not add up" in text
    assert "14 tasks never succeed" in text

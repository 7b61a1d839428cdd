"""A model with weights set by hand, and a made-up history to train one on."""

import random

from msgspec.structs import replace

from keystate.rules.predictor import UNTRAINED, Counters
from tests.support.learning import Story

WARNED = """\
owner: support
predictor: model.json
policies:
  - {id: warn, when: run.likely_to_fail, action: {type: alert}}
"""


def model(scope="story", **changes):
    """Its risk is 0.12 while steps succeed, and 0.68 after one error."""
    fields = {"threshold": 0.5, "false_alarms": 0.1, "flagged": 0.1, "bias": -2, "counters": Counters(error_streak=4)}
    return replace(UNTRAINED, scope=scope, **fields | changes).text()


def tickets(runs=120, seed=1, *, telling=True):
    """Most runs that are told `backordered` fail, and show no error. Length says nothing."""
    draw, story = random.Random(seed), Story()
    for number in range(runs):
        doomed = draw.random() < 0.4
        story.start(task=f"task-{number // 2}")
        story.add("step", name="find_customer", input={"name": f"Zebedee{'abcdefghij'[number % 10]}"}, output=number)
        stock = "backordered" if (doomed if telling else draw.random() < 0.4) else "available"
        story.add("model").add("step", name="check_stock", input={"item": number}, output=f"Item {number} is {stock}")
        for _ in range(draw.randint(1, 3)):
            error = {"error": "timed out"} if draw.random() < 0.1 else {"output": draw.choice(["sent", "queued", ""])}
            story.add("step", name=draw.choice(["email", "note"]), input={"n": draw.randint(1, 3)}, **error)
        story.end(doomed == (draw.random() < 0.03))
    return story

"""Made-up histories with planted facts, and a way to run commands in this process."""

import contextlib
import io
import json
import random
import sys
from dataclasses import dataclass
from unittest import mock

from keystate.cli.main import main
from keystate.engine import intent_hash

START = 1_772_359_200  # 2026-03-01T10:00:00Z


@dataclass
class Finished:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.raw)


def command(*arguments, stdin=b""):
    out, err, code = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO(), 0
    given = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)))
    with (
        mock.patch.multiple(sys, argv=["keystate", *map(str, arguments)], stdin=given),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    out.flush()
    return Finished(code, out.buffer.getvalue(), err.getvalue())


class Story:
    """The events of one scope. Each run starts ten minutes after the last, and each event a second later."""

    def __init__(self, scope="s"):
        self.scope, self.events, self.runs = scope, [], 0

    def start(self, run=None, **labels):
        self.run, self.now = run or f"r{self.runs}", START + 600 * self.runs
        self.runs += 1
        return self.add("start", after=0, labels=labels)

    def add(self, kind, after=1, **fields):
        self.now += after
        self.events.append({"scope": self.scope, "run": self.run, "time": self.now, "type": kind, **fields})
        return self

    def report(self, state, *values, **fields):
        for value in values:
            self.add("state", state=state, value=value, **fields)
        return self

    def end(self, success=True, **fields):
        return self.add("end", outcome="success" if success else "failure", **fields)

    def text(self):
        return "".join(json.dumps(event) + "\n" for event in self.events)

    def save(self, folder, rules):
        """Gives the arguments that name both files."""
        (folder / "rules.yaml").write_text(f"version: 1\nscope: {self.scope}\n{rules}")
        (folder / "events.jsonl").write_text(self.text())
        return "--rules", folder / "rules.yaml", folder / "events.jsonl"


SHOP = """\
owner: support
states:
  grounded: {producer: retriever, criteria: {healthy: value >= 0.7, failed: value < 0.5}}
  polite: {producer: writer, criteria: {healthy: value}}
  latency: {producer: writer, criteria: {healthy: value < 900, failed: value > 5000}}
policies:
  - {id: search_again, when: grounded.unhealthy, action: {type: retry, target: retriever}, wait: 20s, then: person}
  - {id: person, action: {type: takeover}, wait: 5m}
  - {id: rude, when: polite.failed, action: {type: alert}}
edges:
  draft: {from: retriever, to: writer, owner: search, schema: {type: object, required: [sources]}}
effects:
  refund: {approval: {expires: 5m}}
slo:
  target: 0.9
  good: reported
  hops: {retriever: {owner: search, weight: 2}, writer: {}}
"""


def shop(runs, seed=1):
    """Planted: retriever v2 breaks writer v1, v3 never meets v2, `polite` never warns, `latency` warns at random,
    `translate` fails silently, and sam approves everything at once."""
    draw, story = random.Random(seed), Story("shop")
    for number in range(runs):
        story.start(task=f"t{number % 25}")
        retriever = draw.choice(["v1", "v1", "v2", "v3"])
        writer = "v1" if retriever == "v3" else draw.choice(["v1", "v2"])
        error = None
        for index in range(draw.randint(1, 9)):
            error = {"kind": "timeout"} if draw.random() < (0.45 if error else 0.03) else None
            story.add("step", agent="retriever", version=retriever, name="search", input=index, error=error)
        good = _ground(story, draw) and not error
        broken = draw.random() < (0.5 if (retriever, writer) == ("v2", "v1") else 0.02)
        story.add("handoff", agent="retriever", edge="draft", payload={} if broken else {"sources": []})
        story.add("step", agent="writer", version=writer, name="write")
        if draw.random() < 0.25:
            story.add("step", agent="writer", version=writer, name="translate")
            good &= draw.random() > 0.5
        story.report("polite", True, agent="writer").report("latency", draw.choice([300] * 7 + [1200]), agent="writer")
        if draw.random() < 0.3:
            _refund(story, draw)
        good &= not broken or draw.random() < 0.3
        story.end(good, after=20).add("verdict", judge="machine", passed=good or draw.random() < 0.3)
        if draw.random() < 0.3:
            for reviewer in draw.sample(["ana", "bo"], draw.choice([1, 2])):
                story.add("verdict", after=40, judge="human", agent=reviewer, passed=good and draw.random() < 0.9)
    return story


def _ground(story, draw):
    if draw.random() > 0.25:
        return story.report("grounded", 0.9, agent="retriever")
    story.report("grounded", 0.6, agent="retriever")
    if draw.random() < 0.5:
        return story.report("grounded", 0.8, agent="retriever", after=8)
    story.add("control", after=draw.randint(30, 200), command="claim", agent="kim")
    story.add("control", after=15, command="resume", agent="kim")
    return draw.random() < 0.2


def _refund(story, draw):
    effect = {"effect": "e1", "name": "refund", "intent": {"amount": 20}}
    story.add("effect", status="planned", agent="writer", **effect)
    reviewer = draw.choice(["sam", "ana"])
    story.add(
        "approval",
        after=2 if reviewer == "sam" else draw.randint(20, 120),
        agent=reviewer,
        effect="e1",
        decision="approve" if reviewer == "sam" or draw.random() < 0.8 else "reject",
        intent_hash=intent_hash("shop", story.run, *effect.values()),
    )

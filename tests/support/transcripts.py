"""Scenarios as transcripts, on made-up time. `tests/scenarios/*.txt` holds them, and every runtime is run on them.

=== what it shows
(the scope file, without `version` and `scope`)
--- the kinds of record that are compared
0:10 > {an event, in YAML; `time` may be an offset too, and `intent_hash: true` asks for the right one}
0:10 state x failed
0:10 other run started (a record of a run other than `r`)
0:20 rules {the new scope file}, or `rules deleted`
0:30 blind until 2:00
9:00 clock
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace
from ruamel.yaml import YAML

from keystate.collector.events.parse import parse_event
from keystate.engine import Partition, intent_hash
from keystate.messages.events import Validation
from keystate.messages.log import Gap, RulesEntry, Tick
from keystate.messages.records import kind_of
from keystate.messages.times import format_time, parse_time

ZERO = parse_time("2026-05-04T08:00:00Z")
GRACE = 30_000
SCOPE, RUN = "story", "r"
FOLDER = Path(__file__).parent.parent / "scenarios"


@dataclass
class Transcript:
    name: str
    kinds: list[str]
    log: list = field(default_factory=list)
    expected: list[str] = field(default_factory=list)

    def entries(self):
        return list(self.log)

    def told(self, records):
        return [brief(r, r.seq and r.run != RUN and r.run) for r in records if kind_of(r) in self.kinds]

    def exported(self):
        """The log as a server writes it, with the entries that the engine derives."""
        log, derived = [], []
        partition = Partition(on_derived=derived.append)
        for entry in self.log:
            derived.append(entry)
            while derived:
                log.append(replace(derived.pop(0), received=entry.received))
                partition.apply(log[-1])
        return log


def instant(offset):
    minutes, seconds = offset.split(":")
    return ZERO + int(minutes) * 60_000 + round(float(seconds) * 1000)


def rules(body, at=ZERO):
    return RulesEntry(received=at, scope=SCOPE, text=f"version: 1\nscope: {SCOPE}\n{body}")


def event(at, fields):
    fields = {"scope": SCOPE, "run": RUN} | fields
    validations = fields.pop("validations", ())
    parsed = replace(parse_event(fields), received=at)
    return replace(parsed, validations=tuple(Validation(**each) for each in validations)) if validations else parsed


def apply(partition, entry):
    return list(partition.apply(entry))


def brief(record, run=None):
    minutes, rest = divmod(parse_time(record.time) - ZERO, 60_000)
    clock = f"{minutes}:{rest // 1000:02d}" + (f".{rest % 1000:03d}" if rest % 1000 else "")
    return " ".join(str(word) for word in (clock, run, kind_of(record), *_words(record)) if word)


def load_transcripts():
    return [
        _transcript(text)
        for path in sorted(FOLDER.glob("*.txt"))
        for text in re.split(r"^=== ", path.read_text(), flags=re.M)[1:]
    ]


def _words(record):
    match kind := kind_of(record):
        case "state" | "stage" | "effect" | "commitment":
            return [getattr(record, kind), record.status]
        case "challenge":
            return [record.claim, record.status]
        case "action":
            return [
                record.type,
                record.policy or record.command,
                record.dry_run and "dry",
                record.type == "mode" and record.mode,
            ]
        case "held" | "resolved":
            return [record.policy, record.reason]
        case "cleared":
            return [record.command, record.reason]
        case "run":
            return [
                record.status,
                record.outcome,
                record.verified and "verified",
                record.attempt > 1 and record.attempt,
            ]
        case "reliability":
            return ["null" if record.score is None else f"{record.score:.2f}", record.risk, *record.causes]
        case "gate":
            return ["allowed" if record.allowed else "refused", record.replayed and "again"]
        case "wait":
            return [record.status, record.effect or record.agent, record.timed_out and "timed out"]
        case "child":
            return [record.child.run, record.status, record.outcome, record.cost]
        case "pinned":
            return [record.parent and record.parent.run, record.reason and "refused"]
        case "ignored":
            return [record.reason]
    return []


def _transcript(text):
    head, body = re.split(r"^--- ", text, flags=re.M)
    name, _, scope = head.partition("\n")
    kinds, *lines = body.splitlines()
    transcript, hashes = Transcript(name, kinds.split(), [rules(scope)]), {}
    for line in lines:
        if not line or line.startswith("#"):
            continue
        offset, verb, rest = [*line.split(None, 2), ""][:3]
        at = instant(offset)
        if verb == ">":
            transcript.log.append(event(at, _fields(rest, hashes)))
        elif verb == "rules":
            changed = None if rest == "deleted" else f"{{version: 1, scope: {SCOPE}, {rest[1:]}"
            transcript.log.append(RulesEntry(received=at, scope=SCOPE, text=changed))
        elif verb == "blind" and rest.startswith("until"):
            transcript.log.append(Gap(since=at, received=instant(rest.split()[1]), grace=GRACE))
        elif verb == "clock":
            transcript.log.append(Tick(received=at))
        else:
            transcript.expected.append(line)
    return transcript


def _fields(text, hashes):
    fields = YAML(typ="safe", pure=True).load(text)
    if "time" in fields:
        fields["time"] = format_time(instant(fields["time"]))
    if fields.get("status") == "planned" and "name" in fields and "huge" not in fields["effect"]:
        hashes[fields["effect"]] = intent_hash(SCOPE, RUN, fields["effect"], fields["name"], fields.get("intent"))
    if fields.get("intent_hash") is True:
        fields["intent_hash"] = hashes[fields["effect"]]
    return fields

"""Random scopes, and random logs under them. A seed always gives the same."""

import json
from random import Random

from keystate.messages.log import Gap, Mark, RulesEntry, Tick
from keystate.rules import RulesError, compile_scope
from tests.support.transcripts import SCOPE, ZERO, event

STATES, STAGES, POLICIES = ("a", "b", "c", "d", "e"), ("one", "two", "three"), ("p", "q", "r", "s", "t")
_SECONDS = ("0s", "5s", "20s", "1m", "3m")


def random_scope(dice):
    while True:
        text = json.dumps(_scope(dice))
        try:
            return compile_scope(text)
        except RulesError:  # Most often a cycle.
            continue


def random_log(seed, length=150, *, watched=False):
    """A `watched` log is a cluster's, with ticks and marks."""
    dice, now = Random(seed), ZERO
    scope = random_scope(dice)
    log = [RulesEntry(received=now, scope=SCOPE, text=scope.text, patterns=dict(scope.patterns))]
    for _ in range(length):
        since, now = now, now + dice.choice((0, 0, 1, 1000, 1000, 5000, 5000, 9000, 30_000))
        chance = dice.random()
        if watched:
            beats = [at for at in range(since + 4000, now + 1, 4000) if chance > 0.03] + [now] * (chance > 0.5)
            log += [entry for at in beats for entry in (Tick(received=at), Mark(received=at, source=0, sources=1))]
        if chance < 0.01:
            scope = random_scope(dice)
            log.append(RulesEntry(received=now, scope=SCOPE, text=scope.text, patterns=dict(scope.patterns)))
        elif chance < 0.02 and not watched:
            log.append(Gap(since=since, received=(now := now + 40_000), grace=30_000))
        else:
            log.append(event(now, _event(dice, scope, now)))
    return [*log, Tick(received=now + 600_000)]


def _some(dice, share=0.3, **options):
    return {key: value for key, value in options.items() if dice.random() < share}


def _scope(dice):
    states = STATES[: dice.randint(1, 5)]
    stages = STAGES[: dice.choice((0, 0, 2, 3))]
    homes = {state: dice.choice((*stages, None)) for state in states}
    names = (states, stages)
    policies = POLICIES[: dice.choice((0, 2, 3, 5))]
    return {
        "version": 1,
        "scope": SCOPE,
        "remember": "1m",
        "states": {state: _state(dice, states[:index], names) for index, state in enumerate(states)},
        "stages": {
            stage: {"states": [state for state in states if homes[state] == stage]}
            | _some(dice, 0.6, budget=dice.choice(_SECONDS[2:]))
            | _some(dice, 0.2, score=_number(dice, names), after=[])
            for stage in stages
        },
        "policies": [_policy(dice, name, policies[index + 1 :], names) for index, name in enumerate(policies)],
        "edges": {"on": {"checks": [_condition(dice, names)]}},
        "effects": {"pay": {"receipt_within": "20s"}},
        **_some(dice, 0.5, deadline=dice.choice(("2m", "5m")), idle_timeout="2m"),
        **_some(dice, score=f"mean({_number(dice, names)}, {_number(dice, names)})", use=["loop_detection"]),
    }


def _state(dice, earlier, names):
    bound = dice.choice(
        (0.5, 0.5, 0.5, "(0.5 if run.mode == 'normal' else 0.1)", f"coalesce({_number(dice, names)}, 0)")
    )
    state = {
        "criteria": {"healthy": f"value >= {bound}", **_some(dice, failed="value < 0.2", recovered="value > 0.7")},
        **_some(dice, 0.5, ttl=dice.choice(_SECONDS[1:])),
        **_some(
            dice, optional=True, due=dice.choice(_SECONDS), hysteresis={"worsen": 2, "recover": dice.randint(1, 3)}
        ),
        **_some(dice, score=dice.choice(("value", "value", f"min(value, {_number(dice, names)})"))),
        **_some(dice, 0.1, window=dice.choice((3, "20s")), forecast="1m"),
        **_some(dice, 0.4, dependencies=dice.sample(earlier, min(len(earlier), 1))),
    }
    if (chance := dice.random()) < 0.15:
        return state | {"derive": _number(dice, names)}
    quorum = dice.choice((1, 2, "1 if run.steps > 2 else 2"))
    return state | {"combine": dice.choice(("mean", "agreement")), "quorum": quorum} if chance < 0.25 else state


def _number(dice, names):
    states, stages = names
    reads = [f"{state}.{member}" for state in states for member in ("score", "value")]
    reads += [f"{stage}.{member}" for stage in stages for member in ("score", "slack")]
    return dice.choice([*reads, "run.slack", "run.steps / 9", "run.cost", "run.tokens / 99", "run.denials / 3"])


def _condition(dice, names):
    states, stages = names
    members = ("unhealthy", "unhealthy", "failed", "healthy", "stale", "missing", "blocked")
    tests = [f"{dice.choice(states)}.{dice.choice(members)}" for _ in range(8)]
    tests += [f"{_number(dice, names)} < 0.4" for _ in range(4)] + [f"{stage}.done" for stage in stages[:1]]
    tests += ["step.failed", "run.risk != 'low'", "run.score < 0.6", "run.overdue + run.unsettled > 0", "model.failed"]
    tests += ["run.mode == 'brief'", "labels.odd", "run.denied"]
    first, second = dice.sample(tests, 2)
    return dice.choice((first, first, first, f"{first} or {second}", f"{first} and not {second}"))


def _policy(dice, name, later, names):
    kind = dice.choice(("retry", "retry", "retry", "downgrade", "downgrade", "alert", "alert", "takeover", "abort"))
    action = {"type": kind, **_some(dice, 0.5, target=dice.choice("xy"))}
    if kind == "downgrade":
        action |= _some(dice, 0.6, mode="brief", skip=list(names[1][-1:]))
        action |= _some(dice, 0.5, restore=True) if "mode" in action else {}
    return {
        "id": name,
        "action": action,
        **_some(dice, 0.2 if kind == "abort" else 0.85, when=_condition(dice, names)),
        **_some(dice, 0.6, wait=dice.choice(_SECONDS), attempts=dice.randint(1, 3), reset_after=dice.choice(_SECONDS)),
        **_some(dice, 0.6, then=dice.choice((*later, "nothing"))),
        **_some(dice, 0.1, dry_run=True, priority=1),
    }


def _event(dice, scope, now):
    pick = dice.choice
    error = pick((None, None, {"message": "no", "retry_after": 15}, {"kind": "refusal"}))
    report = {"state": pick(list(scope.states)), "value": pick((0.1, 0.3, 0.6, 0.6, 0.9, 0.9, 1, "text"))}
    weighted = (
        (50, report | _some(dice, 0.15, time=now - pick((2000, 30_000)))),
        (
            12,
            {"type": "step", "name": "tool", "input": pick((1, 1, 1, 2)), "cost": 0.1, "error": error}
            | _some(dice, group="g"),
        ),
        (3, {"type": "model", "input_tokens": 20, "error": error}),
        (4, {"type": "stage", "stage": pick(STAGES), "status": pick(("started", "done", "skipped"))}),
        (5, {"type": "ack", "policy": pick(POLICIES), "status": pick(("done", "failed"))}),
        (6, {"type": "control", "command": pick(("claim", "pause", "resume", "resume", "resume"))}),
        (3, {"type": "effect", "effect": "i", "name": "pay", "intent": 1, "status": pick(("planned", "sent"))}),
        (1, {"type": "effect", "effect": "i", "status": "not_committed"}),
        (2, {"type": "handoff", "edge": "on"}),
        (2, {"type": "commitment", "commitment": "c", "status": pick(("promised", "fulfilled")), "due": 20}),
        (1, {"type": "start", "labels": {"odd": True}}),
        (1, {"type": "start", "again": True, "parent": {"scope": SCOPE, "run": pick("rs")}}),
        (2, {"type": "start", "again": True}),
        (2, {"type": "end", "outcome": pick(("success", "failure", "failure"))}),
        (3, {"type": "wait", "status": pick(("started", "over")), **_some(dice, 0.6, until=pick(_SECONDS))}),
        (1, {"type": "control", "command": "mode", "mode": pick(("normal", "brief"))}),
        (1, {"type": "verdict", "judge": "human", "passed": True}),
    )
    (fields,) = dice.choices([fields for _, fields in weighted], [weight for weight, _ in weighted])
    return fields | {"run": pick("rrrs"), "agent": pick("xxxxy")} | _some(dice, id=str(dice.randrange(400)))

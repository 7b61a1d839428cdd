"""Random histories under a scope that uses every feature of the engine."""

from keystate.engine import intent_hash
from keystate.messages.log import Gap, RulesEntry, Tick
from tests.support.transcripts import SCOPE, ZERO, event, rules

BODY = """
owner: team
deadline: 10m
idle_timeout: 6m
remember: 3m
states:
  facts: {criteria: {healthy: value >= 0.7, failed: value < 0.3, recovered: value >= 0.8}, score: value, ttl: 90s}
  noisy: {criteria: {healthy: value > 0.2}, hysteresis: {worsen: 3, recover: 2}, ttl: 2m, optional: true}
  draft:
    criteria: {healthy: "value >= (0.6 if run.mode == 'normal' else 0.2)", failed: value < 0.1}
    window: 3
    forecast: 1m
    dependencies: [facts]
  vote: {combine: mean, quorum: 2, criteria: {healthy: value > 0.3}, ttl: 3m, window: 1m}
  margin: {derive: facts.value - draft.value, criteria: {healthy: value > -0.5}}
stages:
  research: {states: [facts], budget: 3m}
  write: {states: [draft, margin], budget: 4m}
  review: {states: [vote], budget: 2m}
policies:
  - {id: mend, when: draft.unhealthy, action: {type: retry, target: a}, attempts: 2, wait: 20s, then: less}
  - {id: again, when: step.failed, action: {type: retry, target: a}, wait: 10s, reset_after: 30s}
  - {id: less, when: write.slack < 0.2, action: {type: downgrade, target: b, mode: brief, skip: [review]}, then: person}
  - {id: noise, when: noisy.failed or run.overdue > 0, action: {type: alert}}
  - {id: person, when: run.denials > 6, action: {type: takeover}, wait: 4m, then: stop}
  - {id: trial, when: run.score < 0.2, action: {type: abort}, dry_run: true}
  - {id: stop, action: {type: abort}}
edges:
  onward: {from: a, to: b, checks: [facts.healthy, payload > 0.2]}
effects:
  pay:
    approval: {when: intent > 1, expires: 2m, second_review: 0.3}
    receipt_within: 40s
    reconcile: {target: a, attempts: 2, wait: 20s}
slo: {target: 0.9, hops: {a: {}, b: {}}}
"""
REVISIONS = (
    BODY,
    BODY.replace("value >= 0.7", "value >= 0.5").replace("ttl: 90s", "ttl: 45s"),
    # Nothing reads slack here, so that reports take the quick path.
    BODY.replace("write.slack < 0.2", "vote.failed"),
    BODY.replace("  - {id: trial", "  # ").replace(", dry_run: true", "").replace("budget: 4m", "budget: 1m"),
)
PAUSES = (0, 0, 1, 1000, 1000, 5000, 10_000, 20_000, 60_000)


def random_fields(random, run):
    """One event, as a sender would write it."""
    pick = random.choice
    maker = random.choices(list(_MAKERS), weights=list(_MAKERS.values()))[0]
    fields = {"scope": SCOPE, "run": run, "agent": pick("aab")} | maker(random, run)
    return fields | ({"id": str(random.randrange(300))} if random.random() < 0.4 else {})


def random_history(random, length, runs=("r", "s/1", "t")):
    now = ZERO
    log = [rules(random.choice(REVISIONS))]
    for _ in range(length):
        now += random.choice(PAUSES) // len(runs)
        dice = random.random()
        if dice < 0.02:
            log.append(rules(random.choice(REVISIONS), now))
        elif dice < 0.023:
            log.append(RulesEntry(received=now, scope=SCOPE))
        elif dice < 0.035:
            since, now = now, now + random.choice((11_000, 200_000))
            log.append(Gap(since=since, received=now, grace=30_000))
        else:
            late = {"time": now - random.choice((2000, 100_000))} if random.random() < 0.1 else {}
            log.append(event(now, random_fields(random, random.choice(runs)) | late))
    return [*log, Tick(received=now + 900_000)]


def steady_history(random, length, runs, upsets=0.02):
    """Mostly reports that move only a streak and a TTL. An upset is a bad spell, an end, a silence or new rules."""
    state = "{criteria: {healthy: value > 0.5, failed: value < 0.2}, hysteresis: {worsen: 3, recover: 2}, ttl: 5m}"
    body = f"remember: 20s\nstates: {{x: {state}, y: {state}}}"
    now, log = ZERO, [rules(body)]
    for number in range(length):
        now += random.choice((0, 0, 1, 200))
        fields = {"state": random.choice("xy"), "value": random.choice((0.6, 0.9, 1, 2**70))}
        if random.random() < 10 * upsets:
            fields["value"] = random.choice((0.1, 0.3))
        if random.random() < upsets / 2:
            fields = {"type": "end", "outcome": "success"}
        if random.random() < 0.5:
            fields["id"] = str(number - random.randrange(50) * (random.random() < upsets))
        if random.random() < upsets / 20:
            now += 280_000
        if random.random() < upsets / 20:
            log.append(rules(body.replace("5m", random.choice(("5m", "6m"))), now))
        log.append(event(now, fields | {"run": f"é{random.randrange(runs)}", "time": now - random.randrange(2)}))
    return log


def _report(random, run):
    value = random.choice((0.05, 0.25, 0.5, 0.75, 0.9, 0.9, 1, 1, "text"))
    return {"state": random.choice(("facts", "facts", "noisy", "noisy", "draft", "draft", "vote")), "value": value}


def _step(random, run):
    error = random.choice((None, None, {"kind": "timeout", "retry_after": 15}, {"kind": "refusal"}))
    return {"type": "step", "name": "tool", "input": random.randrange(4), "cost": 0.1, "error": error}


def _stage(random, run):
    stage, status = random.choice(("research", "write", "review")), random.choice(("started", "done", "skipped"))
    return {"type": "stage", "stage": stage, "status": status}


def _ack(random, run):
    return {"type": "ack", "policy": random.choice(("mend", "less")), "status": random.choice(("done", "failed"))}


def _control(random, run):
    return {"type": "control", "command": random.choice(("claim", "pause", "resume", "resume", "resume"))}


def _effect(random, run):
    status = random.choice(("planned", "planned", "sent", "sent", "confirmed", "not_committed", "unknown"))
    effect = random.choice("pq")
    return {
        "type": "effect",
        "effect": effect,
        "name": "pay",
        "status": status,
        "intent": ord(effect) % 2 + 1,
        "receipt": 1,
    }


def _approval(random, run):
    digest, decision = intent_hash(SCOPE, run, "q", "pay", 2), random.choice(("approve", "approve", "reject"))
    return {
        "type": "approval",
        "effect": "q",
        "decision": decision,
        "intent_hash": digest,
        "agent": random.choice("cd"),
    }


def _other(random, run):
    return random.choice(
        (
            {"type": "start", "labels": {"team": "x"}, "invariants": {"env": "test"}},
            {"type": "end", "outcome": "success"},
            {"type": "verdict", "judge": "human", "passed": False},
            {"type": "handoff", "edge": "onward", "payload": random.random()},
            {"type": "commitment", "commitment": "c", "status": "promised", "due": 30},
            {"type": "commitment", "commitment": "c", "status": "fulfilled"},
            {"state": "misspelt", "value": 1},
        )
    )


_MAKERS = {_report: 50, _step: 8, _stage: 4, _ack: 5, _control: 6, _effect: 10, _approval: 3, _other: 12}

GATES = """
remember: 2m
idle_timeout: 3m
policies:
  - {id: disputed, when: run.open_challenges > 0, action: {type: alert}}
edges:
  onward: {from: a, to: b, authority: required}
effects:
  pay:
    once_per: intent.order
    receipt: {schema: {type: object}, checks: [receipt.amount == intent.amount]}
    receipt_within: 40s
"""


def gate_history(random, length, runs=("r", "s", "t", "u")):
    """Handoffs with claims and authority, challenges, and payments of a few orders that several runs race for."""
    pick, now, log = random.choice, ZERO, [rules(GATES)]
    for _ in range(length):
        now += pick(PAUSES) // len(runs)
        order, claim = random.randrange(3), {"type": "challenge", "claim": pick("xy")}
        effect = {"type": "effect", "agent": "b", "effect": f"p{order}", "name": "pay"}
        effect["intent"] = {"order": order, "amount": 10 * order}
        handoff = {"type": "handoff", "agent": "a", "edge": "onward", "context": {"claims": [{"id": pick("xy")}]}}
        fields = pick(
            (
                handoff | {"authority": {"pay": {"amount": pick((15, 100, 100))}}},
                claim | {"agent": "b", "status": pick(("open", "open", "accepted")), "missing_evidence": "a bill"},
                claim | {"agent": "a", "status": pick(("answered", "withdrawn")), "evidence": "a bill"},
                *(effect | {"status": status} for status in ("planned", "planned", "sent", "sent")),
                effect | {"status": "confirmed", "receipt": pick(("I promise", {"amount": 7}, effect["intent"]))},
                effect | {"status": "not_committed", "agent": pick(("b", "operator"))},
                {"type": "end", "outcome": "success"} if random.random() < 0.2 else {"type": "start"},
            )
        )
        log.append(event(now, {"scope": SCOPE, "run": pick(runs)} | fields))
    return [*log, Tick(received=now + 900_000)]

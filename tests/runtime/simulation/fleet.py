"""Agents that buffer and back off as the SDK does, their rules, and the oracle: the healthy are never acted against."""

from bisect import bisect_right
from collections import Counter
from functools import cache
from unittest.mock import patch

from keystate.messages.events import StateEvent
from keystate.messages.records import ActionRecord, IgnoredRecord, RejectedRecord
from keystate.messages.times import parse_time
from keystate.rules import compile_scope
from keystate.sdk.transport import link
from keystate.sdk.transport.link import LinkError
from tests.support.transcripts import ZERO

GAP, GRACE, WAIT = 10_000, 5000, 5000
TIMEOUT, BATCH = 10_000, 500
"""The SDK's."""
EDITS = ("description", "state", "policy")

_RULES = """
version: 1
scope: fleet
description: {description}
states:
  alive: {{criteria: {{healthy: value}}, ttl: {ttl}ms}}
  {state}
policies:
  - {{id: first, when: {when}, action: {action}, wait: {wait}ms, then: last}}
  - {{id: last, action: {{type: abort}}}}
  {policy}
"""
_ACTIONS = ("{type: takeover}", "{type: retry, target: agent}, attempts: 1")


@cache
def _scope(ttl, action, edit):
    text = _RULES.format(
        ttl=ttl,
        action=action,
        wait=WAIT,
        description="Edited." if edit == "description" else "Agents.",
        state=f"added: {{criteria: {{healthy: value}}, ttl: {ttl}ms}}" if edit == "state" else "",
        when="alive.unhealthy or added.unhealthy" if edit == "state" else "alive.unhealthy",
        policy="- {id: added, when: alive.stale, action: {type: alert}}" if edit == "policy" else "",
    )
    return compile_scope(text)


class Fleet:
    """The run `silent` reports once, and `failing` once more, badly. All other runs are healthy."""

    def __init__(self, random, outages, ttls, up_at):
        self.random, self.outages = random, outages
        self.ttl, action = random.choice(ttls), random.choice(_ACTIONS)
        self.edit = random.choice((None, *EDITS))
        self.rules, self.edited_rules = _scope(self.ttl, action, None), _scope(self.ttl, action, self.edit)
        self.end = outages.end + GRACE + 3200
        self.edited_at = up_at(random.randint(ZERO + 1000, outages.end + 2000))
        self.sent = 0

    @property
    def counts(self):
        longest = max(outage.end - outage.start for outage in self.outages)
        return Counter(events=self.sent, rule_change=bool(self.edit), outage_of_over_5_minutes=longest > 300_000)

    def healthy(self, run, margin):
        """Its reports come at least `margin` before they are due. Some runs begin during an outage."""
        period = self.random.choice((self.ttl - margin, min(self.ttl - margin, 2000)))
        start = self.random.choice((ZERO + 10, ZERO + 10, self.outages[0].start)) + self.random.randrange(period)
        return [
            self._report(run, time, state)
            for time in range(start, self.end + 1, period)
            for state in (("alive", "added") if self.edit == "state" and time > self.edited_at else ("alive",))
        ]

    def unwell(self):
        outage = self.outages[0]
        failed_at = self.random.randint(outage.start - 1500, min(outage.end, outage.start + 5000))
        failed_at = self.random.choice((failed_at, outage.start - 6))
        return [self._report("silent", ZERO + 10), self._report("failing", failed_at, value=False)]

    def send(self, reports, request):
        """Gives each batch that got through, after the outcome of its request.

        `request(time)` gives when the sender hears back, and the outcome, which is a `LinkError` if it failed.
        """
        times, now, sent, failures = [report.time for report in reports], 0, 0, 0
        with patch.object(link, "random", self.random):
            while sent < len(reports):
                began = max(now, times[sent])
                now, outcome = request(began + self.random.randint(1, 5))
                if now - began > TIMEOUT:
                    now, outcome = began + TIMEOUT, LinkError("timed out")
                if isinstance(outcome, LinkError):
                    failures += 1
                    now += round(outcome.pause(failures) * 1000)
                    continue
                last = min(bisect_right(times, began), sent + BATCH)
                yield outcome, reports[sent:last]
                sent, failures = last, 0

    def check(self, published, told_at, tolerance):
        """`published` has each record after the time of its commit. `told_at` gives when that could be delivered."""
        actions = {"silent": [], "failing": []}
        for time, record in published:
            assert not isinstance(record, RejectedRecord | IgnoredRecord) or record.run in actions, record
            if isinstance(record, ActionRecord) and record.run is not None:
                assert record.run in actions, f"a healthy run got {record.type} at {record.time}: {record.reason}"
                if record.policy in ("first", "last"):
                    actions[record.run].append((time, record))
        for run, fired in actions.items():
            assert fired, f"nothing was done about the run {run}"
            if len(fired) == 2:
                waited = fired[1][0] - told_at(fired[0][0])
                assert waited >= WAIT - tolerance, f"{run} was aborted {waited} ms after anyone could have been told"
        due = ZERO + 10 + self.ttl
        if due + 2000 < min(self.outages[0].start, self.edited_at):
            assert parse_time(actions["silent"][0][1].time) == due, "a timer was late without an outage"

    def _report(self, run, time, state="alive", value=True):
        self.sent += 1
        return StateEvent(scope="fleet", run=run, state=state, value=value, time=time, id=f"e{self.sent}")

"""Traffic stays bounded, whatever names the senders choose."""

from contextlib import closing

import pytest

from keystate.history import traffic
from keystate.history.influx import entry_lines
from keystate.history.view import View
from keystate.messages.events import StepEvent
from keystate.messages.times import MINUTE
from tests.breakers.fleet import Embedded
from tests.support.transcripts import SCOPE


@pytest.fixture
def fleet(tmp_path):
    fleet = Embedded(tmp_path)
    fleet.rules()
    with closing(fleet.store), closing(View(fleet.store.path)) as fleet.view:
        yield fleet


def rows(fleet, window=MINUTE, among=None):
    return [(row.name, row.calls) for row in fleet.view.traffic(among, window, fleet.now).traffic]


def test_names_past_the_limit_are_added_up_and_a_failing_one_is_never_among_them(fleet, monkeypatch):
    monkeypatch.setattr(traffic, "MOST_NAMES", 2)
    for name in "aaabbcd":
        fleet.call(["r"], name=name, failing=name == "d")
    assert rows(fleet) == rows(fleet, among=[SCOPE]) == [("d", 1), ("a", 3), (None, 3)]
    assert rows(fleet, among=["other"]) == []


def test_it_covers_the_window_or_says_that_it_does_not(fleet, monkeypatch):
    for _ in range(5):
        fleet.call(["r"], failing=False)
        fleet.wait(1)
    assert rows(fleet, 2500) == [("web_search", 2)]
    monkeypatch.setattr(traffic, "MOST_CALLS", 3)
    found = fleet.view.traffic(None, MINUTE, fleet.now)
    assert (found.truncated, found.traffic[0].per_second) == (True, 0.75)


def test_influxdb_gets_a_bounded_number_of_series():
    steps = [StepEvent(scope="many", run="r", name=f"tool-{n}", received=1) for n in range(300)]
    assert len({entry_lines(step, 0)[-1].split()[0] for step in steps}) == 101

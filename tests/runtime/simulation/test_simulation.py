from collections import Counter

import pytest

from keystate.runtime.embedded.store import Store
from tests.runtime.simulation.__main__ import simulate
from tests.runtime.simulation.world import GAPS


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_nothing_is_lost_or_renamed_and_all_is_delivered(first):
    faults = sum(map(simulate, range(first, first + 50)), Counter())
    assert all(faults[gap] for gap in (*GAPS, "crash_with_a_journal")), faults


def test_the_simulation_notices_an_outbox_that_forgets(monkeypatch):
    monkeypatch.setattr(Store, "parked", lambda store: [])
    with pytest.raises(AssertionError):
        list(map(simulate, range(50)))

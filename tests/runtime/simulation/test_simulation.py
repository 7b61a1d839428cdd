from collections import Counter

import pytest

from keystate.engine import partition
from keystate.messages.log import Tick
from keystate.runtime.cluster.services.engine import partition as judging
from keystate.runtime.embedded.committer import Committer
from keystate.runtime.embedded.store import Store
from tests.runtime.simulation import cluster_outages
from tests.runtime.simulation.__main__ import WORLDS, simulate
from tests.runtime.simulation.cluster_outages import BEATS, ClusterOutages
from tests.runtime.simulation.embedded_outages import EmbeddedOutages
from tests.runtime.simulation.world import GAPS, World

HARMED, UNTOLD = "a healthy run got", "after anyone could have been told"


def seeds_of(world, count):
    return [seed for seed in range(10 * count) if WORLDS[seed % len(WORLDS)] is world][:count]


def test_nothing_is_lost_or_renamed_and_all_is_delivered():
    faults = sum(map(simulate, seeds_of(World, 50)), Counter())
    assert all(faults[gap] for gap in (*GAPS, "crash_with_a_journal")), faults


@pytest.mark.parametrize("world", [EmbeddedOutages, ClusterOutages])
def test_no_outage_or_edit_harms_a_healthy_agent(world):
    assert sum(map(simulate, seeds_of(world, 60)), Counter())["rule_change"]


def test_the_simulation_notices_an_outbox_that_forgets(monkeypatch):
    monkeypatch.setattr(Store, "parked", lambda store: [])
    with pytest.raises(AssertionError):
        list(map(simulate, seeds_of(World, 50)))


BROKEN = {
    "a server that misses short outages": (EmbeddedOutages, HARMED, Committer, "pulse", lambda self: None),
    "a server whose waits run while it is down": (
        EmbeddedOutages,
        UNTOLD,
        partition,
        "restart_waits",
        lambda *_: False,
    ),
    "an engine that misses short outages": (ClusterOutages, HARMED, BEATS, "engine", cluster_outages.packed(Tick())),
    "an engine that ignores when a report came": (ClusterOutages, HARMED, judging, "stall_before", lambda _: None),
    "APIs that do not mark": (ClusterOutages, HARMED, BEATS, "api", BEATS["executor"]),
    "executors that do not mark": (ClusterOutages, UNTOLD, BEATS, "executor", BEATS["engine"]),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_the_oracle_notices(fault, monkeypatch):
    world, complaint, owner, name, broken = BROKEN[fault]
    (monkeypatch.setitem if owner is BEATS else monkeypatch.setattr)(owner, name, broken)

    def complains(seed):
        try:
            simulate(seed)
        except AssertionError as error:
            return complaint in str(error)
        return False

    assert any(map(complains, seeds_of(world, 300)))

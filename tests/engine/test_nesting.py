"""Parents and children where a transcript cannot go: entries that race, come twice or pass a limit."""

from itertools import permutations

from keystate.engine import Partition
from keystate.engine.lifecycle import family
from keystate.messages.log import Tick
from keystate.messages.records import ChildRecord, PinnedRecord
from keystate.messages.times import HOUR
from tests.support.transcripts import SCOPE, ZERO, event, rules


def start(run, parent):
    return event(ZERO, {"type": "start", "run": run, "parent": {"scope": SCOPE, "run": parent}})


def judged(*entries, **options):
    partition = Partition(**options)
    return partition, [record for entry in (rules(""), *entries) for record in partition.apply(entry)]


def refusals(records):
    return [(record.run, record.reason) for record in records if type(record) is PinnedRecord and record.reason]


def test_a_cycle_is_broken_in_whatever_order_its_starts_arrive():
    for starts in permutations([start("a", "b"), start("b", "c"), start("c", "a")]):
        derived = []
        partition, records = judged(*starts, on_derived=derived.append)
        for _ in range(100):
            records += partition.apply(derived.pop(0)) if derived else ()
        assert not derived
        assert refusals(records)
        for hours in range(1, 9):
            partition.apply(Tick(received=ZERO + hours * HOUR))
            while derived:
                partition.apply(derived.pop(0))
        assert partition.live_runs == 0


def test_a_derived_entry_that_comes_twice_counts_once():
    derived = []
    paid = event(ZERO, {"type": "step", "run": "c", "name": "work", "cost": 2})
    end = event(ZERO, {"type": "end", "run": "c", "outcome": "success"})
    partition, _ = judged(event(ZERO, {"type": "start"}), start("c", "r"), paid, end, on_derived=derived.append)
    for entry in derived * 2:
        partition.apply(entry)
    assert [partition.facts(SCOPE, "r").run(name) for name in ("steps", "cost")] == [1, 2]


def test_a_run_that_is_too_deep_has_no_parent():
    _, records = judged(*(start(str(depth + 1), str(depth)) for depth in range(family.DEEPEST + 1)))
    assert refusals(records) == [("21", "story/20 cannot be its parent: a run can have at most 20 ancestors")]


def test_a_child_too_many_has_no_parent(monkeypatch):
    monkeypatch.setattr(family, "MOST_CHILDREN", 2)
    _, records = judged(*(start(run, "r") for run in "abc"))
    assert [record.status for record in records if type(record) is ChildRecord] == ["started", "started", "detached"]
    assert [run for run, _ in refusals(records)] == ["c"]


def test_a_run_cannot_be_its_own_parent():
    assert "its own parent" in judged(start("r", "r"))[1][-1].reason

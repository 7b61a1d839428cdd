"""The benchmarks compare like with like. Nothing here is timed."""

import pytest

from benchmarks import changes, workloads
from benchmarks.measure import output_of
from benchmarks.suites.replay import LOOP, commands


@pytest.mark.parametrize(
    ("make", "statuses"),
    [(workloads.job, {"healthy", "failed", "stale"}), (workloads.article, {"healthy", "degraded"})],
)
def test_replay_and_the_hand_written_loop_give_the_same_status_changes(tmp_path, make, statuses):
    workload, file = make(200, timed=True), tmp_path / "events.jsonl"
    file.write_bytes(workloads.as_lines(workload.events))
    found = {
        name: changes.of_lines(output_of([*command, file]).splitlines()) for name, command in commands(workload).items()
    }
    assert found["keystate"] == found[LOOP]
    assert {status for each in found[LOOP].values() for status in each} == statuses


@pytest.mark.parametrize("statuses", [["healthy"], ["failed", "healthy"], None])
def test_a_lost_or_reordered_status_change_is_named(statuses):
    wanted = {("a", "tone"): ["healthy"], ("b", "tone"): ["healthy", "failed"]}
    changes.require_same("the baseline", dict(wanted), wanted)
    found = {("a", "tone"): ["healthy"]} | ({("b", "tone"): statuses} if statuses else {})
    with pytest.raises(changes.Disagreement, match="tone of b"):
        changes.require_same("the baseline", found, wanted)

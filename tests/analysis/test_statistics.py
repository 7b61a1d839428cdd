import random

import pytest

from keystate.analysis.display.parts import share
from keystate.analysis.report.steps import per_step_success
from keystate.analysis.report.within import compare
from keystate.analysis.statistics import difference, rate, wilson
from keystate.analysis.traces import Trace


def run(steps, success):
    return Trace("r", 0, 1, "success" if success else "failure", steps=steps)


@pytest.mark.parametrize(
    ("count", "total", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (15, 148, 0.0624, 0.1605), (0, 20, 0, 0.1611), (1, 29, 0.0061, 0.1718)],
)
def test_wilson_intervals(count, total, low, high):
    assert wilson(count, total) == pytest.approx((low, high), abs=1e-4)


def test_the_interval_of_a_difference():
    assert difference(rate(56, 70), rate(48, 80)) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_fit_finds_the_chance_of_independent_steps():
    draw = random.Random(1)
    runs = [run(n, draw.random() < 0.95**n) for n in draw.choices(range(30), k=5000)]
    assert per_step_success(runs) == pytest.approx(0.95, abs=0.003)


def test_hard_tasks_make_a_link_that_vanishes_within_a_task_at_the_stated_rate():
    draw, overall, within = random.Random(2), 0, 0
    for _ in range(200):
        tasks = [[run(hard + draw.randint(0, 4), draw.random() > hard / 20) for _ in range(6)] for hard in range(20)]
        overall += compare([[each for task in tasks for each in task]], lambda each: each.steps).link == "more failures"
        within += compare(tasks, lambda each: each.steps).link != "no clear link"
    assert overall == 200
    assert 2 <= within <= 20


def test_a_real_link_shows_within_tasks():
    draw = random.Random(3)
    tasks = [[run(n, draw.random() < 0.85**n) for n in draw.choices(range(1, 12), k=8)] for _ in range(30)]
    assert compare(tasks, lambda each: each.steps).link == "more failures"


def test_a_share_is_never_rounded_to_all_or_none():
    assert [share(value) for value in (0, 0.0001, 0.5, 0.9999, 1)] == ["0%", "<0.1%", "50%", ">99.9%", "100%"]

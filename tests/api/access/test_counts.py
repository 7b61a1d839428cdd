"""What open consoles cost the server, on made-up time."""

import asyncio

import pytest

from keystate.api.routes.counts import SharedCounts


class Store:
    def __init__(self, cost):
        self.cost, self.asked, self.now = cost, 0, 0
        self.counts = SharedCounts(self.count, clock=lambda: self.now, cpu=lambda: self.asked * self.cost)

    def count(self):
        self.asked += 1
        return {"shop": self.asked}


@pytest.mark.parametrize(("cost", "kept"), [(0.2, 10), (5, 30)])
async def test_a_costly_count_is_shared_and_kept_for_a_while(cost, kept):
    store = Store(cost)
    assert await asyncio.gather(*(store.counts.get() for _ in range(5))) == [{"shop": 1}] * 5
    store.now = kept - 1
    assert await store.counts.get() == {"shop": 1}
    store.now = kept + 1
    assert await store.counts.get() == {"shop": 2}


async def test_a_cheap_count_is_always_fresh():
    store = Store(0.001)
    assert [await store.counts.get() for _ in range(2)] == [{"shop": 1}, {"shop": 2}]

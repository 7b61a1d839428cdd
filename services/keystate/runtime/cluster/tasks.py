"""Running coroutines side by side, and ending them."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any

_CANCEL_AGAIN = 4.0


async def together(*jobs: Awaitable[Any]) -> None:
    """Runs the jobs until one of them returns or raises, then ends the others. Its exception is raised as it is."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            if task in done:
                task.result()
    finally:
        await end(tasks)


async def all_of(jobs: Iterable[Awaitable[Any]]) -> None:
    """Awaits every job. After the first failure, none is left running."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        await end(tasks)


async def end(tasks: Iterable["asyncio.Future[Any]"]) -> None:
    """Cancels tasks and waits for them. aiokafka can swallow a cancellation, so it is repeated."""
    tasks = list(tasks)
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=_CANCEL_AGAIN)
    for task in tasks:
        if not task.cancelled():
            task.exception()  # Or asyncio would log that nobody looked.

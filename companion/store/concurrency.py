"""Runs long database-file operations off the event loop, with cancellation and bounded concurrency."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
MAX_CONCURRENCY = 2
"""Low because each operation may need disk space for a copy of its database."""


async def run_cancellable(operation: Callable[[threading.Event], T]) -> T:
    """Run `operation` on a thread. On cancellation, set its event and wait, so that locks outlast it."""
    stop_event = threading.Event()
    future = asyncio.ensure_future(asyncio.to_thread(operation, stop_event))
    try:
        return await asyncio.shield(future)
    finally:
        stop_event.set()
        await asyncio.gather(future, return_exceptions=True)


async def map_concurrently(operation: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """Return the results in the order of `items`. An exception is raised only after all tasks finish."""
    semaphore = asyncio.Semaphore(MAX_CONCURRENCY)

    async def run_limited(item: T) -> R:
        async with semaphore:
            return await operation(item)

    tasks = [asyncio.create_task(run_limited(item)) for item in items]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]

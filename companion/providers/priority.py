"""Gives foreground model requests priority over background requests."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class PriorityScheduler:
    def __init__(self) -> None:
        self._foreground_count = 0
        self._idle_event = asyncio.Event()
        self._idle_event.set()
        self._background_tasks: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def preempt_background(self) -> AsyncIterator[None]:
        self._foreground_count += 1
        self._idle_event.clear()
        while self._background_tasks:
            self._background_tasks.pop().cancel()
        try:
            yield
        finally:
            self._foreground_count -= 1
            if not self._foreground_count:
                self._idle_event.set()

    async def run_when_idle(self, operation: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `operation` when no foreground request is active, and restart it each time it is preempted."""
        caller = asyncio.current_task()
        assert caller
        while True:
            while self._foreground_count:
                await self._idle_event.wait()
            task = asyncio.create_task(operation())
            self._background_tasks.add(task)
            try:
                return await task
            except asyncio.CancelledError:
                if caller.cancelling():
                    raise
            finally:
                self._background_tasks.discard(task)

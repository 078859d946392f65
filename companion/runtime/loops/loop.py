"""Periodic background tasks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from companion.core.errors import CompanionError
from companion.core.events import BackgroundFailure, EventBus
from companion.core.i18n import tr

log = logging.getLogger(__name__)


class BackgroundLoop:
    """Runs `callback` every `interval_seconds` and on `request_run`. The callback determines which work is due."""

    def __init__(self, callback: Callable[[], Awaitable[object]], interval_seconds: float, events: EventBus) -> None:
        self._callback = callback
        self._interval_seconds = interval_seconds
        self._events = events
        self._wake_event = asyncio.Event()
        self._lock = asyncio.Lock()

    def request_run(self) -> None:
        self._wake_event.set()

    async def run_once(self) -> None:
        async with self._lock:
            await self._callback()

    async def run(self) -> None:
        last_problem = ""
        while True:
            self._wake_event.clear()
            problem = await self._run_and_get_error()
            if problem and problem != last_problem:
                self._events.publish(BackgroundFailure(problem))
            last_problem = problem
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval_seconds):
                    await self._wake_event.wait()

    async def _run_and_get_error(self) -> str:
        try:
            await self.run_once()
        except CompanionError as error:
            return str(error)
        except Exception:
            log.exception("Background work failed")
            return tr("Some background work failed unexpectedly. It will be tried again.")
        return ""

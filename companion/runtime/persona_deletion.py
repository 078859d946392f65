"""Soft-deletes personas, and erases them once the deletion can no longer be undone."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from companion.core.i18n import tr
from companion.persona import removal
from companion.runtime.wiring.services import AppServices

EXIT_TIMEOUT_SECONDS = 10


class PersonaDeleter:
    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._db = services.db
        self._undo_deadlines: dict[int, float] = {}
        """By persona id, the uptime at which undo ends. The wall clock may jump, and undo doesn't survive a restart."""

    async def delete_persona(self, persona_id: int) -> None:
        self._undo_deadlines[persona_id] = self._services.clock.get_uptime() + removal.UNDO_WINDOW.total_seconds()
        await self._db.write_undoable(tr("Delete persona"), removal.soft_delete_persona, persona_id)

    async def purge_expired(self) -> None:
        uptime = self._services.clock.get_uptime()
        await self._purge_deleted([key for key, deadline in self._undo_deadlines.items() if uptime < deadline])

    async def close(self) -> None:
        """Purge deleted personas, since undo ends at exit. Work beyond the timeout resumes at the next start."""
        if self._undo_deadlines:
            self._undo_deadlines.clear()
            await self._purge_deleted((), EXIT_TIMEOUT_SECONDS)

    async def _purge_deleted(self, undoable_ids: Collection[int], timeout_seconds: float | None = None) -> None:
        if personas := await self._db.write(removal.mark_for_purge, undoable_ids):
            eraser = self._services.eraser
            await eraser.purge_personas({key: created_at.timestamp() for key, created_at in personas.items()})
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_seconds):
                    await eraser.finish_erasures()

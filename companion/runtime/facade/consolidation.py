"""Facade for session consolidation: its queue, its traces and manual runs."""

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from companion.core.types.consolidation import ConsolidationReport, JobTrace, QueuedSession
from companion.memory.consolidate import session_queue, traces
from companion.memory.consolidate.changes.message_queue import requeue_changes
from companion.runtime.loops.consolidate_worker import ConsolidationWorker
from companion.runtime.loops.reconcile_worker import ReconciliationWorker
from companion.runtime.wiring.services import AppServices


class ConsolidationFacade:
    def __init__(self, services: AppServices) -> None:
        self._db = services.db
        self._detector = services.detector
        self._worker = ConsolidationWorker(services)
        self._reconciler = ReconciliationWorker(services)
        self.loops = (self._reconciler.loop, self._worker.idle_loop, self._worker.loop)

    async def consolidate_now(self, persona_id: int) -> ConsolidationReport:
        """Reconcile the messages of `persona_id`, close its open session, and attempt each pending session once."""
        await self._detector.process_backlog()
        superseded_count, error = await self._reconciler.process_messages(persona_id)
        await self._db.write(session_queue.close_idle_sessions, timedelta(0), persona_id)
        await self._db.write(session_queue.clear_retry_delay, persona_id)
        report = await self._worker.process_sessions(persona_id)
        return replace(report, superseded_count=superseded_count, error=report.error or error)

    async def assign_sections(self, persona_id: int) -> str:
        """Have the model section the memories that were indexed since `consolidate_now`. Return its error, if any."""
        _, error = await self._reconciler.process_messages(persona_id)
        return error

    async def list_pending_sessions(self, persona_id: int | None = None, limit: int = 200) -> list[QueuedSession]:
        return await self._db.read(session_queue.list_waiting_sessions, persona_id, limit)

    async def retry_session(self, session_id: int) -> None:
        """Clear the retry delay of `session_id` and wake the background worker."""
        await self._db.write(session_queue.clear_retry_delay, session_id=session_id)
        self._worker.loop.request_run()

    async def list_traces(self, persona_id: int, limit: int = 50) -> list[JobTrace]:
        """Return up to `limit` consolidation traces, newest first."""
        return await self._db.read(traces.list_job_traces, persona_id, limit)

    async def enqueue_imported(self, persona_id: int, *, chat_ids: Collection[int] | None = None) -> int:
        """Queue imported sessions after the live ones, newest first, and return their count."""
        count = await self._db.write(session_queue.enqueue_imported_sessions, persona_id, chat_ids)
        if count:
            await self._db.write(requeue_changes, persona_id)
        self._worker.loop.request_run()
        return count

    async def dequeue_imported(self, persona_id: int) -> int:
        """Remove imported sessions from the queue, keeping their progress."""
        count = await self._db.write(session_queue.dequeue_imported_sessions, persona_id)
        self._reconciler.restart_batch()
        return count

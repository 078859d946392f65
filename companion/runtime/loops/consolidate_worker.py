"""Consolidates pending sessions one batch at a time, then runs reflection and idle synthesis."""

import asyncio
from collections.abc import Awaitable
from datetime import timedelta

from companion.core.errors import ModelError
from companion.core.settings.file import SettingsChanged
from companion.core.types.consolidation import ConsolidationReport, JobKind
from companion.memory.consolidate import session_queue
from companion.memory.consolidate.extractor import MemoryExtractor
from companion.memory.consolidate.idle_synthesis import run_idle_synthesis
from companion.memory.consolidate.job_state import schedule_retry
from companion.memory.consolidate.reflection import run_reflection
from companion.memory.consolidate.retry import convert_unexpected_errors
from companion.memory.consolidate.session_job import consolidate_next_chunk
from companion.memory.policy import MemoryPolicy
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices

INTERVAL_SECONDS = 60


class ConsolidationWorker:
    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._db = services.db
        self._extractor = MemoryExtractor(
            services.db, services.models.background, services.recall, services.clock, services.settings
        )
        self._lock = asyncio.Lock()
        self._model_changed = False
        self.loop = BackgroundLoop(self._process_all_sessions, INTERVAL_SECONDS, services.events)
        self.idle_loop = BackgroundLoop(self._close_idle_sessions, INTERVAL_SECONDS, services.events)
        services.events.subscribe(SettingsChanged, self._on_settings_changed)

    async def process_sessions(self, persona_id: int | None = None) -> ConsolidationReport:
        """Attempt each due session once. A failure is stored on the session row, where the UI reads it."""
        failed_ids: set[int] = set()
        attempted_ids: set[int] = set()
        memory_ids: set[int] = set()
        problem = ""
        while True:
            async with self._lock:
                session = await self._db.read(session_queue.get_next_due_session, persona_id, failed_ids)
                if session is None:
                    break
                attempted_ids.add(session.id)
                try:
                    memory_ids.update(await consolidate_next_chunk(self._extractor, session.id, self._policy))
                except ModelError as error:
                    failed_ids.add(session.id)
                    problem = str(error)
                if session.chat_id is None:
                    await self._run_reflection(session.persona_id)
        async with self._lock:
            for owner_id in await self._db.read(session_queue.list_persona_ids):
                if persona_id in (None, owner_id):
                    await self._run_reflection(owner_id)
                    await self._run_idle_synthesis(owner_id)
        pending_count = await self._db.read(session_queue.count_waiting_sessions, persona_id)
        return ConsolidationReport(
            done_count=len(attempted_ids - failed_ids),
            queued_count=pending_count,
            memory_count=len(memory_ids),
            error=problem,
        )

    async def _close_idle_sessions(self) -> None:
        idle_timeout = timedelta(minutes=self._services.settings.current.consolidation.idle_minutes)
        if await self._db.read(session_queue.list_idle_session_ids, idle_timeout):
            await self._db.write(session_queue.close_idle_sessions, idle_timeout)

    async def _process_all_sessions(self) -> None:
        if self._model_changed:
            self._model_changed = False
            await self._db.write(session_queue.clear_retry_delay)
        await self.process_sessions()

    def _on_settings_changed(self, change: SettingsChanged) -> None:
        if (change.before.chat, change.before.background) != (change.after.chat, change.after.background):
            self._model_changed = True
            self.loop.request_run()

    @property
    def _policy(self) -> MemoryPolicy:
        return MemoryPolicy.from_settings(self._services.settings, self._services.models.cached_context_size)

    async def _run_reflection(self, persona_id: int) -> None:
        if self._services.models.is_configured:
            job = run_reflection(self._db, self._extractor.client, persona_id, self._policy)
            await self._run_job(JobKind.REFLECTION, persona_id, job)

    async def _run_idle_synthesis(self, persona_id: int) -> None:
        if self._services.models.is_configured and self._services.settings.current.consolidation.slow_cycle:
            zone = self._services.clock.get_timezone()
            job = run_idle_synthesis(self._db, self._extractor.client, persona_id, zone, self._policy)
            await self._run_job(JobKind.IDLE_SYNTHESIS, persona_id, job)

    async def _run_job(self, kind: JobKind, persona_id: int, job: Awaitable[None]) -> None:
        try:
            with convert_unexpected_errors():
                await job
        except ModelError as error:
            await self._db.write(schedule_retry, kind, persona_id, error)

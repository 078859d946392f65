"""Runs reconciliation, the review of statements and section assignment in idle time, and on request."""

import asyncio
from datetime import timedelta

from companion.core.errors import ModelError
from companion.core.events import ChangeTopic, RowsChanged
from companion.core.settings.file import SettingsChanged
from companion.memory.consolidate.changes.candidates import CandidateSearch
from companion.memory.consolidate.changes.job import ReconciliationJob
from companion.memory.consolidate.changes.message_queue import find_recent_work, is_user_active
from companion.memory.consolidate.retry import RetryState, convert_unexpected_errors
from companion.memory.consolidate.review import ReviewJob
from companion.memory.consolidate.section_job import SectionJob
from companion.memory.index.queue import count_at_stage
from companion.memory.policy import MemoryPolicy
from companion.memory.reconcile.judge import ChangeJudge
from companion.providers.usage import has_spent_share
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices
from companion.store.tables.segments import IndexStage

INTERVAL_SECONDS = 15
IDLE_TIME = timedelta(seconds=20)
"""Leaves the user time to take a statement back, and the model free during a quick exchange."""
BACKLOG_SHARE = 0.5
"""Background runs leave the backlog once this share of the daily cap is spent, to keep the rest for today."""
MAX_UNEMBEDDED_SEGMENTS = 200
"""With more, as after an import, background runs wait, because the candidate search would miss statements."""


class ReconciliationWorker:
    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._lock = asyncio.Lock()
        self._retry = RetryState()
        self._batch_task: asyncio.Task[int | None] | None = None
        self._change_count = 0
        self._empty_scan_key: tuple[int, bool] | None = None
        """`_change_count` and `includes_backlog` when a scan of all memories last found none that needs a section."""
        self.loop = BackgroundLoop(self._process_when_due, INTERVAL_SECONDS, services.events)
        services.events.subscribe(SettingsChanged, self._on_settings_changed)
        services.events.subscribe(RowsChanged, self._on_rows_changed)

    async def process_messages(self, persona_id: int | None, idle_time: timedelta = timedelta(0)) -> tuple[int, str]:
        """Return the number of superseded memories, and the error that interrupted the work, if any."""
        superseded_count = 0
        try:
            with convert_unexpected_errors():
                while (count := await self._run_batch_task(persona_id, idle_time)) is not None:
                    superseded_count += count
                    self._retry = RetryState()
        except ModelError as error:
            self._retry.record_failure(error, self._services.clock.now())
            return superseded_count, str(error)
        return superseded_count, ""

    def restart_batch(self) -> None:
        """Cancel the running batch, whose consent and `can_judge` checks no longer hold, and load the next."""
        if self._batch_task:
            self._batch_task.cancel()

    async def _run_batch_task(self, persona_id: int | None, idle_time: timedelta) -> int | None:
        async with self._lock:
            self._batch_task = asyncio.create_task(self._process_next_batch(persona_id, idle_time))
            try:
                return await self._batch_task
            except asyncio.CancelledError:
                if (caller := asyncio.current_task()) and caller.cancelling():
                    raise
                return 0
            finally:
                self._batch_task = None

    async def _process_next_batch(self, persona_id: int | None, idle_time: timedelta) -> int | None:
        services, models = self._services, self._services.models
        if not models.is_configured or (idle_time and await self._has_embedding_backlog()):
            return None
        search = CandidateSearch(
            services.db, services.recall, services.embedder, includes_all_imports=models.is_background_local
        )
        policy = MemoryPolicy.from_settings(services.settings, models.cached_context_size)
        job = ReconciliationJob(services.db, ChangeJudge(models.background), search, policy)
        review = ReviewJob(services.db, models.background, policy, services.clock.get_timezone())
        caps = services.settings.current.background
        is_share_spent = await services.db.read(has_spent_share, models.today, caps, BACKLOG_SHARE)
        includes_backlog = not (idle_time and is_share_spent)
        may_reconcile, may_review = (True, True) if includes_backlog else await services.db.read(find_recent_work)
        superseded_count = await job.process_next_batch(persona_id, idle_time) if may_reconcile else None
        has_reviewed = may_review and await review.process_next_batch(persona_id, idle_time)
        sections = SectionJob(services.db, models.background, policy, includes_backlog)
        has_sectioned = await self._assign_sections(sections, persona_id, idle_time)
        return 0 if superseded_count is None and (has_reviewed or has_sectioned) else superseded_count

    async def _assign_sections(self, job: SectionJob, persona_id: int | None, idle_time: timedelta) -> bool:
        scan_key = self._change_count, job.includes_backlog
        if scan_key == self._empty_scan_key or await self._services.db.read(is_user_active, idle_time):
            return False
        has_sectioned = await job.process_next_batch(persona_id)
        if not has_sectioned and persona_id is None:
            self._empty_scan_key = scan_key
        return has_sectioned

    async def _has_embedding_backlog(self) -> bool:
        unembedded_count = await self._services.db.read(count_at_stage, IndexStage.NEW)
        return unembedded_count > MAX_UNEMBEDDED_SEGMENTS and self._services.embedder.is_available

    async def _process_when_due(self) -> None:
        if not self._retry.is_backing_off(self._services.clock.now()):
            await self.process_messages(None, IDLE_TIME)

    def _on_settings_changed(self, event: SettingsChanged) -> None:
        self._retry = RetryState()
        self._change_count += 1
        if (event.before.chat, event.before.background) != (event.after.chat, event.after.background):
            self.restart_batch()

    def _on_rows_changed(self, event: RowsChanged) -> None:
        if event.has_topic(ChangeTopic.MEMORY, ChangeTopic.SESSION):
            self._change_count += 1

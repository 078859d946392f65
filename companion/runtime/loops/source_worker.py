"""Runs model extraction on pending sources, one batch at a time."""

from companion.core.errors import ModelError
from companion.memory.consolidate.extractor import MemoryExtractor
from companion.memory.consolidate.retry import convert_unexpected_errors
from companion.memory.policy import MemoryPolicy
from companion.memory.workspace import source_extraction
from companion.runtime.wiring.services import AppServices


class SourceWorker:
    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._extractor = MemoryExtractor(
            services.db, services.models.background, services.recall, services.clock, services.settings
        )
        self._reset_requested = False

    def reset_retries(self) -> None:
        """Clear the stored retry state before the next batch."""
        self._reset_requested = True

    async def process_sources(self) -> None:
        db = self._services.db
        while True:
            if self._reset_requested:
                self._reset_requested = False
                await db.write(source_extraction.clear_source_retries)
            if not (next_source := await db.read(source_extraction.find_next_source)):
                return
            source_id, failure_count = next_source
            policy = MemoryPolicy.from_settings(self._services.settings, self._services.models.cached_context_size)
            try:
                with convert_unexpected_errors():
                    await source_extraction.extract_next_batch(self._extractor, source_id, failure_count, policy)
            except ModelError as error:
                await db.write(source_extraction.schedule_source_retry, source_id, error)
            else:
                await db.write(source_extraction.clear_source_retries, source_id)

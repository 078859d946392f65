"""Facade for the user's profile ("About you") and timeline. Lines are edited through `MemoryFacade`."""

from collections.abc import Mapping

from companion.core.types.memories import ProfileSection
from companion.core.types.profile import SectionPage, TimelineEntry
from companion.memory.profile import sections, timeline
from companion.memory.profile.assignment import classify_memories
from companion.runtime.wiring.services import AppServices


class ProfileFacade:
    def __init__(self, services: AppServices) -> None:
        self._db = services.db
        self._clock = services.clock
        self._services = services

    async def assign_sections(self) -> None:
        """Embed and classify what the indexing loop has not reached yet."""
        if self._services.embedder.is_available:
            await self._services.index.embed_all()
        await classify_memories(self._db)

    async def load_sections(self, persona_id: int, limits: Mapping[ProfileSection, int]) -> list[SectionPage]:
        """Return each section in `limits`, with at most that many memories."""
        return await self._db.read(
            lambda db: [sections.load_section(db, persona_id, section, limit) for section, limit in limits.items()]
        )

    async def list_timeline(self, persona_id: int, offset: int, limit: int) -> list[TimelineEntry]:
        return await self._db.read(timeline.list_timeline, persona_id, offset, limit)

    async def list_anniversaries(self, persona_id: int) -> list[TimelineEntry]:
        """Return the timeline entries for "on this day"."""
        return await self._db.read(timeline.list_anniversaries, persona_id, self._clock.get_timezone())

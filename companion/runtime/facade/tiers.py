"""Facade for tier statistics, manual moves and periodic maintenance."""

from collections.abc import Collection
from datetime import date

from companion.core.i18n import tr
from companion.core.settings.file import SettingsChanged
from companion.core.types.memories import Tier
from companion.core.types.tiers import DailyTierCounts, MaintenanceReport, TierMoveRecord, TierOverview, TierProgress
from companion.memory import editing
from companion.memory.maintenance.runner import run_maintenance, synchronize_time
from companion.memory.policy import MemoryPolicy
from companion.memory.tiers import statistics
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices

INTERVAL_SECONDS = 600


class TierFacade:
    def __init__(self, services: AppServices) -> None:
        self._services = services
        self._db = services.db
        self._maintenance_loop = BackgroundLoop(self.run_maintenance, INTERVAL_SECONDS, services.events)
        self.loops = (self._maintenance_loop,)
        services.events.subscribe(SettingsChanged, self._on_settings_changed)

    async def get_overview(self, persona_id: int) -> TierOverview:
        return await self._db.read(statistics.get_tier_overview, persona_id, self._policy)

    async def list_tier_entries(
        self, persona_id: int, tier: Tier, offset: int = 0, limit: int = 100
    ) -> list[TierProgress]:
        return await self._db.read(statistics.list_tier_memories, persona_id, tier, offset, limit)

    async def list_daily_counts(self, persona_id: int, days: int = 90) -> list[DailyTierCounts]:
        """Return tier sizes for the last `days` days, oldest first and ending today."""
        return await self._db.read(statistics.get_daily_counts, persona_id, self._today, days)

    async def list_recent_moves(self, persona_id: int, limit: int = 30) -> list[TierMoveRecord]:
        """Return up to `limit` tier moves, newest first."""
        return await self._db.read(statistics.list_recent_moves, persona_id, limit)

    async def move_memories(self, memory_ids: Collection[int], tier: Tier) -> None:
        """Move `memory_ids` to `tier`. Demoting a pinned memory unpins it."""
        await self._db.write_undoable(
            tr("Move between tiers"), editing.edit_memories, memory_ids, {"tier": tier}, self._policy
        )

    async def run_maintenance(self, persona_id: int | None = None) -> MaintenanceReport:
        """Run maintenance for `persona_id`, or for all personas if it is None."""
        trusted_time = await synchronize_time(self._db, self._services.trusted_clock)
        return await run_maintenance(self._db, self._policy, self._today, persona_id, trusted_time)

    @property
    def _policy(self) -> MemoryPolicy:
        return MemoryPolicy.from_settings(self._services.settings)

    @property
    def _today(self) -> date:
        clock = self._services.clock
        return clock.now().astimezone(clock.get_timezone()).date()

    def _on_settings_changed(self, event: SettingsChanged) -> None:
        if event.before.memory.hot_tokens != event.after.memory.hot_tokens:
            self._maintenance_loop.request_run()

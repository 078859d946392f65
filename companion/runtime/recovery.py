"""Recovery from a store that is too corrupt to open."""

import asyncio
from dataclasses import dataclass, replace
from typing import Self

from companion.core.clock import Clock, SystemClock
from companion.core.errors import StorageError
from companion.core.events import EventBus
from companion.core.i18n import tr
from companion.core.paths import AppPaths
from companion.core.settings.file import SettingsFile
from companion.core.types.backups import Backup
from companion.core.types.salvage import SalvageReport
from companion.memory.erasure.secure_erase import BackupEraser
from companion.runtime.store_salvage import build_sound_store, find_intact_backup
from companion.runtime.wiring.hooks import build_hooks
from companion.runtime.wiring.services import lock_data_directory
from companion.store import lifecycle
from companion.store.engine import DamagedStoreError


@dataclass(frozen=True)
class RecoveryPlan:
    """A proposed recovery. No file is modified until `recover_store` is called."""

    paths: AppPaths
    clock: Clock
    cause: str
    backup: Backup | None
    """The newest intact backup, if any."""

    @classmethod
    async def from_error(cls, error: BaseException, paths: AppPaths) -> Self | None:
        """Return a plan for `error`, or None if a salvage would not fix it."""
        if not isinstance(error, DamagedStoreError):
            return None
        clock = SystemClock()
        try:
            return cls(paths, clock, error.message, await asyncio.to_thread(find_intact_backup, paths, clock.now()))
        except StorageError:
            # A temporarily unreadable backup may be intact, so don't offer an older one or an empty store.
            return None

    @property
    def action_label(self) -> str:
        return tr("Recover")

    def __str__(self) -> str:
        if self.backup:
            offer = tr(
                "Companion can keep all that is readable, and take the rest from the backup of {time:%Y-%m-%d %H:%M}."
            )
            offer = offer.format(time=self.backup.time.astimezone(self.clock.get_timezone()))
        else:
            offer = tr("Companion can keep all that is readable. There is no whole backup to take the rest from.")
        quarantine_note = tr("The damaged file will be set aside in {folder}.").format(folder=self.paths.backups)
        return f"{self.cause} {offer} {quarantine_note}"

    async def recover_store(self) -> str:
        """Replace the store with what can be salvaged, and return the report for the user."""
        with lock_data_directory(self.paths):
            events = EventBus()
            hooks = build_hooks(SettingsFile(self.paths.settings, events), self.clock)
            await BackupEraser(self.paths, hooks, events).finish_jobs()
            return (await asyncio.to_thread(self._install_sound_store)).format_summary(self.clock.get_timezone())

    def _install_sound_store(self) -> SalvageReport:
        backup, now = self.backup, self.clock.now()
        if backup and not backup.path.exists():  # A pending erasure found it damaged and quarantined it.
            backup = find_intact_backup(self.paths, now)
        with build_sound_store(self.paths, self.paths.database, backup, now) as (sound_path, report):
            return replace(report, damaged_path=lifecycle.install_database(self.paths, sound_path, self.clock))

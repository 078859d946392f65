"""Facade for backups, restore and the health check."""

import asyncio

from companion.core.types.backups import Backup
from companion.runtime.backup_service import STARTUP_DELAY, BackupService, WorkPause
from companion.runtime.facade.models import ModelFacade
from companion.runtime.facade.voice import VoiceFacade
from companion.runtime.health_check import HealthCheck
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices
from companion.store import backups


class BackupFacade:
    def __init__(self, services: AppServices, models: ModelFacade, voice: VoiceFacade, pause_work: WorkPause) -> None:
        self._paths = services.paths
        service = BackupService(services, pause_work)
        self.create_backup = service.create_backup
        self.create_backup_if_due = service.create_backup_if_due
        self.restore_backup = service.restore_backup
        self.delete_damaged_copy = service.delete_damaged_copy
        self.run_health_check = HealthCheck(services, service, models, voice).run
        self.loops = (BackgroundLoop(service.run_scheduled_backup, STARTUP_DELAY.total_seconds(), services.events),)

    async def list_backups(self) -> list[Backup]:
        """List backups newest first, including quarantined corrupt files."""
        return await asyncio.to_thread(backups.list_backups, self._paths)

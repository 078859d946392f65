"""Checks the store, backups, search index, chat model and voices, and repairs what is repairable."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from companion.core.errors import CompanionError
from companion.core.events import Progress, ProgressCallback
from companion.core.i18n import tr, trn
from companion.core.types.backups import BackupReason, CheckResult, CheckStatus
from companion.core.types.voice import VoiceSettings
from companion.memory.index import queue
from companion.memory.maintenance.derived_data import rebuild_outdated_data
from companion.persona import repository
from companion.runtime.backup_service import BackupService
from companion.runtime.facade.models import ModelFacade
from companion.runtime.facade.voice import VoiceFacade
from companion.runtime.wiring.services import AppServices
from companion.store import backups, integrity
from companion.store.concurrency import map_concurrently, run_cancellable
from companion.store.engine import DamagedStoreError

CheckOutcome = tuple[CheckStatus, str]
AudioCheck = Callable[[list[VoiceSettings]], CheckResult]
"""Supplied by the caller, because only Qt can enumerate audio devices."""


class HealthCheck:
    def __init__(self, services: AppServices, service: BackupService, models: ModelFacade, voice: VoiceFacade) -> None:
        self._services = services
        self._db = services.db
        self._paths = services.paths
        self._backups = service
        self._models = models
        self._voice = voice

    async def run(self, on_progress: ProgressCallback, check_audio: AudioCheck) -> list[CheckResult]:
        """Run all checks and repair what is repairable."""
        store_label = tr("Chats and memories")
        on_progress(Progress(store_label, 0, 0))
        results = [CheckResult(store_label, *await self._check_store())]
        checks: dict[str, Callable[[], Awaitable[CheckOutcome]]] = {
            tr("Backups"): self._check_backups,
            tr("Search"): partial(self._check_index, on_progress),
            tr("Chat model"): self._check_chat_model,
            tr("Voice"): self._check_voice,
        }
        for label, check in checks.items():
            on_progress(Progress(label, 0, 0))
            try:
                results.append(CheckResult(label, *await check()))
            except CompanionError as error:
                results.append(CheckResult(label, CheckStatus.PROBLEM, str(error)))
        choices = [
            await self._voice.get_choice(persona.id) for persona in await self._db.read(repository.list_personas)
        ]
        return [*results, check_audio(choices)]

    async def _check_store(self) -> CheckOutcome:
        outcome = await self._repair_store()
        if await rebuild_outdated_data(self._db):
            await self._services.recall.clear_cache()
        return outcome

    async def _repair_store(self) -> CheckOutcome:
        if await run_cancellable(partial(integrity.is_intact, self._paths.database)):
            if await self._db.run_outside_transaction(integrity.is_keyword_index_intact):
                return CheckStatus.OK, ""
            with suppress(DamagedStoreError):
                async with self._backups.lock_backups():
                    await self._backups.snapshot_store(BackupReason.REPAIR)
                    await self._db.run_outside_transaction(integrity.rebuild_keyword_index)
                return CheckStatus.REPAIRED, tr("Their indexes were damaged, and have been made again.")
        report = await self._backups.salvage_store()
        return CheckStatus.REPAIRED, report.format_summary(self._services.clock.get_timezone())

    async def _check_backups(self) -> CheckOutcome:
        async with self._backups.lock_backups():
            candidates = await asyncio.to_thread(backups.list_restorable, self._paths)
            results = await map_concurrently(
                lambda candidate: run_cancellable(partial(integrity.is_restorable, candidate.path)), candidates
            )
            corrupt_backups = [backup for backup, is_valid in zip(candidates, results, strict=True) if not is_valid]
            for backup in corrupt_backups:
                await asyncio.to_thread(backups.quarantine_database, self._paths, backup.path, backup.time)
        damaged_names = [backup.path.name for backup in await asyncio.to_thread(backups.list_damaged, self._paths)]
        listing = tr("Damaged copies, kept until you delete them: {names}.").format(names=", ".join(damaged_names))
        if not corrupt_backups:
            await self._backups.create_backup_if_due()
            return (CheckStatus.NOTE, listing) if damaged_names else (CheckStatus.OK, "")
        await self._backups.create_backup(BackupReason.AUTOMATIC)
        message = trn(
            "{count} was damaged. It is set aside, and a new one is made.",
            "{count} were damaged. They are set aside, and a new one is made.",
            len(corrupt_backups),
        )
        return CheckStatus.REPAIRED, f"{message.format(count=len(corrupt_backups))} {listing}"

    async def _check_index(self, on_progress: ProgressCallback) -> CheckOutcome:
        embedder, index = self._services.embedder, self._services.index
        if not embedder.is_available:
            return CheckStatus.NOTE, tr("The model that recalls by meaning has not been downloaded yet.")
        await asyncio.to_thread(embedder.embed_texts, ["a"])
        initial_state = await self._db.read(queue.get_index_state)
        await index.index_all(on_progress)
        if initial_state.directory == index.vector_search.corrupt_directory:
            return CheckStatus.REPAIRED, tr("Its index was damaged, and has been made again.")
        return CheckStatus.OK, ""

    async def _check_chat_model(self) -> CheckOutcome:
        if not self._models.is_configured:
            return CheckStatus.NOTE, tr("No chat model is set up yet.")
        await self._models.test_connection(self._services.settings.current.chat)
        return CheckStatus.OK, ""

    async def _check_voice(self) -> CheckOutcome:
        problems = await self._voice.check_voices()
        return CheckStatus.PROBLEM if problems else CheckStatus.OK, " ".join(problems)

"""Runs imports, their removal and exports, one at a time."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from companion.core.errors import InputError, ModelError
from companion.core.events import BackgroundFailure, Progress, ProgressCallback
from companion.core.i18n import tr
from companion.core.text import sanitize_text
from companion.core.types.imports import (
    ContentKind,
    ImportAnswers,
    ImportContext,
    ImportJob,
    ImportPreview,
    ImportReport,
    ReadOptions,
)
from companion.core.types.workspace import SyncReport
from companion.importing import imported_chats, removal, runs
from companion.importing.encoding import validate_encoding
from companion.importing.export import full_backup
from companion.importing.export.markdown import write_markdown
from companion.importing.export.transcript import write_transcript
from companion.importing.pipeline import iterate_in_thread, run_import
from companion.importing.preview import build_preview
from companion.importing.role_mapping import build_answers, describe_encodings, validate_answers
from companion.memory.consolidate.changes.message_queue import requeue_changes
from companion.memory.policy import MemoryPolicy
from companion.memory.profile.assignment import classify_memories
from companion.persona import repository
from companion.runtime.facade.workspace import WorkspaceFacade
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices
from companion.store.temp_directories import create_temp_directory

WEEK_SECONDS = 7 * 24 * 3600


def _ignore_progress(_: Progress) -> None:
    pass


class ImportService:
    def __init__(self, services: AppServices, workspace: WorkspaceFacade) -> None:
        self._workspace = workspace
        self._services = services
        self._db = services.db
        self._lock = asyncio.Lock()
        self.loops = (BackgroundLoop(self._report_unfinished_import, WEEK_SECONDS, services.events),)

    async def import_files(
        self,
        paths: Sequence[Path],
        persona_id: int,
        *,
        me: str | None = None,
        as_persona: str | None = None,
        day_first: bool | None = None,
        year_first: bool = False,
        encoding: str | None = None,
        read_as: str | None = None,
        on_progress: ProgressCallback = _ignore_progress,
    ) -> ImportReport:
        """Import `paths` non-interactively, and return when detection and embedding have finished."""
        options = ReadOptions(day_first=day_first, year_first=year_first, encoding=encoding, read_as=read_as)
        preview = await self.preview_import(paths, options, on_progress)
        answers = build_answers(preview, me, as_persona, options)
        report = await self.start_import(paths, persona_id, preview, answers, on_progress)
        if preview.uncertain_encoding and not encoding:
            report = replace(report, notices=(*report.notices, describe_encodings(preview.uncertain_encoding)))
        if preview.backup:
            # An archive includes its vectors, and recall works without Chroma during the minutes it takes to refill.
            return report
        try:
            await self._services.detector.process_backlog(on_progress)
            await self._services.index.embed_all(on_progress)
            await classify_memories(self._services.db)
        except ModelError as error:
            return replace(report, problems=(*report.problems, str(error)))
        return report

    async def preview_import(
        self, paths: Sequence[Path], options: ReadOptions | None, on_progress: ProgressCallback
    ) -> ImportPreview:
        """Parse `paths` without storing anything. Raises InputError if they contain nothing importable."""
        options = options or ReadOptions()
        validate_encoding(options.encoding)
        async with iterate_in_thread(build_preview(paths, self._build_context(), options)) as steps:
            while not isinstance(step := await anext(steps), ImportPreview):
                on_progress(step)
        if step.is_empty:
            raise InputError("\n".join(step.problems or step.skipped) or tr("There are no messages in it."))
        if step.backup:
            await self._db.read(full_backup.require_empty_store)
        return step

    async def start_import(
        self,
        paths: Sequence[Path],
        persona_id: int | None,
        preview: ImportPreview,
        answers: ImportAnswers,
        on_progress: ProgressCallback,
    ) -> ImportReport:
        """Import `paths`, returning once keyword search covers them. A cancelled import can be resumed or removed."""
        validate_answers(preview, answers)
        if preview.options != answers.options:
            preview = await self.preview_import(paths, answers.options, on_progress)
        async with self._lock:
            if preview.backup:
                on_progress(Progress(tr("Restoring"), 0, 0))
                return await self._restore_archive(preview.backup)
            import_id = await self._db.write(runs.begin_import, persona_id, paths, answers)
            job = ImportJob(import_id, persona_id, preview, answers, self._build_context())
            policy = MemoryPolicy.from_settings(self._services.settings)
            report = await run_import(self._db, job, self._add_to_workspace, policy, on_progress)
        if report.persona_id and report.added_count:
            await self._db.write(requeue_changes, report.persona_id)
        if report.persona_id and report.persona_id != persona_id:
            await self._db.write(repository.set_current_persona, report.persona_id)
        return report

    async def import_memory_list(self, text: str, persona_id: int | None) -> ImportReport:
        """Propose each line of `text`, which another app wrote about the user, for review."""
        answers = ImportAnswers(read_as=ContentKind.MEMORIES)
        with create_temp_directory(self._services.paths.data) as directory:
            path = directory / f"{tr('Pasted memories')}.txt"
            await asyncio.to_thread(path.write_text, sanitize_text(text), "utf-8")
            preview = await self.preview_import([path], answers.options, _ignore_progress)
            return await self.start_import([path], persona_id, preview, answers, _ignore_progress)

    async def resume_import(self, import_id: int, on_progress: ProgressCallback) -> ImportReport:
        persona_id, paths, answers = await self._db.read(runs.load_request, import_id)
        preview = await self.preview_import(paths, answers.options, on_progress)
        return await self.start_import(paths, persona_id, preview, answers, on_progress)

    async def remove_import(self, import_id: int, on_progress: ProgressCallback) -> None:
        """Delete everything that `import_id` added. This is not undoable, but the files can be imported again."""
        async with self._lock:
            await removal.remove_import(self._db, import_id, on_progress)

    async def remove_chat(self, chat_id: int, on_progress: ProgressCallback) -> None:
        async with self._lock:
            await removal.remove_chat(self._db, chat_id, on_progress)

    async def continue_chat(self, chat_id: int) -> None:
        """Append the imported chat `chat_id` to the live history."""
        cursor: int | None = 0
        while cursor is not None:
            cursor = await self._db.write(imported_chats.append_to_history, chat_id, cursor)

    async def export_data(self, path: Path, persona_id: int) -> None:
        """Export to `path` in the format that its suffix selects: .zip, .jsonl or .md."""
        context, suffix = self._build_context(), path.suffix.lower()
        if suffix == ".zip":
            async with self._lock:
                await full_backup.write_full_backup(path, self._services.paths, self._services.clock)
        elif writer := {".jsonl": write_transcript, ".md": write_markdown}.get(suffix):
            await self._db.read(writer, path, persona_id, context.user_name, context.zone)
        else:
            raise InputError(
                tr("Companion can't tell what to write to {name}.").format(name=path.name),
                tr("End the name in .jsonl for the transcript, .md for a readable copy, or .zip for everything."),
            )

    async def _restore_archive(self, path: Path) -> ImportReport:
        services = self._services
        problems = await full_backup.restore_full_backup(path, self._db, services.paths, services.settings)
        await services.index.rebuild_vector_index()
        summary = tr("Restored everything from {name}.").format(name=path.name)
        return ImportReport(import_id=None, persona_id=None, added_count=0, summary=summary, problems=problems)

    async def _add_to_workspace(
        self, persona_id: int, path: Path, job: ImportJob, on_progress: ProgressCallback
    ) -> SyncReport:
        if not await asyncio.to_thread(path.is_dir):
            return await self._workspace.add_document(persona_id, path, job.import_id, job.answers.options)
        return await self._workspace.add_directory(
            persona_id, path, watch=False, import_id=job.import_id, on_progress=on_progress
        )

    async def _report_unfinished_import(self) -> None:
        async with self._lock:
            import_name = await self._db.read(runs.find_unfinished_name)
        if import_name:
            advice = tr("The import of {name} isn't finished. Resume or remove it in File > Imported chats.")
            self._services.events.publish(BackgroundFailure(advice.format(name=import_name)))

    def _build_context(self) -> ImportContext:
        settings = self._services.settings.current
        zone, idle_seconds = self._services.clock.get_timezone(), 60 * settings.consolidation.idle_minutes
        return ImportContext(
            zone, settings.user.name, idle_seconds, self._services.paths.data, self._services.clock.now()
        )

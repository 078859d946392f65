"""Runs an import as a series of transactions, so that it can resume after cancellation or a crash."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from companion.core.events import Progress, ProgressCallback
from companion.core.i18n import tr, trn
from companion.core.types.imports import ImportJob, ImportReport
from companion.core.types.personas import CharacterCard, Lorebook
from companion.core.types.workspace import SyncReport
from companion.importing import runs
from companion.importing.chat_writer import ChatWriter
from companion.importing.files import ExtractedDocument
from companion.importing.memory_lists import MemoryList, store_memory_list
from companion.importing.readers.base import ReadContext
from companion.memory.policy import MemoryPolicy
from companion.memory.suppression.tombstones import load_tombstones
from companion.store.database import Database
from companion.store.temp_directories import create_temp_directory

T = TypeVar("T")
AddToWorkspace = Callable[[int, Path, ImportJob, ProgressCallback], Awaitable[SyncReport]]
"""Called with `persona_id`, a document or directory path, the job and a progress callback."""


async def run_import(
    db: Database, job: ImportJob, add_to_workspace: AddToWorkspace, policy: MemoryPolicy, on_progress: ProgressCallback
) -> ImportReport:
    """Store the items of `job`. Existing items are skipped, so running it again resumes an import."""
    read_context = ReadContext(job.context.zone)
    catch_errors = read_context.catch_file_errors
    writer = ChatWriter(job, await db.read(load_tombstones))
    total = sum(summary.message_count for summary in job.preview.services)
    # Imported role-play chats already contain the character's greeting.
    greet = not any(summary.role_play for summary in job.preview.services)
    summaries, sync_reports, card_persona_id = [], [], None
    proposal_count = 0
    async with iterate_in_thread(job.preview.iter_items()) as items:
        async for item in items:
            match item:
                case list():
                    await db.write(writer.store_batch, item)
                    processed_count = writer.added_count + writer.duplicate_count + writer.erased_count
                    on_progress(Progress(tr("Bringing in messages"), processed_count, total))
                case CharacterCard() | Lorebook():
                    with catch_errors(item.profile.name if isinstance(item, CharacterCard) else item.name):
                        target_id = card_persona_id or job.persona_id
                        result = await db.write(runs.store_imported_card, job, item, target_id, greet)
                        card_persona_id = result.persona_id
                        summaries.append(result.summary)
                case MemoryList():
                    target_id = await db.write(writer.resolve_persona_id)
                    proposal_count += await db.write(store_memory_list, item, target_id, job.import_id, policy)
                case Path() | ExtractedDocument():
                    with catch_errors(item.name), create_temp_directory(job.context.temp_directory) as directory:
                        path = item if isinstance(item, Path) else await asyncio.to_thread(item.write_to, directory)
                        target_id = await db.write(writer.resolve_persona_id)
                        sync_reports.append(await add_to_workspace(target_id, path, job, on_progress))
                        read_context.add_problems(sync_reports[-1].problems)
    if job.preview.memory_count:
        summary = trn(
            "{count:,} memory waits for your review.", "{count:,} memories wait for your review.", proposal_count
        )
        summaries.append(summary.format(count=proposal_count))
    has_changes = await db.write(runs.finish_import, job.import_id)
    counts = writer.counts_by_persona
    return ImportReport(
        import_id=job.import_id if has_changes else None,
        persona_id=max(counts, key=counts.__getitem__, default=card_persona_id or job.persona_id),
        added_count=writer.added_count,
        summary=" ".join([*summaries, *_summarize_files(sync_reports), *_summarize_chats(writer)]),
        problems=job.preview.problems + read_context.problems,
        skipped=(*job.preview.skipped, *(note for report in sync_reports for note in report.skipped)),
        notices=job.preview.notices,
    )


@asynccontextmanager
async def iterate_in_thread(generator: Generator[T, None, None]) -> AsyncIterator[AsyncIterator[T]]:
    """Advance `generator` on a single thread, so that it is closed only after the current step returns."""
    loop = asyncio.get_running_loop()
    executor = ThreadPoolExecutor(1, "import")

    async def iter_items() -> AsyncIterator[T]:
        while (item := await loop.run_in_executor(executor, next, generator, None)) is not None:
            yield item

    try:
        yield iter_items()
    finally:
        close_future = loop.run_in_executor(executor, generator.close)
        executor.shutdown(wait=False)
        await asyncio.shield(close_future)


def _summarize_files(sync_reports: Sequence[SyncReport]) -> list[str]:
    field_names = ("added", "changed", "removed", "unchanged")
    total: dict[str, Any] = {name: sum(getattr(report, name) for report in sync_reports) for name in field_names}
    return [SyncReport(**total).summary] if sync_reports else []


def _summarize_chats(writer: ChatWriter) -> list[str]:
    chats = trn("{count:,} chat", "{count:,} chats", len(writer.chat_ids)).format(count=len(writer.chat_ids))
    added, duplicates, erased = writer.added_count, writer.duplicate_count, writer.erased_count
    sentences = (
        (trn("Imported {count:,} message in {chats}.", "Imported {count:,} messages in {chats}.", added), added),
        (trn("{count:,} message was here already.", "{count:,} messages were here already.", duplicates), duplicates),
        (trn("{count:,} that you erased stays out.", "{count:,} that you erased stay out.", erased), erased),
    )
    return [
        *(tr("Added {name}, for role-play.").format(name=name) for name in writer.new_persona_names),
        *(sentence.format(count=count, chats=chats) for sentence, count in sentences if count),
    ]

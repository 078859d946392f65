"""Reading, storing and listing source files and their directories."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlalchemy import ColumnElement, func
from sqlalchemy.orm import defer
from sqlmodel import col, delete, select

from companion.core.clock import from_epoch_seconds
from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import sanitize_text
from companion.core.types.workspace import SkipReason, SourceDocument, SourceTrack, SyncReport, WorkspaceDirectory
from companion.memory.deletion.trash import clear_trace_text
from companion.memory.suppression.tombstones import TombstoneSet, load_tombstones
from companion.memory.text.similarity import compute_digest
from companion.memory.workspace.credentials import screen_text
from companion.store.tables.memories import EvidenceRow
from companion.store.tables.sources import DirectoryRow, SourceRow
from companion.store.transaction import Snapshot, Transaction, is_in

TextReader = Callable[[Path], str]
"""A blocking call that raises InputError for an unreadable file."""


@dataclass(frozen=True)
class FileContents:
    digest: str
    modified_at: datetime
    text: str | None
    """None if `digest` is already known, in which case the file is not parsed."""
    skip_reason: SkipReason | None = None


def read_file(path: Path, read_text: TextReader, known_digests: Collection[str] = ()) -> FileContents:
    try:
        modified_at = from_epoch_seconds(max(0, path.stat().st_mtime))
        with path.open("rb") as file:
            file_hash = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(tr("{name} can't be read: {cause}.").format(name=path.name, cause=error.strerror)) from error
    if file_hash in known_digests:
        return FileContents(file_hash, modified_at, None)
    return FileContents(file_hash, modified_at, *screen_text(path.name, sanitize_text(read_text(path))))


def set_contents(tx: Transaction, source: SourceRow, contents: FileContents, erased_text: TombstoneSet) -> None:
    source.digest, source.problem = contents.digest, ""
    text = erased_text.remove_erased_sentences(contents.text or "", source.name)
    if text != source.text:
        source.changed_at = min(contents.modified_at, tx.now)
    set_text(tx, source, text, contents.skip_reason)


def set_text(tx: Transaction, source: SourceRow, text: str, skip_reason: SkipReason | None) -> None:
    """Replace the text of `source`, and delete evidence whose quote is no longer in it."""
    source.skip_reason = skip_reason
    if text == source.text:
        return
    source.text, source.waiting = text, source.track != SourceTrack.WORKSPACE and not skip_reason
    if source.id and source.track is None:
        quotes = tx.exec(select(EvidenceRow.id, EvidenceRow.quote).where(EvidenceRow.source_id == source.id))
        tx.exec(
            delete(EvidenceRow).where(is_in(EvidenceRow.id, [row_id for row_id, quote in quotes if quote not in text]))
        )


def store_document(
    tx: Transaction, persona_id: int, path: Path, contents: FileContents, import_id: int | None
) -> SyncReport:
    if contents.skip_reason:
        return SyncReport(skipped=(contents.skip_reason.describe_file(sanitize_text(path.name)),))
    standalone_query = select(SourceRow).where(SourceRow.persona_id == persona_id, col(SourceRow.folder_id).is_(None))
    if tx.exec(standalone_query.where(SourceRow.digest == contents.digest)).first():
        return SyncReport(unchanged=1)
    origin = compute_digest(sanitize_text(str(path)))
    previous_row = tx.exec(standalone_query.where(SourceRow.origin == origin)).first()
    source = previous_row or SourceRow(
        persona_id=persona_id,
        import_id=import_id,
        name=sanitize_text(path.name),
        origin=origin,
        text="",
        changed_at=tx.now,
    )
    set_contents(tx, source, contents, load_tombstones(tx))
    tx.add(source)
    return SyncReport(changed=1) if previous_row else SyncReport(added=1)


def remove_document(tx: Transaction, source_id: int) -> None:
    source = tx.require_row(SourceRow, source_id)
    if source.folder_id and tx.require_row(DirectoryRow, source.folder_id).watched:
        raise InputError(
            tr("{name} is in a watched folder, so it would come back.").format(name=source.name),
            tr("Move the file out of the folder, or remove the folder from Companion."),
        )
    tx.delete(source)
    clear_trace_text(tx)


def remove_directory(tx: Transaction, directory_id: int) -> None:
    tx.delete(tx.require_row(DirectoryRow, directory_id))
    clear_trace_text(tx)


def list_documents(db: Snapshot, persona_id: int, *conditions: ColumnElement[bool]) -> list[SourceDocument]:
    query = select(SourceRow).where(func.coalesce(SourceRow.persona_id, persona_id) == persona_id, *conditions)
    rows = db.exec(query.options(defer(SourceRow.text)).order_by(col(SourceRow.name)))  # type: ignore[arg-type]
    return [
        row.to_value(
            SourceDocument,
            track=row.track and SourceTrack(row.track),
            skip_reason=row.skip_reason and SkipReason(row.skip_reason),
        )
        for row in rows
    ]


def list_skipped_files(db: Snapshot, directory_id: int) -> tuple[str, ...]:
    query = select(SourceRow.name, SourceRow.skip_reason).where(SourceRow.folder_id == directory_id)
    rows = db.exec(query.where(col(SourceRow.skip_reason).is_not(None)).order_by(col(SourceRow.name)))
    return tuple(SkipReason(str(reason)).describe_file(name) for name, reason in rows)


def register_directory(tx: Transaction, persona_id: int | None, path: Path, watch: bool, import_id: int | None) -> int:
    for row in tx.exec(select(DirectoryRow).where(DirectoryRow.persona_id == persona_id)).all():
        if Path(row.path) == path:
            row.watched = row.watched or watch
            return row.id
    return tx.insert(DirectoryRow(persona_id=persona_id, path=str(path), watched=watch, import_id=import_id)).id


def list_directories(db: Snapshot, persona_id: int | None = None) -> list[WorkspaceDirectory]:
    """List the directories of `persona_id` and the shared ones, or all directories if it is None."""
    counts = dict(db.exec(select(SourceRow.folder_id, func.count()).group_by(col(SourceRow.folder_id))).all())
    return [
        row.to_value(WorkspaceDirectory, path=Path(row.path), files=counts.get(row.id, 0))
        for row in db.exec(select(DirectoryRow))
        if persona_id is None or row.persona_id in (None, persona_id)
    ]

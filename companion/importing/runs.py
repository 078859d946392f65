"""Creates, finishes and lists import records (`ImportRow`)."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from sqlalchemy import exists, func, or_
from sqlmodel import col, delete, select

from companion.core.errors import InputError
from companion.core.i18n import tr, trn
from companion.core.text import sanitize_text
from companion.core.types.imports import ImportAnswers, ImportJob, ImportRecord
from companion.core.types.personas import CardImportResult, CharacterCard, Lorebook
from companion.importing.cards.persistence import store_card
from companion.store.tables.imports import ImportRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.personas import LoreRow
from companion.store.tables.sources import DirectoryRow, SourceRow
from companion.store.transaction import Snapshot, Transaction


def begin_import(tx: Transaction, persona_id: int | None, paths: Sequence[Path], answers: ImportAnswers) -> int:
    """Return the id of a new import, or of the unfinished import of the same `paths`."""
    request = {"paths": [path.absolute().as_uri() for path in paths], "answers": asdict(answers)}
    for row in tx.exec(select(ImportRow).filter_by(persona_id=persona_id, finished_at=None)).all():
        if row.request and row.request["paths"] == request["paths"]:
            row.request = request
            return row.id
    name, other_count = sanitize_text(paths[0].absolute().name), len(paths) - 1
    if other_count:
        template = trn("{name} and {count} more", "{name} and {count} more", other_count)
        name = template.format(name=name, count=other_count)
    return tx.insert(ImportRow(persona_id=persona_id, name=name, request=request, started_at=tx.now)).id


def load_request(db: Snapshot, import_id: int) -> tuple[int | None, list[Path], ImportAnswers]:
    from urllib.request import url2pathname

    row = db.require_row(ImportRow, import_id)
    if not row.request:
        raise InputError(tr("That import can't be resumed."), tr("Import the file again: only what is new is added."))
    paths = [Path(url2pathname(uri.removeprefix("file:"))) for uri in row.request["paths"]]
    return row.persona_id, paths, ImportAnswers(**row.request["answers"])


def store_imported_card(
    tx: Transaction, job: ImportJob, card: CharacterCard | Lorebook, persona_id: int | None, greet: bool
) -> CardImportResult:
    row = tx.require_row(ImportRow, job.import_id)
    last_lore_id = tx.exec(select(func.max(LoreRow.id))).one() or 0
    result = store_card(tx, card, persona_id, job.context.user_name, job.context.zone, greet)
    if isinstance(card, Lorebook):
        row.made_lore = [*row.made_lore, *tx.exec(select(LoreRow.id).where(LoreRow.id > last_lore_id))]
    elif result.is_new:
        row.made_personas = [*row.made_personas, result.persona_id]
    return result


def finish_import(tx: Transaction, import_id: int) -> bool:
    """Mark the import finished and return True, or delete its row and return False if it added nothing."""
    row = tx.require_row(ImportRow, import_id)
    row.finished_at, row.request = tx.now, None
    tables = (MessageRow, SourceRow, DirectoryRow)
    has_rows = or_(*(exists().where(col(table.import_id) == import_id) for table in tables))
    if row.made_personas or row.made_lore or tx.exec(select(has_rows)).one():
        return True
    tx.exec(delete(ImportRow).where(col(ImportRow.id) == import_id))
    return False


def find_unfinished_name(db: Snapshot) -> str | None:
    return db.exec(select(ImportRow.name).filter_by(finished_at=None)).first()


def list_imports(db: Snapshot) -> list[ImportRecord]:
    """Return all imports, newest first."""
    message_count = select(func.count()).where(MessageRow.import_id == ImportRow.id).scalar_subquery()
    return [
        row.to_value(ImportRecord, finished=bool(row.finished_at), resumable=bool(row.request), message_count=count)
        for row, count in db.exec(select(ImportRow, message_count).order_by(col(ImportRow.id).desc()))
    ]

"""Persona deletion: a soft delete that is cheap to undo, followed by a purge."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from sqlalchemy import update
from sqlmodel import col, delete, select

from companion.persona import repository
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.tables.personas import PersonaRow
from companion.store.tables.sources import SourceRow
from companion.store.transaction import Transaction, is_in

UNDO_WINDOW = timedelta(minutes=10)
BATCH_SIZE = 200


def soft_delete_persona(tx: Transaction, persona_id: int) -> None:
    repository.require_persona(tx, persona_id).deleted_at = tx.now


def mark_for_purge(tx: Transaction, undoable_ids: Collection[int] = ()) -> dict[int, datetime]:
    """Make deletions irreversible, except of `undoable_ids`. Return `created_at` by id of all personas to purge."""
    is_due = col(PersonaRow.deleted_at).is_not(None), ~is_in(PersonaRow.id, undoable_ids)
    tx.exec(update(PersonaRow).where(*is_due).values(purging=True))
    return dict(tx.exec(select(PersonaRow.id, PersonaRow.created_at).filter_by(purging=True)).all())


def purge_batch(tx: Transaction, persona_ids: Collection[int]) -> bool:
    """Delete one batch and return whether any rows remained. Memories go first to skip the evidence cascade."""
    for table in (MemoryRow, MessageRow, SessionRow, SourceRow):
        if batch := tx.exec(select(table.id).where(is_in(table.persona_id, persona_ids)).limit(BATCH_SIZE)).all():
            tx.exec(delete(table).where(is_in(table.id, batch)))
            return True
    return False


def purge_personas(tx: Transaction, created_at_by_id: Mapping[int, datetime]) -> None:
    """Delete the personas and their rows. `created_at` must match, since a backup may reuse an id."""
    for persona_id, created_at in created_at_by_id.items():
        if (row := tx.get(PersonaRow, persona_id)) and row.created_at == created_at:
            while purge_batch(tx, [persona_id]):
                pass
            tx.delete(row)

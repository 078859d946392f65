"""Stores a persona's lore entries."""

from collections.abc import Iterable
from dataclasses import replace

from sqlmodel import col, select

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.personas import LoreEntry
from companion.persona.key_matcher import validate_key
from companion.persona.validation import validate_text
from companion.store.tables.personas import LoreRow
from companion.store.transaction import Snapshot, Transaction


def get_entries(db: Snapshot, persona_id: int) -> dict[int, LoreEntry]:
    rows = db.exec(select(LoreRow).filter_by(persona_id=persona_id).order_by(col(LoreRow.id)))
    return {row.id: row.to_value(LoreEntry, keys=tuple(row.keys), second_keys=tuple(row.second_keys)) for row in rows}


def add_entries(tx: Transaction, persona_id: int, lore: Iterable[LoreEntry]) -> None:
    tx.add_all(LoreRow(persona_id=persona_id, **vars(normalize_entry(entry))) for entry in lore)


def save_entry(tx: Transaction, persona_id: int, entry: LoreEntry, entry_id: int | None) -> None:
    """Insert or update a user-written `entry`, raising `InputError` if it could never trigger."""
    entry = normalize_entry(entry)
    if not entry.content:
        raise InputError(tr("Write what the persona should know."))
    if entry.enabled and not entry.keys and not entry.constant:
        raise InputError(tr("Give at least one key, or keep the entry always in mind."))
    for key in (*entry.keys, *entry.second_keys):
        validate_key(key)
    if entry_id is None:
        add_entries(tx, persona_id, [entry])
    else:
        tx.require_row(LoreRow, entry_id).sqlmodel_update(vars(entry))


def delete_entry(tx: Transaction, entry_id: int) -> None:
    tx.delete(tx.require_row(LoreRow, entry_id))


def normalize_entry(entry: LoreEntry) -> LoreEntry:
    return replace(
        entry,
        title=validate_text(entry.title),
        content=validate_text(entry.content),
        keys=tuple(filter(None, map(validate_text, entry.keys))),
        second_keys=tuple(filter(None, map(validate_text, entry.second_keys))),
    )

"""Supersedes or rewrites a memory, keeping its history, and finds the current version for an outdated message."""

from collections.abc import Iterable

from sqlalchemy.orm import aliased
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from companion.core.text import estimate_tokens, sanitize_text
from companion.core.types.memories import Memory, MemoryStatus, Tier
from companion.memory.text.similarity import compute_fingerprint
from companion.store.sql import execute_sql, to_json_array
from companion.store.tables.changes import ChangeState, MemoryChangeRow
from companion.store.tables.memories import MemoryRow, MemoryVersionRow
from companion.store.transaction import Snapshot, Transaction, is_in

_SELECT_OUTDATED = """
    SELECT message.id, message.persona_id, memory.id FROM json_each(?) CROSS JOIN message ON message.id = value
    CROSS JOIN evidence ON message_id IN (message.id, iif(role = 'persona', parent_id, NULL))
    CROSS JOIN memory ON memory.id = memory_id
    WHERE superseded_by OR EXISTS (SELECT 1 FROM memory_version WHERE memory_id = memory.id AND +corrected)
    OR EXISTS (SELECT 1 FROM memory_change WHERE earlier_id = memory.id AND state = 'unsure')
"""
_SELECT_LINKED = """
    SELECT earlier_id, later_id FROM json_each(?1) CROSS JOIN memory_change ON earlier_id = value
    CROSS JOIN memory ON memory.id = later_id WHERE state = 'unsure' AND coalesce(persona_id, ?2) = ?2
"""


def get_latest_successor(db: Snapshot, row: MemoryRow) -> MemoryRow:
    """Follow `superseded_by` from `row` and return the last memory that is not withdrawn."""
    latest_row = row
    while row.superseded_by:
        row = db.require_row(MemoryRow, row.superseded_by)
        latest_row = latest_row if row.withdrawn else row
    return latest_row


def supersede_memory(old: MemoryRow, new: MemoryRow) -> None:
    old.status, old.superseded_by, old.pin = MemoryStatus.SUPERSEDED, new.id, None
    if old.tier is Tier.HOT:
        old.tier, old.uses = Tier.WARM, 0


def set_memory_text(row: MemoryRow, text: str) -> None:
    row.text = sanitize_text(text).strip()
    row.fingerprint = compute_fingerprint(row.text)
    row.tokens = estimate_tokens(row.title) + estimate_tokens(row.text)


def revise_memory_text(
    tx: Transaction, row: MemoryRow, text: str, *, corrected: bool, prompted_by: int | None = None
) -> None:
    """Set the text of `row` and save the previous text as a `MemoryVersionRow`."""
    old_text = row.text
    set_memory_text(row, text)
    if row.text != old_text:
        tx.add(
            MemoryVersionRow(
                memory_id=row.id,
                text=old_text,
                since=row.changed_at,
                until=tx.now,
                corrected=corrected,
                prompted_by=prompted_by,
            )
        )
        row.changed_at = tx.now


def find_superseding_memories(db: Snapshot, message_ids: Iterable[int]) -> dict[int, tuple[Memory, ...]]:
    """Map each of `message_ids` that supports an outdated memory, or replies to one that does, to the live versions."""
    replacements: dict[int, dict[int, Memory]] = {}
    db.flush()
    for message_id, persona_id, memory_id in execute_sql(db, _SELECT_OUTDATED, to_json_array(message_ids)).fetchall():
        row = db.require_row(MemoryRow, memory_id)
        latest_row = get_latest_successor(db, row)
        if latest_row.status is MemoryStatus.LIVE and (latest_row is not row or row.by_user):
            replacements.setdefault(message_id, {})[latest_row.id] = latest_row.to_value(Memory)
        if row.status is MemoryStatus.LIVE:
            for memory in find_linked_memories(db, persona_id, [memory_id]).get(memory_id, ()):
                replacements.setdefault(message_id, {})[memory.id] = memory
    return {message_id: tuple(memories.values()) for message_id, memories in replacements.items()}


def find_linked_memories(db: Snapshot, persona_id: int, memory_ids: Iterable[int]) -> dict[int, tuple[Memory, ...]]:
    """Map each of `memory_ids` to the live memories of `persona_id` that may have ended it."""
    linked: dict[int, tuple[Memory, ...]] = {}
    for memory_id, later_id in execute_sql(db, _SELECT_LINKED, to_json_array(memory_ids), persona_id).fetchall():
        latest_row = get_latest_successor(db, db.require_row(MemoryRow, later_id))
        if latest_row.status is MemoryStatus.LIVE and latest_row.id != memory_id:
            linked[memory_id] = (*linked.get(memory_id, ()), latest_row.to_value(Memory))
    return linked


def list_linked_successors(db: Snapshot, persona_id: int, memory_ids: Iterable[int]) -> list[Memory]:
    """Return the transitive closure of `find_linked_memories`: what a prompt with `memory_ids` must also have."""
    successors: dict[int, Memory] = {}
    while groups := find_linked_memories(db, persona_id, memory_ids):
        found = {memory.id: memory for group in groups.values() for memory in group}
        memory_ids = found.keys() - successors.keys()
        successors |= found
    return list(successors.values())


def select_open_changes() -> SelectOfScalar[MemoryChangeRow]:
    """Select the unsure changes whose earlier memory is still live, oldest first."""
    earlier = aliased(MemoryRow)
    return (
        select(MemoryChangeRow)
        .join(earlier, col(earlier.id) == MemoryChangeRow.earlier_id)
        .where(MemoryChangeRow.state == ChangeState.UNSURE, earlier.status == MemoryStatus.LIVE)
        .order_by(col(MemoryChangeRow.id))
    )


def find_open_changes(db: Snapshot, later_ids: Iterable[int]) -> dict[int, MemoryChangeRow]:
    """Map each of `later_ids` to the unsure change that the review queue shows for it: one at a time, oldest first."""
    changes = db.exec(select_open_changes().where(is_in(MemoryChangeRow.later_id, later_ids))).all()
    return {change.later_id: change for change in reversed(changes)}


def release_judged_predecessors(tx: Transaction, memory_ids: Iterable[int]) -> None:
    """Reinstate what `memory_ids`, which are being removed, ended by a model's judgement alone.

    The change becomes unsure, so that restoring the later memory returns the pair to the review queue.
    """
    query = select(MemoryChangeRow).where(is_in(MemoryChangeRow.later_id, memory_ids))
    for change in tx.exec(query.where(MemoryChangeRow.state == ChangeState.APPLIED)).all():
        earlier, later = tx.require_row(MemoryRow, change.earlier_id), tx.require_row(MemoryRow, change.later_id)
        if earlier.status is MemoryStatus.SUPERSEDED and earlier.superseded_by == later.id:
            earlier.superseded_by, change.state = later.superseded_by, ChangeState.UNSURE
            if earlier.superseded_by is None:
                earlier.status = MemoryStatus.LIVE

"""Withdraws, reinstates or deletes memories when their evidence changes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from sqlalchemy import func
from sqlmodel import col, delete, or_, select

from companion.core.types.memories import DIGEST_KINDS, PAGE_KINDS, MemoryKind, MemoryStatus
from companion.memory.policy import MemoryPolicy
from companion.memory.supersession import get_latest_successor, set_memory_text, supersede_memory
from companion.memory.tiers.assignment import pin_for_safety
from companion.store.sql import IN_JSON, query_ids
from companion.store.tables.memories import EvidenceRow, MemoryRow, MemoryVersionRow
from companion.store.tables.messages import MessageRow
from companion.store.transaction import Snapshot, Transaction, is_in

# Excludes the common case: a memory whose evidence consists only of active messages.
_NEEDS_CHECK = f"""
    SELECT id FROM memory WHERE id {IN_JSON} AND (
        withdrawn OR messages OR kind = 'summary'
        OR NOT EXISTS (SELECT 1 FROM evidence WHERE memory_id = memory.id)
        OR EXISTS (SELECT 1 FROM memory_version WHERE memory_id = memory.id AND prompted_by)
        OR EXISTS (SELECT 1 FROM evidence LEFT JOIN message ON message.id = message_id
                   WHERE memory_id = memory.id AND (basis_id OR NOT active)))
"""
_CITING_MESSAGES = f"SELECT memory_id FROM evidence WHERE message_id {IN_JSON}"
_CITING_BASES = f"SELECT memory_id FROM evidence WHERE basis_id {IN_JSON}"
_EVIDENCE_OWNERS = f"SELECT memory_id FROM evidence WHERE id {IN_JSON}"
_UNPINNED_SAFETY = f"""
    SELECT id FROM memory WHERE id {IN_JSON} AND safety AND +status = 'live' AND pin IS NULL AND NOT by_user
"""


def restore_safety_pins(tx: Transaction, memory_ids: Collection[int], policy: MemoryPolicy) -> None:
    """Restore the safety pin of a memory that is live again because its replacement was deleted."""
    for memory_id in sorted(query_ids(tx, _UNPINNED_SAFETY, memory_ids)):
        pin_for_safety(tx, tx.require_row(MemoryRow, memory_id), policy)


def is_supported(row: MemoryRow, validity: Iterable[bool]) -> bool:
    """The cascade rule: a digest or a multi-message memory needs all its evidence to be valid, any other just one."""
    return all(validity) if row.kind in DIGEST_KINDS or row.messages else any(validity)


def include_unsupported(
    db: Snapshot,
    message_ids: set[int],
    memory_ids: set[int],
    evidence_ids: set[int],
    is_retained: Callable[[MemoryRow], bool],
) -> set[int]:
    """Return `memory_ids` and the memories left unsupported if the given rows are deleted. Writes nothing.

    `is_retained` is called for each unsupported memory, and exempts it by returning True.
    """
    deleted_ids = set(memory_ids)
    citing_ids = query_ids(db, _CITING_MESSAGES, message_ids) | query_ids(db, _EVIDENCE_OWNERS, evidence_ids)
    while True:
        dependent_ids = citing_ids | query_ids(db, _CITING_BASES, deleted_ids)
        validity = defaultdict(list)
        for item in db.exec(select(EvidenceRow).where(is_in(EvidenceRow.memory_id, dependent_ids - deleted_ids))):
            is_deleted = item.id in evidence_ids or item.message_id in message_ids or item.basis_id in deleted_ids
            validity[item.memory_id].append(not is_deleted)
        rows = db.exec(select(MemoryRow).where(is_in(MemoryRow.id, validity), ~col(MemoryRow.by_user))).all()
        unsupported_ids = {row.id for row in rows if not is_supported(row, validity[row.id]) and not is_retained(row)}
        if not unsupported_ids:
            return deleted_ids
        deleted_ids |= unsupported_ids


def cascade_from_messages(tx: Transaction, message_ids: Collection[int]) -> None:
    apply_evidence_cascade(tx, query_ids(tx, _CITING_MESSAGES, message_ids))


def cascade_from_bases(tx: Transaction, memory_ids: Collection[int]) -> None:
    apply_evidence_cascade(tx, query_ids(tx, _CITING_BASES, memory_ids))


def apply_evidence_cascade(tx: Transaction, memory_ids: Collection[int]) -> None:
    """Withdraw, reinstate or delete each of `memory_ids` according to the state of its evidence."""
    memory_ids = query_ids(tx, _NEEDS_CHECK, memory_ids)
    if not memory_ids:
        return
    evidence_state: defaultdict[int, list[tuple[int | None, bool]]] = defaultdict(list)
    is_current = ~col(MemoryRow.withdrawn) & (col(MemoryRow.status) != MemoryStatus.SUPERSEDED)
    is_evidence_valid = func.coalesce(MessageRow.active, is_current, True)
    evidence = (
        select(EvidenceRow.memory_id, EvidenceRow.message_id, is_evidence_valid)
        .outerjoin(MessageRow, col(MessageRow.id) == EvidenceRow.message_id)
        .outerjoin(MemoryRow, col(MemoryRow.id) == EvidenceRow.basis_id)
        .where(is_in(EvidenceRow.memory_id, memory_ids))
    )
    for memory_id, message_id, is_valid in tx.exec(evidence):
        evidence_state[memory_id].append((message_id, bool(is_valid)))
    is_automatic = is_in(MemoryRow.id, memory_ids), ~col(MemoryRow.by_user), ~is_in(MemoryRow.kind, PAGE_KINDS)
    rows = tx.exec(select(MemoryRow).where(*is_automatic)).all()
    unsupported, changed_ids = [], []
    for row in rows:
        message_count = len({message_id for message_id, _ in evidence_state[row.id] if message_id})
        if not evidence_state[row.id] or message_count < row.messages:
            unsupported.append(row)
            continue
        if row.kind is MemoryKind.SUMMARY:
            row.messages = message_count
        is_valid = is_supported(row, (valid for _, valid in evidence_state[row.id]))
        if is_valid == row.withdrawn and (row.withdrawn or row.status is not MemoryStatus.RETRACTED):
            _set_withdrawn(row, not is_valid)
            changed_ids.append(row.id)
    current_ids = list(tx.exec(select(MemoryRow.id).where(*is_automatic, ~col(MemoryRow.withdrawn))))
    _revert_refinements(tx, current_ids, evidence_state)
    if changed_ids:
        _sync_predecessors(tx, changed_ids)
        cascade_from_bases(tx, changed_ids)
    if unsupported:
        _delete_unsupported(tx, unsupported)


def _set_withdrawn(row: MemoryRow, withdrawn: bool) -> None:
    row.withdrawn, previous_status = withdrawn, row.status
    row.status = MemoryStatus.RETRACTED if withdrawn else row.resumes or MemoryStatus.LIVE
    row.resumes = previous_status if withdrawn else None


def _revert_refinements(
    tx: Transaction, memory_ids: list[int], evidence_state: dict[int, list[tuple[int | None, bool]]]
) -> None:
    """Restore the previous text of each memory in `memory_ids` whose refining message is deleted or inactive."""
    versions = select(MemoryVersionRow).where(
        is_in(MemoryVersionRow.memory_id, memory_ids), col(MemoryVersionRow.prompted_by) > 0
    )
    for version in tx.exec(versions.order_by(col(MemoryVersionRow.id).desc())).all():
        if (version.prompted_by, True) not in evidence_state[version.memory_id]:
            set_memory_text(tx.require_row(MemoryRow, version.memory_id), version.text)
            is_later = col(MemoryVersionRow.id) >= version.id
            tx.exec(delete(MemoryVersionRow).where(col(MemoryVersionRow.memory_id) == version.memory_id, is_later))


def _sync_predecessors(tx: Transaction, memory_ids: list[int]) -> None:
    """Make the predecessors of withdrawn memories live, and supersede those of reinstated memories again."""
    while memory_ids:
        row_filter = or_(is_in(MemoryRow.id, memory_ids), is_in(MemoryRow.superseded_by, memory_ids))
        rows = tx.exec(select(MemoryRow).where(row_filter, col(MemoryRow.superseded_by) > 0)).all()
        for row in rows:
            if row.status is MemoryStatus.SUPERSEDED and get_latest_successor(tx, row) is row:
                row.status = MemoryStatus.LIVE
            elif row.status is MemoryStatus.LIVE and get_latest_successor(tx, row) is not row and not row.by_user:
                supersede_memory(row, tx.require_row(MemoryRow, row.superseded_by or 0))
        memory_ids = [row.id for row in rows if row.id not in memory_ids]


def _delete_unsupported(tx: Transaction, rows: list[MemoryRow]) -> None:
    ids = [row.id for row in rows]
    for row in rows:
        row.withdrawn = row.withdrawn or row.status is not MemoryStatus.RETRACTED
    _sync_predecessors(tx, ids)
    dependants = select(MemoryRow).where(is_in(MemoryRow.id, query_ids(tx, _CITING_BASES, ids).difference(ids)))
    dependent_digests = list(tx.exec(dependants.where(is_in(MemoryRow.kind, DIGEST_KINDS), ~col(MemoryRow.by_user))))
    delete_memories(tx, ids)
    if dependent_digests:
        _delete_unsupported(tx, dependent_digests)


def delete_memories(tx: Transaction, ids: Collection[int]) -> None:
    """Delete the memories `ids` and relink their predecessors to their successors."""
    successors = dict(tx.exec(select(MemoryRow.id, MemoryRow.superseded_by).where(is_in(MemoryRow.id, ids))).all())
    for row in tx.exec(select(MemoryRow).where(is_in(MemoryRow.superseded_by, ids), ~is_in(MemoryRow.id, ids))).all():
        while row.superseded_by in successors:
            row.superseded_by = successors[row.superseded_by]
    tx.exec(delete(MemoryRow).where(is_in(MemoryRow.id, ids)).execution_options(synchronize_session="fetch"))

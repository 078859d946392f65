"""Stores a judged change, and applies the user's decision to accept, decline or undo it."""

from dataclasses import dataclass

from sqlmodel import col, select

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.memories import (
    STATEMENT_KINDS,
    Evidence,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    NewMemory,
    ProfileSection,
    SectionSource,
)
from companion.memory.policy import MemoryPolicy
from companion.memory.reconcile.statement import Statement
from companion.memory.supersession import get_latest_successor, supersede_memory
from companion.memory.text.similarity import get_term_set
from companion.memory.tiers.assignment import assign_tier
from companion.memory.writing.writer import store_memory
from companion.store.tables.changes import ChangeState, MemoryChangeRow
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.transaction import Snapshot, Transaction


@dataclass(frozen=True)
class JudgedChange:
    earlier: Statement
    later: Statement
    is_confident: bool


def store_change(tx: Transaction, change: JudgedChange, policy: MemoryPolicy) -> bool:
    """Supersede or link the earlier statement, storing either side as a memory if it is not one yet.

    Return whether it was superseded. Nothing is stored if a side was edited or removed during the model's requests.
    """
    if not (_is_unchanged(tx, change.earlier) and _is_unchanged(tx, change.later)):
        return False
    earlier = _get_or_create_memory(tx, change.earlier, policy)
    if earlier and earlier.status is MemoryStatus.SUPERSEDED and earlier.superseded_by is None:
        # It was demoted, but a statement that can be ended was a lasting fact after all.
        earlier.status = MemoryStatus.LIVE
    if earlier is None or earlier.status not in (MemoryStatus.LIVE, MemoryStatus.PENDING):
        return False
    later = _get_or_create_memory(tx, change.later, policy)
    if later is None or later.status is MemoryStatus.RETRACTED or get_latest_successor(tx, later) is earlier:
        return False
    if later.replaces == earlier.id or _find_change(tx, earlier.id, later.id):
        return False
    is_applied = (
        change.is_confident
        and not (earlier.by_user or policy.ask_first)
        and earlier.persona_id == later.persona_id
        and later.status is not MemoryStatus.PENDING
    )
    row = tx.insert(MemoryChangeRow(earlier_id=earlier.id, later_id=later.id, state=ChangeState.UNSURE))
    if later.kind is MemoryKind.NOTE and not later.by_user:
        # A note expires, which would end the link or leave nothing in place of the earlier memory.
        later.kind, later.transient, later.lifetime = MemoryKind.FACT, False, None
    if is_applied:
        apply_change(tx, row, policy)
    return is_applied


def apply_change(tx: Transaction, change: MemoryChangeRow, policy: MemoryPolicy) -> None:
    """Supersede the earlier memory. The later one inherits its prominence, so that a changed dose stays pinned."""
    earlier, later = tx.require_row(MemoryRow, change.earlier_id), tx.require_row(MemoryRow, change.later_id)
    supersede_memory(earlier, later)
    change.state = ChangeState.APPLIED
    if later.status is MemoryStatus.LIVE:
        later.importance = max(later.importance, earlier.importance)
        later.safety |= earlier.safety and bool(get_term_set(earlier.text) & get_term_set(later.text))
        # A line in `CURRENT` leaves the profile after a month, and nothing would then stand for `earlier`.
        is_movable = later.section in (None, ProfileSection.CURRENT) and later.section_source is not SectionSource.USER
        if earlier.section and is_movable:
            later.section, later.section_source = earlier.section, earlier.section_source
        tx.flush()
        assign_tier(tx, later, policy, imported=later.import_id is not None)


def undo_change(tx: Transaction, earlier_id: int, policy: MemoryPolicy) -> None:
    """Make the superseded `earlier_id` live beside its successor. Only the user can end it afterwards."""
    earlier = tx.require_row(MemoryRow, earlier_id)
    if earlier.status is not MemoryStatus.SUPERSEDED:
        raise InputError(tr("Only a memory that was replaced can be reinstated."))
    if later_id := earlier.superseded_by:
        change = _find_change(tx, earlier_id, later_id) or MemoryChangeRow(earlier_id=earlier_id, later_id=later_id)
        change.state = ChangeState.DECLINED
        tx.add(change)
    earlier.status, earlier.superseded_by, earlier.by_user, earlier.changed_at = MemoryStatus.LIVE, None, True, tx.now
    assign_tier(tx, earlier, policy, imported=False)


def _find_change(db: Snapshot, earlier_id: int, later_id: int) -> MemoryChangeRow | None:
    return db.exec(select(MemoryChangeRow).filter_by(earlier_id=earlier_id, later_id=later_id)).first()


def _is_unchanged(db: Snapshot, statement: Statement) -> bool:
    if statement.memory_id:
        row = db.get(MemoryRow, statement.memory_id)
        return row is not None and row.text == statement.text and row.status is not MemoryStatus.RETRACTED
    message = db.get(MessageRow, statement.message_id)
    return message is not None and message.active and statement.text in message.redacted_text


def _get_or_create_memory(tx: Transaction, statement: Statement, policy: MemoryPolicy) -> MemoryRow | None:
    if statement.memory_id:
        return tx.get(MemoryRow, statement.memory_id)
    message = tx.require_row(MessageRow, statement.message_id or 0)
    query = select(MemoryRow, EvidenceRow.quote).join(EvidenceRow, col(EvidenceRow.memory_id) == MemoryRow.id)
    query = query.where(EvidenceRow.message_id == message.id, col(MemoryRow.kind).in_(STATEMENT_KINDS))
    for row, quote in tx.exec(query.order_by(col(MemoryRow.id))).all():
        if statement.text in quote or (quote in statement.text and 2 * len(quote) > len(statement.text)):
            return row
    new = NewMemory(
        persona_id=message.persona_id,
        kind=MemoryKind.FACT,
        text=statement.text,
        origin=MemoryOrigin.EXTRACTED,
        said_at=message.time,
        evidence=(Evidence(quote=statement.text, message_id=message.id),),
        import_id=message.import_id,
    )
    return store_memory(tx, new, policy)

"""Decides which of two statements is the later one, without trusting the wall clock."""

from sqlmodel import col, func, select

from companion.core.clock import FUTURE_TOLERANCE
from companion.core.types.memories import MemoryOrigin, NewMemory
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.transaction import Snapshot, is_in

_LAST_LIVE_ID = select(func.max(MessageRow.id)).where(
    col(MessageRow.chat_id).is_(None), col(MessageRow.import_id).is_(None)
)


def is_newer(db: Snapshot, new: NewMemory, row: MemoryRow) -> bool:
    """Return whether `new` postdates `row`. Live messages are ordered by id, and a future date ranks last."""
    new_ids = [evidence.message_id for evidence in new.evidence if evidence.message_id]
    row_ids = list(filter(None, db.exec(select(EvidenceRow.message_id).where(EvidenceRow.memory_id == row.id))))
    new_live_id = db.exec(_LAST_LIVE_ID.where(is_in(MessageRow.id, new_ids), MessageRow.time == new.said_at)).one()
    row_live_id = db.exec(_LAST_LIVE_ID.where(is_in(MessageRow.id, row_ids))).one()
    if new_live_id and row_live_id and not row.by_user:
        return new_live_id >= row_live_id
    row_time = max(row.said_at, row.changed_at) if row.by_user else row.said_at
    if (new_live_id or new.origin is MemoryOrigin.USER) and row_time > db.now >= new.said_at:
        return True
    # What the user said here can't be in the future, whatever its date: the clock was wrong then, or is now.
    is_new_future = not new_live_id and new.said_at > db.now + FUTURE_TOLERANCE
    is_row_future = not (row_live_id or row.by_user) and row_time > db.now + FUTURE_TOLERANCE
    if is_new_future != is_row_future:
        return is_row_future
    if new.said_at != row_time:
        return new.said_at > row_time
    # Imported messages often share a timestamp.
    return max(new_ids, default=0) >= max(row_ids, default=0)

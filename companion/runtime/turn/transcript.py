"""Paginated message queries for the chat view."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import func
from sqlmodel import col, select

from companion.core.types.memories import MemoryKind, MemoryStatus
from companion.core.types.messages import LinkedMemory, Message, Role
from companion.requests.results import load_results
from companion.store import message_tree
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.traces import TraceRow
from companion.store.transaction import Snapshot, is_in

DISPLAYED_MEMORY_KINDS = (MemoryKind.FACT, MemoryKind.EVENT, MemoryKind.NOTE, MemoryKind.PROMISE)


def load_history_page(
    db: Snapshot, persona_id: int, before: int | None, after: int | None, limit: int
) -> list[Message]:
    return _load_page(db, message_tree.select_active_branch(persona_id), "position", before, after, limit)


def load_imported_page(db: Snapshot, chat_id: int, before: int | None, after: int | None, limit: int) -> list[Message]:
    return _load_page(
        db, select(MessageRow).where(MessageRow.chat_id == chat_id, MessageRow.active), "id", before, after, limit
    )


def load_active_messages(db: Snapshot, ids: Collection[int], persona_id: int | None = None) -> list[Message]:
    """Load the active messages among `ids`; with `persona_id`, only those in that persona's live history."""
    rows = db.exec(select(MessageRow).where(is_in(MessageRow.id, ids), MessageRow.active).order_by(col(MessageRow.id)))
    matches = [row for row in rows if persona_id is None or (row.persona_id == persona_id and row.position is not None)]
    return _build_messages(db, sorted(matches, key=lambda row: row.position or 0))


def _load_page(
    db: Snapshot, query: message_tree.MessageQuery, column_name: str, before: int | None, after: int | None, limit: int
) -> list[Message]:
    column = getattr(MessageRow, column_name)
    if after is not None:
        query = query.where(column > getattr(db.require_row(MessageRow, after), column_name))
        return _build_messages(db, db.exec(query.order_by(column).limit(limit)).all())
    if before is not None:
        query = query.where(column < getattr(db.require_row(MessageRow, before), column_name))
    return _build_messages(db, db.exec(query.order_by(column.desc()).limit(limit)).all()[::-1])


def _attach_replaced_memories(db: Snapshot, groups: Collection[dict[int, LinkedMemory]]) -> None:
    query = select(MemoryRow).where(is_in(MemoryRow.superseded_by, (key for group in groups for key in group)))
    for row in db.exec(query.order_by(col(MemoryRow.id))):
        for group in groups:
            if row.status is MemoryStatus.SUPERSEDED and (later := group.get(row.superseded_by or 0)):
                earlier = LinkedMemory(memory_id=row.id, text=row.text)
                group[later.memory_id] = replace(later, replaced=(*later.replaced, earlier))


def _build_messages(db: Snapshot, rows: Sequence[MessageRow]) -> list[Message]:
    ids = [row.id for row in rows]
    memory_refs: defaultdict[int | None, dict[int, LinkedMemory]] = defaultdict(dict)
    for message_id, memory_id, text in db.exec(
        select(EvidenceRow.message_id, MemoryRow.id, MemoryRow.text)
        .join(MemoryRow, col(MemoryRow.id) == EvidenceRow.memory_id)
        .where(is_in(EvidenceRow.message_id, [row.id for row in rows if row.role is Role.USER]))
        .where(MemoryRow.status == MemoryStatus.LIVE, col(MemoryRow.kind).in_(DISPLAYED_MEMORY_KINDS))
    ):
        memory_refs[message_id][memory_id] = LinkedMemory(memory_id=memory_id, text=text)
    _attach_replaced_memories(db, memory_refs.values())
    request_results = load_results(db, ids)
    count_query = select(TraceRow.message_id, func.json_array_length(TraceRow.figures, "$.in_mind"))
    item_counts = dict(db.exec(count_query.where(is_in(TraceRow.message_id, ids))).all())
    siblings: defaultdict[int | None, list[int]] = defaultdict(list)
    children = select(MessageRow.parent_id, MessageRow.id).order_by(col(MessageRow.position))
    for parent_id, child_id in db.exec(
        children.where(is_in(MessageRow.parent_id, filter(None, (row.parent_id for row in rows))))
    ):
        siblings[parent_id].append(child_id)
    for root in (row for row in rows if row.parent_id is None and row.position is not None):
        siblings[None] = [version.id for version in message_tree.list_versions(db, root)]
    return [
        row.to_value(
            Message,
            in_history=row.position is not None,
            version_ids=tuple(siblings[row.parent_id])
            if len(siblings[row.parent_id]) > 1 and row.position is not None
            else (),
            linked_memories=tuple(memory_refs[row.id].values()),
            request_results=tuple(request_results.get(row.id, ())),
            memories_used=item_counts.get(row.id),
        )
        for row in rows
    ]

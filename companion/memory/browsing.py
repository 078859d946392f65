"""Read-only memory queries for the browser and the command line: lists, counts, evidence and version history."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, func
from sqlmodel import and_, col, or_, select

from companion.core.text import truncate_text
from companion.core.types.browsing import (
    Citation,
    EntityRef,
    MemoryDetail,
    MemoryFilter,
    MemoryListItem,
    MemoryListPage,
    MemoryVersion,
    MemoryWithQuotes,
    StatusCounts,
)
from companion.core.types.memories import Memory, MemoryStatus
from companion.memory.deletion.occurrences import include_predecessors
from companion.memory.policy import build_scope_filter
from companion.memory.supersession import find_open_changes, get_latest_successor, select_open_changes
from companion.store.tables.changes import MemoryChangeRow
from companion.store.tables.entities import EntityRow, MentionRow
from companion.store.tables.memories import EvidenceRow, MemoryRow, MemoryVersionRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.sources import SourceRow
from companion.store.transaction import Snapshot, is_in

MAX_SEARCH_WORDS = 30
MAX_CITATIONS = 50
EXCERPT_LENGTH = 200


def list_memories(
    db: Snapshot, persona_id: int, criteria: MemoryFilter, ranked_ids: Sequence[int] | None, offset: int, limit: int
) -> MemoryListPage:
    """`ranked_ids` are the index's results for `criteria.text`. It covers only live memories, so None uses SQL."""
    conditions = _build_conditions(persona_id, criteria)
    if ranked_ids is not None:
        matching_ids = set(db.exec(select(MemoryRow.id).where(is_in(MemoryRow.id, ranked_ids), *conditions)))
        result_ids = [memory_id for memory_id in ranked_ids if memory_id in matching_ids]
        return _load_page(db, persona_id, result_ids[offset : offset + limit])
    searched_text = col(MemoryRow.title) + " " + col(MemoryRow.text)
    conditions += [searched_text.icontains(word, autoescape=True) for word in criteria.text.split()[:MAX_SEARCH_WORDS]]
    is_trash = criteria.status is MemoryStatus.RETRACTED
    newest_first = col(MemoryRow.retracted_at if is_trash else MemoryRow.said_at).desc()
    id_query = select(MemoryRow.id).where(*conditions).order_by(newest_first, col(MemoryRow.id).desc())
    return _load_page(db, persona_id, db.exec(id_query.offset(offset).limit(limit)).all())


def count_by_status(db: Snapshot, persona_id: int) -> StatusCounts:
    count_query = select(func.count()).select_from(MemoryRow)
    conditions = {status: _build_conditions(persona_id, MemoryFilter(status=status)) for status in MemoryStatus}
    return {status: db.exec(count_query.where(*conditions[status])).one() for status in MemoryStatus}


def list_live_memories(db: Snapshot, persona_id: int) -> list[MemoryWithQuotes]:
    """Return the live memories visible to `persona_id` with their evidence quotes, oldest first."""
    quotes: defaultdict[int, list[str]] = defaultdict(list)
    quote_query = select(EvidenceRow.memory_id, EvidenceRow.quote).where(EvidenceRow.quote != "")
    for memory_id, quote in db.exec(quote_query.order_by(col(EvidenceRow.id))):
        quotes[memory_id].append(quote)
    query = select(MemoryRow).where(build_scope_filter(persona_id), MemoryRow.status == MemoryStatus.LIVE)
    query = query.order_by(col(MemoryRow.said_at), col(MemoryRow.id))
    return [MemoryWithQuotes(row.to_value(Memory), tuple(quotes[row.id])) for row in db.exec(query)]


def get_mentioned_entities(
    db: Snapshot, persona_id: int | None, memory_ids: Sequence[int]
) -> dict[int, list[EntityRef]]:
    entities: defaultdict[int, list[EntityRef]] = defaultdict(list)
    mentions = select(MentionRow.memory_id, EntityRow).join(EntityRow).where(is_in(MentionRow.memory_id, memory_ids))
    for memory_id, entity in db.exec(mentions):
        if persona_id in (None, entity.persona_id):
            entities[memory_id].append(entity.to_value(EntityRef))
    return entities


def _build_conditions(persona_id: int, criteria: MemoryFilter) -> list[ColumnElement[bool]]:
    has_status = col(MemoryRow.status) == criteria.status
    if criteria.status is MemoryStatus.PENDING:
        linked_ids = select_open_changes().with_only_columns(col(MemoryChangeRow.later_id))
        has_status |= col(MemoryRow.id).in_(linked_ids) & (col(MemoryRow.status) == MemoryStatus.LIVE)
    conditions = [build_scope_filter(persona_id), has_status]
    # Only retracted memories can be withdrawn. Omitting this condition for other statuses allows a covering index.
    if criteria.status is MemoryStatus.RETRACTED:
        conditions.append(~col(MemoryRow.withdrawn))
    if criteria.kinds:
        conditions.append(col(MemoryRow.kind).in_(criteria.kinds))
    if criteria.tiers:
        conditions.append(col(MemoryRow.tier).in_(criteria.tiers))
    if criteria.shared is not None:
        conditions.append(col(MemoryRow.persona_id).is_(None) == criteria.shared)
    if criteria.entity_id:
        mentioning = select(MentionRow.memory_id).where(MentionRow.entity_id == criteria.entity_id)
        conditions.append(col(MemoryRow.id).in_(mentioning))
    if criteria.since or criteria.until:
        time_columns = MemoryRow.said_at, MemoryRow.starts_at
        conditions.append(or_(*(_build_date_condition(column, criteria) for column in time_columns)))
    return conditions


def _build_date_condition(time_column: object, criteria: MemoryFilter) -> ColumnElement[bool]:
    column = col(time_column)
    since, until = criteria.since, criteria.until
    return and_(column >= since if since else True, column < until if until else True)


def _load_page(db: Snapshot, persona_id: int, memory_ids: Sequence[int]) -> MemoryListPage:
    rows = {row.id: row for row in db.exec(select(MemoryRow).where(is_in(MemoryRow.id, memory_ids)))}
    evidence_counts = Counter(db.exec(select(EvidenceRow.memory_id).where(is_in(EvidenceRow.memory_id, memory_ids))))
    successor_query = select(MemoryRow.superseded_by).where(is_in(MemoryRow.superseded_by, memory_ids))
    superseded_counts = Counter(db.exec(successor_query))
    entities = get_mentioned_entities(db, persona_id, memory_ids)
    replaced = _find_replaced_rows(db, list(rows.values()))
    return tuple(
        MemoryListItem(
            memory=row.to_value(Memory, replaces=replaced[row.id].id if row.id in replaced else None),
            entities=tuple(entities.get(row.id, ())),
            evidence_count=evidence_counts[row.id],
            superseded_count=superseded_counts[row.id],
            would_replace=replaced[row.id].text if row.id in replaced else "",
        )
        for row in map(rows.__getitem__, memory_ids)
    )


def _find_replaced_rows(db: Snapshot, rows: Sequence[MemoryRow]) -> dict[int, MemoryRow]:
    """Map the id of each of `rows` to the memory that accepting it would replace, if any."""
    changes = find_open_changes(db, [row.id for row in rows if row.status in (MemoryStatus.LIVE, MemoryStatus.PENDING)])
    ids = {key: change.earlier_id for key, change in changes.items()} | {
        row.id: row.replaces for row in rows if row.replaces
    }
    return {key: db.require_row(MemoryRow, replaced_id) for key, replaced_id in ids.items()}


def get_memory_detail(db: Snapshot, memory_id: int) -> MemoryDetail | None:
    row = db.get(MemoryRow, memory_id)
    if row is None or row.withdrawn:
        return None
    evidence = select(EvidenceRow).where(EvidenceRow.memory_id == row.id).order_by(col(EvidenceRow.id).desc())
    citations = (_build_citation(db, evidence_row) for evidence_row in db.exec(evidence.limit(MAX_CITATIONS)).all())
    latest_row = get_latest_successor(db, row)
    replaced_row = _find_replaced_rows(db, [row]).get(row.id)
    return MemoryDetail(
        memory=row.to_value(Memory, replaces=replaced_row.id if replaced_row else None),
        evidence=tuple(filter(None, citations)),
        history=_build_history(db, row),
        entities=tuple(get_mentioned_entities(db, row.persona_id, [row.id]).get(row.id, ())),
        replaced_by=None if latest_row is row else latest_row.to_value(Memory),
        would_replace=replaced_row.to_value(Memory) if replaced_row else None,
    )


def _build_citation(db: Snapshot, evidence: EvidenceRow) -> Citation | None:
    if evidence.message_id:
        message = db.require_row(MessageRow, evidence.message_id)
        quote = evidence.quote or truncate_text(message.redacted_text, EXCERPT_LENGTH)
        author = {"role": message.role, "speaker": message.speaker}
        citation = evidence.to_value(Citation, quote=quote, time=message.time, **author)
        return citation if message.active and quote else None
    if evidence.source_id:
        source = db.require_row(SourceRow, evidence.source_id)
        return evidence.to_value(Citation, time=source.changed_at, speaker=source.name)
    basis = db.require_row(MemoryRow, evidence.basis_id or 0)
    if basis.status is MemoryStatus.RETRACTED:
        return None
    return evidence.to_value(Citation, quote=basis.text, time=basis.said_at)


def _build_history(db: Snapshot, row: MemoryRow) -> tuple[MemoryVersion, ...]:
    predecessors = db.exec(
        select(MemoryRow).where(is_in(MemoryRow.id, include_predecessors(db, [row.id], with_judged=True) - {row.id}))
    )
    superseded_rows = [memory for memory in predecessors if memory.status is MemoryStatus.SUPERSEDED]
    history = []
    for memory in [row, *sorted(superseded_rows, key=lambda memory: (memory.said_at, memory.id), reverse=True)]:
        version_query = select(MemoryVersionRow).where(MemoryVersionRow.memory_id == memory.id)
        version_query = version_query.order_by(col(MemoryVersionRow.id).desc())
        versions = [version.to_value(MemoryVersion) for version in db.exec(version_query)]
        since, until = (versions and versions[0].until) or memory.said_at, None
        if memory.status is MemoryStatus.SUPERSEDED:
            successor = db.require_row(MemoryRow, memory.superseded_by or memory.id)
            is_reinstated = successor.said_at < memory.said_at
            until = max(since, successor.changed_at if is_reinstated else successor.said_at)
        history += [MemoryVersion(text=memory.text, since=since, until=until, memory_id=memory.id), *versions]
    return tuple(history)

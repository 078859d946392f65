"""The idle synthesis job: updates a persona's self-reflections, topic pages and entity descriptions."""

from dataclasses import dataclass
from datetime import timedelta, tzinfo

from sqlmodel import col, select

from companion.core.ports import StructuredClient
from companion.core.types.consolidation import JobKind
from companion.core.types.memories import Memory, MemoryKind, MemoryStatus
from companion.memory.consolidate.insights import InsightBatch, generate_self_insights
from companion.memory.consolidate.job_state import get_job_state, update_job_state
from companion.memory.consolidate.reflection import list_recent_memories, save_insight_trace, store_insights
from companion.memory.entities.descriptions import describe_entity, find_entities_to_describe
from companion.memory.grounding.consent import build_consent_filter
from companion.memory.policy import MemoryPolicy
from companion.memory.text.similarity import compute_digest
from companion.memory.topics.routing import MAX_STATEMENTS
from companion.memory.topics.statements import PageStatement
from companion.memory.topics.synthesis import PageScope, synthesize_pages
from companion.store.database import Database
from companion.store.message_tree import get_open_session
from companion.store.tables.memories import MemoryRow
from companion.store.tables.sources import LineSupportRow
from companion.store.transaction import Snapshot, Transaction, is_in

MIN_RUN_INTERVAL = timedelta(minutes=30)
MIN_UNASSIGNED_MEMORIES = 3
MAX_SYNTHESIS_ROUNDS = 4
MAX_DESCRIPTIONS_PER_RUN = 3


@dataclass(frozen=True)
class _SynthesisBacklog:
    memories: list[Memory]
    entity_ids: list[int]


async def run_idle_synthesis(
    db: Database, client: StructuredClient, persona_id: int, zone: tzinfo, policy: MemoryPolicy
) -> None:
    """Run the steps that are due. Each commits separately, so a retry skips the completed ones."""
    backlog = await db.read(_load_backlog, persona_id, zone)
    if backlog is None:
        return
    batch = InsightBatch(persona_id, [])
    stored_ids = []
    if backlog.memories:
        batch = await generate_self_insights(client, persona_id, backlog.memories)
        stored_ids = await db.write(_commit_insights, backlog.memories, batch, policy)
    for _ in range(MAX_SYNTHESIS_ROUNDS):
        if statements := await db.read(_list_unassigned_statements, persona_id, zone):
            stored_ids += await synthesize_pages(db, client, PageScope(persona_id, MemoryKind.TOPIC), statements)
    for entity_id in backlog.entity_ids:
        await describe_entity(db, client, entity_id)
    await db.write(_record_completion, batch, list(dict.fromkeys(stored_ids)))


def _load_backlog(db: Snapshot, persona_id: int, zone: tzinfo) -> _SynthesisBacklog | None:
    state = get_job_state(db, JobKind.IDLE_SYNTHESIS, persona_id)
    if (
        state.is_backing_off(db.now)
        or any(abs(db.now - time) < MIN_RUN_INTERVAL for time in state.ran_at)
        or get_open_session(db, persona_id)
    ):
        return None
    recent_rows = list_recent_memories(db, persona_id)
    memories = recent_rows if any(memory.id > state.through for memory in recent_rows) else []
    entity_ids = find_entities_to_describe(db, persona_id, MAX_DESCRIPTIONS_PER_RUN)
    has_work = memories or entity_ids or _list_unassigned_statements(db, persona_id, zone)
    return _SynthesisBacklog(memories, entity_ids) if has_work else None


def _list_unassigned_statements(db: Snapshot, persona_id: int, zone: tzinfo) -> list[PageStatement]:
    query = select(MemoryRow).where(
        MemoryRow.persona_id == persona_id,
        MemoryRow.status == MemoryStatus.LIVE,
        is_in(MemoryRow.kind, [MemoryKind.FACT, MemoryKind.EVENT]),
        build_consent_filter(),
        ~select(LineSupportRow.id).where(LineSupportRow.basis_id == MemoryRow.id).exists(),
    )
    rows = db.exec(query.order_by(col(MemoryRow.id).desc()).limit(MAX_STATEMENTS)).all()
    return [
        PageStatement(
            text=row.text, support=compute_digest(row.text), basis_id=row.id, dated=_format_event_date(row, zone)
        )
        for row in (reversed(rows) if len(rows) >= MIN_UNASSIGNED_MEMORIES else ())
    ]


def _format_event_date(row: MemoryRow, zone: tzinfo) -> str:
    return (row.starts_at or row.said_at).astimezone(zone).date().isoformat() if row.kind is MemoryKind.EVENT else ""


def _commit_insights(tx: Transaction, memories: list[Memory], batch: InsightBatch, policy: MemoryPolicy) -> list[int]:
    with update_job_state(tx, JobKind.IDLE_SYNTHESIS, batch.persona_id) as state:
        state.through = max(memory.id for memory in memories)
    batch.memories = [new for new in batch.memories if new.ends_at is None or new.ends_at > tx.now]
    return store_insights(tx, batch, policy)


def _record_completion(tx: Transaction, batch: InsightBatch, stored_ids: list[int]) -> None:
    with update_job_state(tx, JobKind.IDLE_SYNTHESIS, batch.persona_id) as state:
        state.ran_at, state.failures, state.retry_at = [tx.now], 0, None
    save_insight_trace(tx, JobKind.IDLE_SYNTHESIS, batch, stored_ids)

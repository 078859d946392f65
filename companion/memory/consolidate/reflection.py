"""The reflection job: generates thoughts about the user daily, or after a high-impact memory."""

from datetime import timedelta

from sqlalchemy import func
from sqlmodel import col, select

from companion.core.ports import StructuredClient
from companion.core.types.consolidation import JobKind
from companion.core.types.memories import STATEMENT_KINDS, Memory, MemoryKind, MemoryStatus
from companion.memory.consolidate.insights import InsightBatch, generate_user_insights
from companion.memory.consolidate.job_state import get_job_state, update_job_state
from companion.memory.consolidate.traces import save_job_trace
from companion.memory.grounding.consent import build_consent_filter
from companion.memory.policy import MemoryPolicy
from companion.memory.writing.writer import store_memory
from companion.store.database import Database
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot, Transaction, is_in

HIGH_IMPACT_THRESHOLD = 8
REFLECTION_INTERVAL = timedelta(hours=24)
MAX_RUNS_PER_DAY = 3
RECENCY_WINDOW = timedelta(days=14)
MAX_INPUT_MEMORIES = 30


def mark_reflection_pending(tx: Transaction, persona_id: int) -> None:
    with update_job_state(tx, JobKind.REFLECTION, persona_id) as state:
        state.unseen = True


def list_recent_memories(db: Snapshot, persona_id: int) -> list[Memory]:
    """Return the memories within `RECENCY_WINDOW`: high-impact ones first, each group newest first."""
    query = select(MemoryRow).where(
        MemoryRow.persona_id == persona_id,
        MemoryRow.status == MemoryStatus.LIVE,
        MemoryRow.said_at > db.now - RECENCY_WINDOW,
        is_in(MemoryRow.kind, [*STATEMENT_KINDS, MemoryKind.PROMISE]),
        build_consent_filter(),
    )
    ordered_query = query.order_by(func.abs(MemoryRow.impact) < HIGH_IMPACT_THRESHOLD, col(MemoryRow.id).desc())
    return [row.to_value(Memory) for row in db.exec(ordered_query.limit(MAX_INPUT_MEMORIES))]


async def run_reflection(db: Database, client: StructuredClient, persona_id: int, policy: MemoryPolicy) -> None:
    if memories := await db.read(_list_memories_if_due, persona_id):
        await db.write(_commit_reflection, memories, await generate_user_insights(client, persona_id, memories), policy)


def store_insights(tx: Transaction, batch: InsightBatch, policy: MemoryPolicy) -> list[int]:
    """Store the insights in `batch`, except those whose basis memory was edited during the model call."""
    query = select(MemoryRow.id, MemoryRow.text).where(is_in(MemoryRow.id, [m.id for m in batch.input_memories]))
    texts = dict(tx.exec(query).all())
    unchanged_ids = {item.id for item in batch.input_memories if texts.get(item.id) == item.text}
    valid_insights = [new for new in batch.memories if all(item.basis_id in unchanged_ids for item in new.evidence)]
    return [row.id for new in valid_insights if (row := store_memory(tx, new, policy))]


def _get_high_impact_ids(memories: list[Memory]) -> list[int]:
    return [memory.id for memory in memories if abs(memory.impact) >= HIGH_IMPACT_THRESHOLD]


def _list_memories_if_due(db: Snapshot, persona_id: int) -> list[Memory]:
    state = get_job_state(db, JobKind.REFLECTION, persona_id)
    recent_runs = [time for time in state.ran_at if abs(db.now - time) < REFLECTION_INTERVAL]
    if not state.unseen or state.is_backing_off(db.now) or len(recent_runs) >= MAX_RUNS_PER_DAY:
        return []
    memories = list_recent_memories(db, persona_id)
    has_new_high_impact = not set(_get_high_impact_ids(memories)) <= set(state.shocks)
    is_daily_run_due = not recent_runs and any(memory.id > state.through for memory in memories)
    return memories if has_new_high_impact or is_daily_run_due else []


def _commit_reflection(tx: Transaction, memories: list[Memory], batch: InsightBatch, policy: MemoryPolicy) -> None:
    stored_ids = store_insights(tx, batch, policy)
    with update_job_state(tx, JobKind.REFLECTION, batch.persona_id) as state:
        state.ran_at = [*state.ran_at, tx.now][-MAX_RUNS_PER_DAY:]
        state.through, state.shocks = max(memory.id for memory in memories), _get_high_impact_ids(memories)
        state.unseen, state.failures, state.retry_at = False, 0, None
    save_insight_trace(tx, JobKind.REFLECTION, batch, stored_ids)


def save_insight_trace(tx: Transaction, job: JobKind, batch: InsightBatch, stored_ids: list[int]) -> None:
    input_ids = [memory.id for memory in batch.input_memories]
    save_job_trace(tx, batch.persona_id, job, stored_ids=stored_ids, dropped=batch.dropped, input_ids=input_ids)

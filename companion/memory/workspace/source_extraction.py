"""Model extraction from sources: pages from chat and agent files, and memories from standalone documents."""

from dataclasses import dataclass
from datetime import datetime

from sqlmodel import col, or_, select, update

from companion.core.errors import ModelError
from companion.core.types.consolidation import JobKind
from companion.core.types.memories import MemoryKind
from companion.core.types.messages import Role
from companion.core.types.workspace import SourceTrack
from companion.memory.consolidate.extractor import MemoryExtractor, get_passage_token_limit
from companion.memory.consolidate.passages import Passage
from companion.memory.consolidate.persistence import store_findings
from companion.memory.consolidate.retry import RetryState, is_outage
from companion.memory.consolidate.session_queue import list_persona_ids
from companion.memory.consolidate.traces import save_job_trace
from companion.memory.consolidate.verification import ExtractionFindings
from companion.memory.grounding.schemas import split_into_chunks
from companion.memory.policy import MemoryPolicy
from companion.memory.topics.statements import PageStatement, extract_statements
from companion.memory.topics.synthesis import PageScope, build_support_row, synthesize_pages
from companion.store.state import get_state, set_state
from companion.store.tables.sources import LineSupportRow, SourceRow
from companion.store.transaction import Snapshot, Transaction, is_in

RETRIES_STATE_KEY = "source retries"
ALL_SOURCES = 0
"""The key of an outage's retry state. All other keys are source ids."""


@dataclass(frozen=True)
class _PendingStatements:
    persona_id: int | None
    track: str | None
    import_id: int | None
    time: datetime
    statements: list[PageStatement]


def find_next_source(db: Snapshot) -> tuple[int, int] | None:
    """Return the id and failure count of the most recently changed pending source that is not backing off."""
    retries = _load_retries(db)
    delayed_ids = [key for key, retry in retries.items() if retry.is_backing_off(db.now)]
    if ALL_SOURCES in delayed_ids:
        return None
    has_owner = or_(col(SourceRow.persona_id).is_(None), is_in(SourceRow.persona_id, list_persona_ids(db)))
    query = select(SourceRow.id).where(SourceRow.waiting, has_owner, ~is_in(SourceRow.id, delayed_ids))
    source_id = db.exec(query.order_by(col(SourceRow.changed_at).desc(), col(SourceRow.id)).limit(1)).first()
    return (source_id, retries.get(source_id, RetryState()).failures) if source_id else None


def schedule_source_retry(tx: Transaction, source_id: int, error: ModelError) -> None:
    """Delay `source_id` and store `error` as its wait reason. An outage applies to all pending sources."""
    key, retries = ALL_SOURCES if is_outage(error) else source_id, _load_retries(tx)
    retries.setdefault(key, RetryState()).record_failure(error, tx.now)
    _save_retries(tx, retries)
    query = update(SourceRow).where(col(SourceRow.waiting), col(SourceRow.waiting_because) != str(error))
    query = query if key == ALL_SOURCES else query.where(col(SourceRow.id) == source_id)
    tx.exec(query.values(waiting_because=str(error)))


def clear_source_retries(tx: Transaction, source_id: int | None = None) -> None:
    """Clear the retry state of `source_id` and of an outage, or of all sources if `source_id` is None."""
    if retries := _load_retries(tx):
        cleared_keys = (source_id, ALL_SOURCES) if source_id else retries
        _save_retries(tx, {key: retry for key, retry in retries.items() if key not in cleared_keys})


def _load_retries(db: Snapshot) -> dict[int, RetryState]:
    return {int(key): RetryState(**fields) for key, fields in (get_state(db, RETRIES_STATE_KEY) or {}).items()}


def _save_retries(tx: Transaction, retries: dict[int, RetryState]) -> None:
    set_state(tx, RETRIES_STATE_KEY, {str(key): retry.model_dump(mode="json") for key, retry in retries.items()})


async def extract_next_batch(
    extractor: MemoryExtractor, source_id: int, failure_count: int, policy: MemoryPolicy
) -> None:
    """Process the next unprocessed statements of `source_id`. After an edit, only new statements are unprocessed."""
    backlog = await extractor.db.read(_load_pending_statements, source_id)
    if backlog is None or not backlog.statements:
        await extractor.db.write(_mark_source_done, source_id)
    elif backlog.track:
        kind = MemoryKind.SKILL if backlog.track == SourceTrack.SKILL else MemoryKind.TOPIC
        await synthesize_pages(extractor.db, extractor.client, PageScope(backlog.persona_id, kind), backlog.statements)
    else:
        budget = await extractor.get_token_budget(failure_count)
        batch = next(split_into_chunks(backlog.statements, lambda item: item.text, get_passage_token_limit(budget)))
        texts = tuple(item.text for item in batch)
        passage = Passage(
            role=Role.USER,
            text="\n".join(texts),
            time=backlog.time,
            assertions=texts,
            source_id=source_id,
            import_id=backlog.import_id,
        )
        findings = await extractor.extract_findings(backlog.persona_id, [passage], budget)
        await extractor.db.write(_save_findings, source_id, batch, findings, policy)


def _load_pending_statements(db: Snapshot, source_id: int) -> _PendingStatements | None:
    source = db.get(SourceRow, source_id)
    if source is None:
        return None
    done_digests = set(db.exec(select(LineSupportRow.support).where(LineSupportRow.source_id == source_id)))
    statements = [item for item in extract_statements(source) if item.support not in done_digests]
    return _PendingStatements(source.persona_id, source.track, source.import_id, source.changed_at, statements)


def _mark_source_done(tx: Transaction, source_id: int) -> None:
    backlog = _load_pending_statements(tx, source_id)
    if backlog and not backlog.statements:
        source = tx.require_row(SourceRow, source_id)
        source.waiting, source.waiting_because = False, ""


def _save_findings(
    tx: Transaction, source_id: int, batch: list[PageStatement], findings: ExtractionFindings, policy: MemoryPolicy
) -> None:
    source = tx.get(SourceRow, source_id)
    if source is None or not set(batch) <= set(extract_statements(source)):
        return
    memory_ids = store_findings(tx, source.persona_id, findings, policy)
    tx.add_all(map(build_support_row, batch))
    if source.persona_id:
        save_job_trace(
            tx,
            source.persona_id,
            JobKind.SOURCE,
            stored_ids=memory_ids,
            dropped=findings.dropped,
            input_ids=findings.input_ids,
        )

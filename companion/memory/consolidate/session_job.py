"""Consolidates one session in chunks. Each chunk's memories commit in one transaction with the session's progress."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import regex
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from companion.core.errors import ModelError
from companion.core.i18n import tr
from companion.core.patterns import lazy_compile_regex
from companion.core.text import estimate_tokens
from companion.core.types.consolidation import JobKind
from companion.core.types.memories import MemoryKind, MemoryOrigin, NewMemory
from companion.core.types.messages import Role, SessionState
from companion.memory.consolidate import session_queue
from companion.memory.consolidate.extractor import MemoryExtractor, get_passage_token_limit
from companion.memory.consolidate.passages import Passage, build_message_passage
from companion.memory.consolidate.persistence import store_findings
from companion.memory.consolidate.reflection import mark_reflection_pending
from companion.memory.consolidate.retry import convert_unexpected_errors
from companion.memory.consolidate.traces import save_job_trace
from companion.memory.consolidate.verification import ExtractionFindings
from companion.memory.grounding.schemas import split_into_chunks
from companion.memory.policy import MemoryPolicy
from companion.memory.writing.writer import store_memory
from companion.store.tables.memories import EvidenceRow
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Snapshot, Transaction, is_in

GATE_MIN_MESSAGES = 3
GATE_MIN_TOKENS = 200
SUMMARY_IMPORTANCE = 3
MOOD_MAX_AGE = timedelta(hours=12)
_STRONG_EMOTION = lazy_compile_regex(
    r"""!!|！！|[😭😢💔😡😱🎉]|去世|死|崩溃|亡くな
      | \b(?:died|dead|dying|suicid\w*|panic\w*|terrified|scared|devastated|heartbroken|crying|furious|hopeless
        |depressed|thrilled|overjoyed|gestorben|murió|mort|morte|morreu|умер\w*)\b""",
    regex.VERBOSE | regex.IGNORECASE,
)


@dataclass(frozen=True)
class _SessionBacklog:
    persona_id: int
    failure_count: int
    passages: list[Passage]
    needs_model: bool


async def consolidate_next_chunk(extractor: MemoryExtractor, session_id: int, policy: MemoryPolicy) -> list[int]:
    """Return the ids of the memories written. On `ModelError`, the session stays queued with the error recorded."""
    try:
        with convert_unexpected_errors():
            return await _process_next_chunk(extractor, session_id, policy)
    except ModelError as error:
        await extractor.db.write(_record_failure, session_id, error)
        raise


async def _process_next_chunk(extractor: MemoryExtractor, session_id: int, policy: MemoryPolicy) -> list[int]:
    backlog = await extractor.db.read(_load_backlog, session_id)
    if backlog is None:
        return []
    if not backlog.needs_model:
        return await extractor.db.write(_commit_chunk, session_id, backlog.passages, None, policy)
    budget = await extractor.get_token_budget(backlog.failure_count)
    chunk = next(split_into_chunks(backlog.passages, lambda p: p.prompt_line, get_passage_token_limit(budget)))
    findings = await extractor.extract_findings(backlog.persona_id, chunk, budget)
    return await extractor.db.write(_commit_chunk, session_id, chunk, findings, policy)


def _select_remaining_messages(session: SessionRow) -> SelectOfScalar[MessageRow]:
    return (
        select(MessageRow)
        .where(MessageRow.session_id == session.id, MessageRow.id > session.consolidated_through, MessageRow.active)
        .order_by(col(MessageRow.id))
    )


def _load_backlog(db: Snapshot, session_id: int) -> _SessionBacklog | None:
    session = db.get(SessionRow, session_id)
    if session is None or session.state is not SessionState.QUEUED:
        return None
    rows = db.exec(_select_remaining_messages(session))
    passages = [build_message_passage(row.role, row.redacted_text, row.time, row.id, row.import_id) for row in rows]
    needs_model = bool(passages) and (session.consolidated_through > 0 or _passes_gate(db, passages))
    return _SessionBacklog(session.persona_id, session.attempts, passages, needs_model)


def _passes_gate(db: Snapshot, passages: Sequence[Passage]) -> bool:
    query = select(EvidenceRow.id).where(is_in(EvidenceRow.message_id, [p.message_id or 0 for p in passages]))
    return any(passage.role is not Role.OTHER for passage in passages) and (
        len(passages) >= GATE_MIN_MESSAGES
        or sum(estimate_tokens(passage.text) for passage in passages) >= GATE_MIN_TOKENS
        or any(_STRONG_EMOTION.search(passage.text) for passage in passages if passage.role is Role.USER)
        or db.exec(query).first() is not None
    )


def _commit_chunk(
    tx: Transaction, session_id: int, chunk: list[Passage], findings: ExtractionFindings | None, policy: MemoryPolicy
) -> list[int]:
    """Store `findings`, unless the messages in `chunk` changed during the model call; the chunk is then retried."""
    session = tx.get(SessionRow, session_id)
    if session is None or session.state is not SessionState.QUEUED:
        return []
    remaining_messages = [(row.id, row.redacted_text) for row in tx.exec(_select_remaining_messages(session))]
    if remaining_messages[: len(chunk)] != [(passage.message_id, passage.text) for passage in chunk]:
        return []
    save_trace = partial(save_job_trace, tx, session.persona_id, JobKind.SESSION, session_id=session.id)
    stored_ids = []
    if findings:
        stored_ids = store_findings(tx, session.persona_id, findings, policy)
        if summary := _build_summary(session.persona_id, findings):
            row = store_memory(tx, summary, policy)
            stored_ids += [row.id] if row else []
        _set_mood(tx, session, findings)
        mark_reflection_pending(tx, session.persona_id)
        save_trace(stored_ids=stored_ids, dropped=findings.dropped, input_ids=findings.input_ids)
    else:
        save_trace(skipped=True)
    if chunk:
        session.consolidated_through = remaining_messages[len(chunk) - 1][0]
    if len(remaining_messages) == len(chunk):
        session.state = SessionState.DONE
    session.attempts, session.retry_at, session.waiting_because = 0, None, ""
    return stored_ids


def _build_summary(persona_id: int, findings: ExtractionFindings) -> NewMemory | None:
    """Build a summary that only lists `findings.subjects`, so that it can be verified verbatim."""
    if not findings.subjects:
        return None
    last_passage = max((passage for passage, _ in findings.subjects.values()), key=lambda passage: passage.time)
    return NewMemory(
        persona_id=persona_id,
        kind=MemoryKind.SUMMARY,
        text=tr("Talked about: {subjects}").format(subjects="; ".join(findings.subjects)),
        origin=MemoryOrigin.EXTRACTED,
        said_at=last_passage.time,
        evidence=tuple(passage.to_evidence(sentence) for passage, sentence in findings.subjects.values()),
        importance=SUMMARY_IMPORTANCE,
        import_id=last_passage.import_id,
    )


def _set_mood(tx: Transaction, session: SessionRow, findings: ExtractionFindings) -> None:
    persona = tx.require_row(PersonaRow, session.persona_id)
    is_recent = session.chat_id is None and tx.now - session.last_at < MOOD_MAX_AGE
    has_later_mood = persona.mood_at and session.last_at < persona.mood_at <= tx.now
    if findings.mood and is_recent and not has_later_mood:
        persona.mood, persona.mood_energy = findings.mood.label, findings.mood.energy
        persona.mood_user_seemed, persona.mood_at = findings.mood.user_seemed, session.last_at


def _record_failure(tx: Transaction, session_id: int, error: ModelError) -> None:
    if session := tx.get(SessionRow, session_id):
        session_queue.schedule_session_retry(tx, session, error)
        save_job_trace(tx, session.persona_id, JobKind.SESSION, session_id=session.id, failure=str(error))

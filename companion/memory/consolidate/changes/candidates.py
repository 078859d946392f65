"""Finds and ranks the earlier memories and messages that a statement may end."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sqlalchemy import ColumnElement, true
from sqlmodel import col, or_, select

from companion.core.clock import FUTURE_TOLERANCE
from companion.core.embedding import FloatArray, WordEmbedder
from companion.core.errors import ModelError
from companion.core.types.memories import (
    Evidence,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    MemorySubject,
    NewMemory,
)
from companion.core.types.messages import Role, SessionState
from companion.memory.consolidate.changes.message_queue import CORE_SECTIONS, MAX_SENTENCE_LENGTH
from companion.memory.grounding.assertions import addresses_listener, extract_assertions
from companion.memory.grounding.consent import build_consent_filter
from companion.memory.recall.service import RecallService
from companion.memory.reconcile.ordering import is_newer
from companion.memory.reconcile.statement import Statement
from companion.memory.text.similarity import get_term_set
from companion.store.database import Database
from companion.store.tables.entities import MentionRow
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Snapshot, is_in

SEARCH_LIMIT = 12
CORE_FACT_LIMIT = 60
RECENT_MESSAGE_LIMIT = 40
MAX_CACHED_VECTORS = 2000
NGRAM_LENGTH = 3
UNKNOWN_COSINE = 0.3
"""Used if the embedder can read neither text, so that they rank like two loosely related ones."""
TERM_WEIGHT = 0.3
NGRAM_WEIGHT = 0.3
FACT_BONUS = 0.1
CORE_FACT_BONUS = 0.05
SECTION_BONUS = 0.1
ENTITY_BONUS = 0.2
SAME_SESSION_PENALTY = 0.15
"""A life rarely changes within one conversation, whose sentences nevertheless resemble each other."""


@dataclass(frozen=True)
class ScoredStatement:
    statement: Statement
    score: float


@dataclass(frozen=True)
class CandidateSearch:
    db: Database
    recall: RecallService
    embedder: WordEmbedder
    includes_all_imports: bool
    """Whether imported chats are candidates without the user's consent, because no text leaves the computer."""
    _vectors: dict[str, FloatArray | None] = field(default_factory=dict)

    async def find_candidates(self, persona_id: int, later: Statement) -> list[ScoredStatement]:
        """Return the statements made before `later`, most related first."""
        memory_ids = [key for key, _ in await self.recall.search_memories(persona_id, later.text, SEARCH_LIMIT)]
        hits = await self.recall.search_messages(persona_id, later.text, SEARCH_LIMIT)
        message_ids = [message_id for hit in hits for message_id in hit.message_ids]
        pool = await self.db.read(_load_pool, later, memory_ids, message_ids, self.includes_all_imports)
        return await asyncio.to_thread(self._rank_candidates, later.text, pool)

    def _rank_candidates(self, text: str, pool: Sequence[ScoredStatement]) -> list[ScoredStatement]:
        if len(self._vectors) > MAX_CACHED_VECTORS:
            self._vectors.clear()
        if missing := list({text, *(entry.statement.text for entry in pool)} - self._vectors.keys()):
            with suppress(ModelError):
                for key, embedding in zip(missing, self.embedder.embed_with_words(missing), strict=True):
                    self._vectors[key] = embedding.vector if embedding.is_script_supported else None
        scored = [
            replace(item, score=item.score + self._compute_similarity(text, item.statement.text)) for item in pool
        ]
        return sorted(scored, key=lambda entry: entry.score, reverse=True)

    def _compute_similarity(self, first: str, second: str) -> float:
        """Add term and character n-gram overlap to the cosine, because the embedder may know only English."""
        first_vector, second_vector = self._vectors.get(first), self._vectors.get(second)
        if first_vector is not None and second_vector is not None:
            cosine = float(first_vector @ second_vector)
        else:
            cosine = UNKNOWN_COSINE if first_vector is second_vector else 0.0
        term_overlap = _compute_overlap(get_term_set(first), get_term_set(second))
        ngram_overlap = _compute_overlap(_extract_ngrams(first), _extract_ngrams(second))
        return cosine + TERM_WEIGHT * term_overlap + NGRAM_WEIGHT * ngram_overlap


def _extract_ngrams(text: str) -> frozenset[str]:
    return frozenset(
        term[start : start + NGRAM_LENGTH]
        for term in get_term_set(text)
        for start in range(max(1, len(term) - NGRAM_LENGTH + 1))
    )


def _compute_overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / (min(len(first), len(second)) or 1)


def _load_pool(
    db: Snapshot, later: Statement, memory_ids: list[int], message_ids: list[int], includes_all_imports: bool
) -> list[ScoredStatement]:
    """Return the search results, core facts and recent sentences, scored by their metadata alone."""
    message = db.get(MessageRow, later.message_id)
    if message is None:
        return []
    memory_filter = true() if includes_all_imports else build_consent_filter()
    message_filter: ColumnElement[bool] = true() if includes_all_imports else col(SessionRow.state) != SessionState.HELD
    return [
        *_list_memories(db, message, memory_ids, memory_filter),
        *_list_undetected_sentences(db, message, message_ids, message_filter),
    ]


def _list_memories(
    db: Snapshot, message: MessageRow, found_ids: Collection[int], consent_filter: ColumnElement[bool]
) -> Iterator[ScoredStatement]:
    own_ids = set(db.exec(select(EvidenceRow.memory_id).where(EvidenceRow.message_id == message.id)))
    own_query = select(MemoryRow.section).where(is_in(MemoryRow.id, own_ids), col(MemoryRow.section).is_not(None))
    sections = set(db.exec(own_query))
    entity_ids = select(MentionRow.entity_id).where(is_in(MentionRow.memory_id, own_ids))
    mention_query = select(MentionRow.memory_id).where(col(MentionRow.entity_id).in_(entity_ids))
    mention_ids = set(db.exec(mention_query.order_by(col(MentionRow.memory_id).desc()).limit(CORE_FACT_LIMIT)))
    query = select(MemoryRow).where(
        or_(MemoryRow.persona_id == message.persona_id, col(MemoryRow.persona_id).is_(None)),
        MemoryRow.status == MemoryStatus.LIVE,
        col(MemoryRow.kind).in_([MemoryKind.FACT, MemoryKind.EVENT]),
        _build_subject_filter(db, message.persona_id),
        ~is_in(MemoryRow.id, own_ids),
        consent_filter,
    )
    is_core = col(MemoryRow.pin).is_not(None) | col(MemoryRow.section).in_([*CORE_SECTIONS, *sections])
    core_order = is_core.desc().nulls_last(), col(MemoryRow.importance).desc(), col(MemoryRow.said_at).desc()
    core_query = query.where(MemoryRow.kind == MemoryKind.FACT)
    core_rows = db.exec(core_query.order_by(*core_order).limit(CORE_FACT_LIMIT)).all()
    found_rows = db.exec(query.where(is_in(MemoryRow.id, {*found_ids, *mention_ids}))).all()
    rows = {row.id: row for row in (*core_rows, *found_rows)}
    citing_query = select(EvidenceRow.memory_id).join(MessageRow).where(MessageRow.session_id == message.session_id)
    same_session_ids = set(db.exec(citing_query))
    later = NewMemory(
        persona_id=message.persona_id,
        kind=MemoryKind.FACT,
        text=message.text,
        origin=MemoryOrigin.EXTRACTED,
        said_at=message.time,
        evidence=(Evidence(message_id=message.id),),
    )
    for row in rows.values():
        if len(row.text) <= MAX_SENTENCE_LENGTH and is_newer(db, later, row):
            score = (
                FACT_BONUS * (row.kind is MemoryKind.FACT)
                + CORE_FACT_BONUS * (row.section in CORE_SECTIONS)
                + SECTION_BONUS * (row.section in sections)
                + ENTITY_BONUS * (row.id in mention_ids)
                - SAME_SESSION_PENALTY * (row.id in same_session_ids)
            )
            yield ScoredStatement(Statement(text=row.text, memory_id=row.id, is_safety=row.safety), score)


def _build_subject_filter(db: Snapshot, persona_id: int) -> ColumnElement[bool]:
    """Role-play ends only the story's facts and those that the user wrote for `persona_id`, never real ones."""
    subject = col(MemoryRow.subject)
    if not db.require_row(PersonaRow, persona_id).role_play:
        return subject != MemorySubject.PERSONA
    is_written_for_story = (col(MemoryRow.origin) == MemoryOrigin.USER) & (col(MemoryRow.persona_id) == persona_id)
    return (subject == MemorySubject.STORY) | ((subject == MemorySubject.USER) & is_written_for_story)


def _build_earlier_filter(db: Snapshot, message: MessageRow) -> ColumnElement[bool]:
    """The rule of `is_newer` for messages: live ones are ordered by id, and a future date counts as the past."""
    time, is_live = col(MessageRow.time), col(MessageRow.chat_id).is_(None)
    has_lower_id = col(MessageRow.id) < message.id
    is_older = (time < message.time) | ((time == message.time) & has_lower_id)
    if message.chat_id:
        return is_older
    return (is_live & has_lower_id) | (~is_live & (is_older | (time > db.now + FUTURE_TOLERANCE)))


def _list_undetected_sentences(
    db: Snapshot, message: MessageRow, found_ids: Collection[int], consent_filter: ColumnElement[bool]
) -> Iterator[ScoredStatement]:
    query = (
        select(MessageRow)
        .join(SessionRow, col(SessionRow.id) == MessageRow.session_id)
        .where(MessageRow.persona_id == message.persona_id, MessageRow.role == Role.USER, MessageRow.active)
        .where(_build_earlier_filter(db, message), consent_filter)
    )
    recent_rows = db.exec(query.order_by(col(MessageRow.time).desc()).limit(RECENT_MESSAGE_LIMIT)).all()
    rows = {row.id: row for row in (*recent_rows, *db.exec(query.where(is_in(MessageRow.id, found_ids))))}
    quotes = defaultdict(list)
    quote_query = select(EvidenceRow.message_id, EvidenceRow.quote).join(
        MemoryRow, col(MemoryRow.id) == EvidenceRow.memory_id
    )
    is_lasting: ColumnElement[bool] = col(MemoryRow.kind).in_([MemoryKind.FACT, MemoryKind.EVENT])
    # A demoted memory is superseded without a successor, and its message is still recalled as true.
    is_lasting &= (col(MemoryRow.status) != MemoryStatus.SUPERSEDED) | col(MemoryRow.superseded_by).is_not(None)
    for message_id, quote in db.exec(quote_query.where(is_in(EvidenceRow.message_id, rows), is_lasting)):
        quotes[message_id].append(quote)
    for row in rows.values():
        for sentence in extract_assertions(row.statement_text):
            is_detected = any(quote and (quote in sentence or sentence in quote) for quote in quotes[row.id])
            if not is_detected and not addresses_listener(sentence) and len(sentence) <= MAX_SENTENCE_LENGTH:
                score = -SAME_SESSION_PENALTY * (row.session_id == message.session_id)
                yield ScoredStatement(Statement(text=sentence, message_id=row.id), score)

"""Creates memories from the user's disclosures without a chat model."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

from sqlalchemy import ColumnElement, case, false, update
from sqlmodel import col, select

from companion.core.clock import Clock
from companion.core.embedding import WordEmbedder
from companion.core.events import Progress, ProgressCallback
from companion.core.i18n import tr
from companion.core.patterns import compile_all_patterns
from companion.core.settings.file import SettingsFile
from companion.core.types.memories import MemoryStatus
from companion.core.types.messages import Role
from companion.memory.detection.amendments import apply_amendment, is_possible_amendment
from companion.memory.detection.disclosures import classify_statements, detect_disclosures
from companion.memory.detection.recorder import DetectedMemory, InputMessage, record_detections
from companion.memory.detection.revision import (
    apply_labels,
    demote_memory,
    find_citing_memories,
    is_revisable,
    load_citations,
)
from companion.memory.entities.names import EntityMention, upsert_new_entities
from companion.memory.entities.recognition import recognize_entities
from companion.memory.nlp.classifier import StatementLabel, load_classifier
from companion.memory.nlp.labelling import (
    EMBED_ALL,
    EMBED_CRITICAL,
    EMBED_LIKELY,
    IMPORT_KEEP_THRESHOLD,
    EmbeddingPolicy,
    StatementLabeller,
)
from companion.memory.policy import MemoryPolicy
from companion.memory.tiers.assignment import pin_for_safety
from companion.store.database import Database
from companion.store.tables.messages import MessageRow, remove_requests
from companion.store.transaction import IDS_SUBQUERY, Snapshot, Transaction

DETECTION_VERSION = 3
"""Increment it after a refit or a rule change, so that stored messages are processed again."""
DEMOTION_THRESHOLD = -0.5
"""Lower than `KEEP_THRESHOLD`, so that reprocessing leaves borderline memories live."""
BATCH_SIZE = 400
"""Messages per write transaction. A turn may block for the duration of one batch."""
SMALL_BACKLOG = 100
"""With at most this many unprocessed messages, every statement is embedded."""
LARGE_BACKLOG = 3000
"""With more than this, only possibly critical statements are embedded, so that indexing can use the embedder."""

# Messages on an inactive branch stay unprocessed, in case the user switches back to it.
_UNPROCESSED = (col(MessageRow.noticed) == false()) & col(MessageRow.active)
_OUTDATED = (col(MessageRow.detection_version) < DETECTION_VERSION) & col(MessageRow.active)
_HAS_ID = col(MessageRow.id).in_(IDS_SUBQUERY)
_COLUMNS = "id", "persona_id", "import_id", "time", "role", "text", "hidden", "request_spans"
_SELECT_MESSAGES = select(*(getattr(MessageRow, name) for name in _COLUMNS)).where(_HAS_ID)
_MARK_PROCESSED = (
    update(MessageRow)
    .where(_HAS_ID)
    .values(noticed=True, detection_version=case((col(MessageRow.role) == Role.USER, DETECTION_VERSION)))
    .returning(col(MessageRow.id))
)


@dataclass(frozen=True)
class _Batch:
    messages: list[InputMessage]
    detections: dict[int, list[DetectedMemory]]
    """By message id."""
    entities: dict[int, list[EntityMention]]
    """By persona id."""
    policy: MemoryPolicy
    zone: tzinfo


class DisclosureDetector:
    def __init__(self, db: Database, embedder: WordEmbedder, settings: SettingsFile, clock: Clock) -> None:
        self._db = db
        self._embedder = embedder
        self._settings = settings
        self._clock = clock
        self._backlog_lock = asyncio.Lock()

    async def process_messages(self, message_ids: Sequence[int], policy: EmbeddingPolicy = EMBED_ALL) -> None:
        """Detect and store the disclosures in `message_ids`, skipping messages that are already processed."""
        if messages := await self._db.read(_load_messages, message_ids, _UNPROCESSED):
            await self._db.write(_store_detections, await asyncio.to_thread(self._analyze_messages, messages, policy))

    async def process_backlog(self, on_progress: ProgressCallback | None = None) -> None:
        """Process every unprocessed message, and then those that an older version processed, oldest first."""
        async with self._backlog_lock:
            # Preload the classifier and patterns at startup, so that the first turn doesn't wait for them.
            await asyncio.to_thread(load_classifier)
            await asyncio.to_thread(compile_all_patterns)
            message_ids = await self._db.read(_list_message_ids, _UNPROCESSED)
            policy = _choose_embedding_policy(len(message_ids))
            for start in range(0, len(message_ids), BATCH_SIZE):
                await self.process_messages(message_ids[start : start + BATCH_SIZE], policy)
                if on_progress:
                    done_count = min(start + BATCH_SIZE, len(message_ids))
                    on_progress(Progress(tr("Noticing what matters"), done_count, len(message_ids)))
            await self._reprocess_outdated_messages()

    async def _reprocess_outdated_messages(self) -> None:
        message_ids = await self._db.read(_list_message_ids, _OUTDATED)
        labeller = StatementLabeller(load_classifier(), self._embedder, keep_threshold=DEMOTION_THRESHOLD)
        # Reprocessing happens once per version, so it waits until the embedder is available.
        if not message_ids or not await asyncio.to_thread(labeller.embed_statements, [""]):
            return
        for start in range(0, len(message_ids), BATCH_SIZE):
            batch_ids = message_ids[start : start + BATCH_SIZE]
            messages = await self._db.read(_load_messages, batch_ids, _OUTDATED)
            batch = await asyncio.to_thread(self._analyze_messages, messages, EMBED_LIKELY)
            texts = await self._db.read(_list_revisable_texts, batch_ids)
            disclosures = await asyncio.to_thread(classify_statements, texts, labeller)
            await self._db.write(_store_revisions, batch, {item.text: item.labels for item in disclosures})

    def _analyze_messages(self, messages: list[InputMessage], policy: EmbeddingPolicy) -> _Batch:
        labeller, zone = StatementLabeller(load_classifier(), self._embedder, policy), self._clock.get_timezone()
        detections = {}
        statements: defaultdict[int, list[str]] = defaultdict(list)
        live_messages = [message for message in messages if message.import_id is None]
        imported_messages = [message for message in messages if message.import_id is not None]
        import_labeller = replace(labeller, keep_threshold=IMPORT_KEEP_THRESHOLD)
        results = detect_disclosures([message.text for message in live_messages], labeller)
        results += detect_disclosures([message.text for message in imported_messages], import_labeller)
        for message, items in zip(live_messages + imported_messages, results, strict=True):
            detections[message.id] = [DetectedMemory.from_disclosure(message, item, zone) for item in items]
            statements[message.persona_id] += [item.text for item in items if item.is_confident]
        entities = {persona_id: recognize_entities(texts, labeller) for persona_id, texts in statements.items()}
        return _Batch(messages, detections, entities, MemoryPolicy.from_settings(self._settings), zone)


def _choose_embedding_policy(message_count: int) -> EmbeddingPolicy:
    if message_count > LARGE_BACKLOG:
        return EMBED_CRITICAL
    return EMBED_LIKELY if message_count > SMALL_BACKLOG else EMBED_ALL


def _list_message_ids(db: Snapshot, condition: ColumnElement[bool]) -> list[int]:
    # Sorted here, because ORDER BY makes SQLite scan the table instead of a partial index.
    return [message_id for _, message_id in sorted(db.exec(select(MessageRow.time, MessageRow.id).where(condition)))]


def _load_messages(db: Snapshot, ids: Sequence[int], condition: ColumnElement[bool]) -> list[InputMessage]:
    rows = db.connection().execute(_SELECT_MESSAGES.where(condition), {"ids": list(ids)})
    messages = [
        InputMessage(
            message_id,
            persona_id,
            import_id,
            time,
            remove_requests(text, hidden, request_spans) if role is Role.USER else "",
        )
        for message_id, persona_id, import_id, time, role, text, hidden, request_spans in rows
    ]
    return sorted(messages, key=lambda message: (message.time, message.id))


def _list_revisable_texts(db: Snapshot, message_ids: Sequence[int]) -> list[str]:
    citations = load_citations(db, message_ids)
    return list({row.text for pairs in citations.values() for _, row in pairs if is_revisable(row)})


def _mark_processed(tx: Transaction, batch: _Batch, condition: ColumnElement[bool]) -> list[InputMessage]:
    """Return the messages that still met `condition`. A turn and the background loop may both process a message."""
    result = tx.connection().execute(_MARK_PROCESSED.where(condition), {"ids": list(batch.detections)})
    marked_ids = set(result.scalars())
    return [message for message in batch.messages if message.id in marked_ids]


def _store_detections(tx: Transaction, batch: _Batch) -> None:
    by_persona: defaultdict[int, list[DetectedMemory]] = defaultdict(list)
    for message in _mark_processed(tx, batch, _UNPROCESSED):
        if message.import_id is None and is_possible_amendment(message.text):
            record_detections(tx, message.persona_id, by_persona.pop(message.persona_id, []), batch.policy)
            if apply_amendment(tx, message.id, batch.policy, batch.zone):
                continue
        by_persona[message.persona_id] += batch.detections[message.id]
    _store_by_persona(tx, batch, by_persona)


def _store_revisions(tx: Transaction, batch: _Batch, labels: dict[str, frozenset[StatementLabel]]) -> None:
    """Revise the memories from `batch` according to the `labels` of their texts, and add the ones that were missed."""
    messages = _mark_processed(tx, batch, _OUTDATED)
    citations = load_citations(tx, [message.id for message in messages])
    by_persona: defaultdict[int, list[DetectedMemory]] = defaultdict(list)
    for message in messages:
        by_persona[message.persona_id] += [
            item
            for item in batch.detections[message.id]
            if not find_citing_memories(citations, message.id, item.memory.text)
        ]
        for _, row in citations[message.id]:
            if is_revisable(row) and row.text in labels:
                apply_labels(tx, row, labels[row.text], batch.policy)
                if not labels[row.text]:
                    demote_memory(tx, row)
            elif row.status is MemoryStatus.LIVE and not row.by_user:
                pin_for_safety(tx, row, batch.policy)
    _store_by_persona(tx, batch, by_persona)


def _store_by_persona(tx: Transaction, batch: _Batch, by_persona: dict[int, list[DetectedMemory]]) -> None:
    for persona_id, detections in by_persona.items():
        record_detections(tx, persona_id, detections, batch.policy)
        upsert_new_entities(tx, persona_id, batch.entities[persona_id])

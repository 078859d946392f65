"""Hybrid search over messages, memories and documents."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np

from companion.core.clock import Clock
from companion.core.embedding import TextEmbedding, WordEmbedder
from companion.core.errors import ModelError
from companion.core.settings.file import SettingsFile
from companion.core.types.messages import Role
from companion.core.types.recall import RecallHit, RecallRequest
from companion.core.types.workspace import SegmentMatch
from companion.memory.index import queue
from companion.memory.index.collections import SegmentOwner
from companion.memory.index.keywords import query_integers
from companion.memory.index.service import SearchIndex
from companion.memory.index.vectors import PackedEmbedding, pack_embedding
from companion.memory.recall.candidates import CandidateQuery, RecallCandidates, find_candidates
from companion.memory.recall.examples import RidgeClassifier
from companion.memory.recall.hits import build_hits
from companion.memory.recall.keywords import build_keywords, find_literal_matches
from companion.memory.recall.query import RecallQuery, parse_literal_query, parse_query
from companion.memory.recall.relevance import rank_search_results
from companion.memory.recall.safety_triggers import SafetyTriggers
from companion.memory.recall.segment_details import load_segment_details
from companion.memory.recall.segment_table import Author, IndexArray, SegmentTable
from companion.memory.recall.small_talk import SmallTalkDetector
from companion.memory.text.terms import extract_content_terms
from companion.store.database import Database
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.transaction import Snapshot

T = TypeVar("T")

QUERY_TIME_EMBED_LIMIT = 16
"""Maximum number of pending segments that are embedded at query time."""

_PAGES_AND_SOURCES = """
    SELECT id, track FROM segment WHERE source_id IS NOT NULL
    UNION ALL SELECT segment.id, track FROM memory CROSS JOIN segment ON memory_id = memory.id
    WHERE kind IN ('topic', 'skill')
"""


class RecallService:
    """Read-only search service for turns and search boxes."""

    def __init__(
        self, db: Database, index: SearchIndex, embedder: WordEmbedder, clock: Clock, settings: SettingsFile
    ) -> None:
        self._db = db
        self._vector_search = index.vector_search
        self._embedder = embedder
        self._clock = clock
        self._settings = settings
        self._small_talk = SmallTalkDetector(embedder)
        self._news_classifier = RidgeClassifier(embedder, "news", 3)
        self._safety_triggers = SafetyTriggers(embedder)
        self._tables: dict[int, SegmentTable] = {}
        self._lock = asyncio.Lock()

    async def recall_hits(self, request: RecallRequest) -> list[RecallHit]:
        """Return the hits for a turn, best first."""
        return await self._run_search(lambda db: build_hits(db, self.collect_candidates(db, request), request))

    async def search_memories(self, persona_id: int, text: str, limit: int) -> list[tuple[int, float]]:
        """Return (id, score) pairs of live memories in any tier, with scores up to 1."""

        def run_query(db: Snapshot) -> list[tuple[int, float]]:
            table, scores = self._search_text(db, persona_id, text, [SegmentOwner.MEMORY])
            best: dict[int, float] = {}
            for index, score in scores.items():
                best.setdefault(int(table.owner_id[index]), score)
            return list(islice(best.items(), limit))

        return await self._run_search(run_query)

    async def search_messages(self, persona_id: int, text: str, limit: int) -> list[RecallHit]:
        def run_query(db: Snapshot) -> list[RecallHit]:
            table, scores = self._search_text(db, persona_id, text, [SegmentOwner.MESSAGE])
            best: dict[int, tuple[int, float]] = {}
            for index, score in islice(scores.items(), 4 * limit):
                best.setdefault(int(table.owner_id[index]), (int(table.id[index]), score))
            by_id = dict(islice(best.values(), limit))
            items = load_segment_details(db, by_id)
            return [replace(items[key].hit, score=score) for key, score in by_id.items() if key in items]

        return await self._run_search(run_query)

    async def search_segments(
        self, persona_id: int, text: str, tracks: Collection[str] | None, limit: int
    ) -> list[SegmentMatch]:
        """Search the segments of topic pages, skill pages and sources."""

        def run_query(db: Snapshot) -> list[SegmentMatch]:
            track_query = f"SELECT group_concat(id) FROM ({_PAGES_AND_SOURCES}) WHERE ? OR track {IN_JSON}"
            only_ids = query_integers(db, track_query, tracks is None, to_json_array(tracks or ()))
            owners = [SegmentOwner.MEMORY, SegmentOwner.SOURCE]
            table, scores = self._search_text(db, persona_id, text, owners, only_ids)
            by_id = {int(table.id[index]): score for index, score in islice(scores.items(), limit)}
            query = f"SELECT id, text, track, memory_id, source_id FROM segment WHERE id {IN_JSON}"
            hits = {
                key: SegmentMatch(text=chunk, track=track, score=by_id[key], memory_id=memory_id, source_id=source_id)
                for key, chunk, track, memory_id, source_id in execute_sql(db, query, to_json_array(by_id))
            }
            return [hits[key] for key in by_id if key in hits]

        return await self._run_search(run_query)

    async def clear_cache(self) -> None:
        """Discard the cached segment tables, which contain derived flags and lengths."""
        async with self._lock:
            self._tables.clear()

    async def warm_up(self) -> None:
        """Preload the models and the segment table of the most recently used persona."""
        query = "SELECT persona_id FROM message ORDER BY id DESC LIMIT 1"
        latest = await self._db.read(lambda db: execute_sql(db, query).fetchone())
        if latest and latest[0] in self._tables:
            await self._run_search(lambda db: self._get_table(db, latest[0]))
        elif latest:
            await self.recall_hits(RecallRequest(persona_id=latest[0], text="We are having dinner at home", limit=1))

    def collect_candidates(self, db: Snapshot, request: RecallRequest) -> RecallCandidates | None:
        """Return the candidate segments for `request` with their ranking signals, or None for small talk."""
        self._vector_search.start(db)
        skipped_query = f"SELECT group_concat(id) FROM segment WHERE message_id {IN_JSON}"
        skipped_ids = query_integers(db, skipped_query, to_json_array(request.excluded_message_ids))
        table = self._get_table(db, request.persona_id, skipped_ids.tolist())
        authors = self._list_authors(db, table)
        query = parse_query(request.text, request.previous_turns, authors, db.now, self._clock.get_timezone())
        if query.small_talk_text is not None and self._small_talk.is_small_talk(query.small_talk_text):
            return None
        candidate_query = self._build_candidate_query(db, table, query, list(SegmentOwner), None, skipped_ids)
        if candidate_query.embedding and query.implies_action:
            indices = self._safety_triggers.find_indices(db, table, candidate_query.embedding.vector)
            candidate_query = replace(candidate_query, safety_indices=indices)
        candidates = find_candidates(db, self._vector_search, self._news_classifier, candidate_query)
        if candidates.is_table_stale:
            self._tables[request.persona_id] = table.drop_deleted(db)
            return self.collect_candidates(db, request)
        return candidates

    async def _run_search(self, search: Callable[[Snapshot], T]) -> T:
        # Serialize searches: the first blocks on model loading, and the UI needs free read connections.
        async with self._lock:
            return await self._db.read(search)

    def _search_text(
        self,
        db: Snapshot,
        persona_id: int,
        text: str,
        owners: Sequence[SegmentOwner],
        only_ids: IndexArray | None = None,
    ) -> tuple[SegmentTable, dict[int, float]]:
        table = self._get_table(db, persona_id)
        query = parse_literal_query(text)
        candidate_query = self._build_candidate_query(db, table, query, owners, only_ids, np.empty(0, np.int64))
        if not extract_content_terms(query.text):
            candidate_query = replace(candidate_query, embedding=None)
        candidates = find_candidates(db, self._vector_search, self._news_classifier, candidate_query)
        if candidates.is_table_stale:
            self._tables[persona_id] = table.drop_deleted(db)
            return self._search_text(db, persona_id, text, owners, only_ids)
        literal = find_literal_matches(db, table, query.text)
        return table, rank_search_results(candidates, literal[candidate_query.allowed_mask[literal]])

    def _get_table(self, db: Snapshot, persona_id: int, ignored_ids: Sequence[int] = ()) -> SegmentTable:
        self._tables[persona_id] = SegmentTable.load_current(db, persona_id, self._tables.get(persona_id), ignored_ids)
        return self._tables[persona_id]

    def _list_authors(self, db: Snapshot, table: SegmentTable) -> list[Author]:
        rows = execute_sql(db, "SELECT name FROM persona WHERE id = ?", table.persona_id)
        persona = [Author(Role.PERSONA, name) for (name,) in rows]
        return [*table.nicknames, *persona, Author(Role.USER, self._settings.current.user.name), *table.authors]

    def _build_candidate_query(
        self,
        db: Snapshot,
        table: SegmentTable,
        query: RecallQuery,
        owners: Sequence[SegmentOwner],
        only_ids: IndexArray | None,
        skipped_ids: IndexArray,
    ) -> CandidateQuery:
        allowed = np.isin(table.owner, owners) if len(owners) < len(SegmentOwner) else np.ones(len(table.id), np.bool)
        if only_ids is not None:
            allowed &= np.isin(table.id, only_ids)
        skipped = table.get_indices(skipped_ids)
        allowed[skipped] = False
        pending = dict(queue.list_unembedded(db, QUERY_TIME_EMBED_LIMIT))
        indices = table.get_indices(np.fromiter(pending, np.int64))
        pending_texts = {key: pending[key] for key in table.id[indices[allowed[indices]]].tolist()}
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(self._embed_query, query.text, pending_texts, queue.get_index_state(db).embedder)
            keywords = build_keywords(db, table, query, skipped)
        embedding, vectors = future.result()
        return CandidateQuery(table, query, keywords, embedding, vectors, owners, allowed)

    def _embed_query(
        self, text: str, pending: dict[int, str], index_embedder: str
    ) -> tuple[TextEmbedding | None, dict[int, PackedEmbedding]]:
        """Embed `text` and the `pending` segments. Return (None, {}) if no embedder matches `index_embedder`."""
        with suppress(ModelError):
            embedding, *others = self._embedder.embed_with_words([text, *pending.values()])
            if embedding.is_script_supported and index_embedder in ("", self._embedder.name):
                return embedding, dict(zip(pending, map(pack_embedding, others), strict=True))
        return None, {}

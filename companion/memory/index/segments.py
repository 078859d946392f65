"""Keeps segments and their keywords in sync with the messages, memories and sources that own them."""

import json
import sqlite3
from collections.abc import Iterable
from itertools import chain

from companion.core.types.memories import MemoryKind
from companion.memory.index.chunking import split_memory, split_text
from companion.memory.index.collections import SHARED_SCOPE, SegmentOwner
from companion.memory.index.flags import compute_flags
from companion.memory.index.queue import get_max_segment_id
from companion.memory.suppression.redaction import get_visible_source_text
from companion.memory.text.terms import extract_terms, get_word_terms
from companion.memory.text.tokens import tokenize_for_search
from companion.store.engine import get_raw_connection
from companion.store.sql import IN_JSON, execute_sql, insert_rows, to_json_array
from companion.store.tables.messages import apply_redactions
from companion.store.tables.sources import MEMORY_LIST_ORIGIN
from companion.store.transaction import Transaction

_SegmentSpec = tuple[int, int, str | None, str]
"""(owner id, scope, track, text). A plain tuple, because an import builds one for each message."""


def sync_message_segments(tx: Transaction, ids: frozenset[int]) -> None:
    rows = _select_rows(tx, "id, persona_id, text, hidden FROM message", ids, "+active AND +delivery != 'streaming'")
    specs = (
        (owner_id, scope, "chat", chunk)
        for owner_id, scope, text, hidden in rows
        for chunk in split_text(text if hidden in (None, "null") else apply_redactions(text, json.loads(hidden)))
    )
    _sync_segments(tx, SegmentOwner.MESSAGE, ids, specs)


def sync_memory_segments(tx: Transaction, ids: frozenset[int]) -> None:
    rows = _select_rows(tx, "id, persona_id, kind, title, text FROM memory", ids, "+status = 'live'")
    specs = (
        (owner_id, persona_id or SHARED_SCOPE, "skill" if kind == MemoryKind.SKILL else "memory", chunk)
        for owner_id, persona_id, kind, title, text in rows
        for chunk in split_memory(kind, title, text)
    )
    _sync_segments(tx, SegmentOwner.MEMORY, ids, specs)


def sync_source_segments(tx: Transaction, ids: frozenset[int]) -> None:
    rows = _select_rows(tx, "id, persona_id, track, text, hidden FROM source", ids, f"origin != '{MEMORY_LIST_ORIGIN}'")
    specs = (
        (owner_id, persona_id or SHARED_SCOPE, track, chunk)
        for owner_id, persona_id, track, text, hidden in rows
        for chunk in split_text(get_visible_source_text(text, json.loads(hidden or "null")))
    )
    _sync_segments(tx, SegmentOwner.SOURCE, ids, specs)


def rebuild_keywords(tx: Transaction, segment_ids: Iterable[int]) -> None:
    for segment_id, text in _select_rows(tx, "id, text FROM segment", segment_ids).fetchall():
        terms = extract_terms(text)
        execute_sql(tx, "UPDATE segment SET length = ? WHERE id = ?", len(terms), segment_id)
        execute_sql(tx, "REPLACE INTO keywords (rowid, terms) VALUES (?, ?)", segment_id, _join_unique(terms))


def rebuild_flags(tx: Transaction, segment_ids: Iterable[int]) -> None:
    for segment_id, text in _select_rows(tx, "id, text FROM segment", segment_ids).fetchall():
        flags = compute_flags(text, tokenize_for_search(text))
        execute_sql(tx, "UPDATE segment SET traits = ? WHERE id = ?", flags, segment_id)


def _select_rows(tx: Transaction, projection: str, ids: Iterable[int], condition: str = "true") -> sqlite3.Cursor:
    return execute_sql(tx, f"SELECT {projection} WHERE id {IN_JSON} AND {condition}", to_json_array(ids))


def _join_unique(terms: list[str]) -> str:
    return " ".join(dict.fromkeys(terms))


def _sync_segments(tx: Transaction, owner: SegmentOwner, ids: frozenset[int], specs: Iterable[_SegmentSpec]) -> None:
    """Apply only the difference between `specs` and the stored segments, so unchanged ones keep their vectors."""
    expected = dict.fromkeys(specs)
    query = f"SELECT id, {owner.id_column}, scope, track, text FROM segment WHERE {owner.id_column} {IN_JSON}"
    rows = execute_sql(tx, query, to_json_array(ids))
    existing = {row[1:]: row[0] for row in rows}
    if stale_ids := [segment_id for spec, segment_id in existing.items() if spec not in expected]:
        execute_sql(tx, f"DELETE FROM segment WHERE id {IN_JSON}", to_json_array(stale_ids))
    if new_specs := [spec for spec in expected if spec not in existing]:
        _insert_segments(tx, owner, new_specs)


def _insert_segments(tx: Transaction, owner: SegmentOwner, specs: list[_SegmentSpec]) -> None:
    segments, keywords = [], []
    collection_ids = {scope: owner.get_collection_id(scope) for scope in {scope for _, scope, _, _ in specs}}
    first_id = get_max_segment_id(tx) + 1
    for segment_id, (owner_id, scope, track, text) in enumerate(specs, first_id):
        tokens = tokenize_for_search(text)
        terms = list(chain.from_iterable(map(get_word_terms, tokens)))
        flags = compute_flags(text, tokens)
        segments.append((segment_id, owner_id, scope, track, text, collection_ids[scope], len(terms), flags, 0))
        keywords.append(_join_unique(terms))
    connection = get_raw_connection(tx.connection())
    columns = f"id, {owner.id_column}, scope, track, text, shelf, length, traits, stage"
    insert_rows(connection, f"segment ({columns})", segments)
    # One statement, because `executemany` would wait for the GIL after each row.
    statement = "INSERT INTO keywords (rowid, terms) SELECT ? + key, value FROM json_each(?)"
    connection.execute(statement, (first_id, json.dumps(keywords, ensure_ascii=False)))

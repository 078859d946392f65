"""Applies an erasure job to one backup."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from companion.core.clock import SystemClock
from companion.core.events import EventBus
from companion.core.types.erasure import SPEAKER, ErasureKey
from companion.memory.erasure.cells import WHOLE_ROW_COLUMNS
from companion.memory.erasure.executor import execute_erasure
from companion.memory.erasure.fragments import find_clauses, find_fragments
from companion.memory.erasure.jobs import ErasureJob
from companion.memory.erasure.persona_purge import copy_without_personas, delete_or_detach_personas, find_purged_ids
from companion.memory.erasure.phrases import MIN_INFIX_LENGTH, PhraseMatcher, PhraseVariant, find_tokens
from companion.memory.erasure.planner import ErasureRequest, list_row_texts, plan_erasure
from companion.memory.index.keywords import merge_index_segments
from companion.memory.suppression.tombstones import merge_tombstones
from companion.memory.text.terms import extract_terms
from companion.store import backups
from companion.store.concurrency import run_cancellable
from companion.store.database import Database
from companion.store.engine import get_raw_connection, open_connection
from companion.store.hooks import Hook
from companion.store.integrity import read_revision
from companion.store.sql import execute_sql
from companion.store.transaction import Snapshot, Transaction

_TEXT_COLUMNS = """
    SELECT schema.name, info.name, info.type FROM sqlite_master AS schema, pragma_table_info(schema.name) AS info
    WHERE schema.type = 'table' AND info.type IN ('VARCHAR', 'JSON') AND schema.name NOT IN ('segment', 'tombstone')
"""
_HAS_INDEXED_TERM = "SELECT 1 FROM keywords_data WHERE instr(block, CAST(? AS BLOB))"

KnownWords = dict[str, str]
"""The words of jobs' phrases by hash. Held only in memory."""


def search_backup(path: Path, job: ErasureJob, known_words: KnownWords, stop_event: threading.Event) -> bool:
    """Return whether `job` may change the backup at `path`, and add its words to `known_words`. Modifies nothing."""
    read_revision(path)
    with open_connection(path, stop_event) as connection:
        if job.personas:
            return bool(find_purged_ids(connection, job.personas))
        if any(key not in known_words for keys, _ in job.phrase_variants for key in keys):
            _resolve_words(connection, job, known_words)
        if job.has_match:
            return True
        phrase = _build_matcher(job, known_words)
        if has_keyword_remnants(connection, phrase):
            return True
        return bool(phrase.variants) and any(map(phrase.has_exact_match, _iter_texts(connection)))


def has_keyword_remnants(connection: sqlite3.Connection, phrase: PhraseMatcher) -> bool:
    """Return whether the keyword index's bytes have the phrase's terms, as they do after a message is deleted."""
    for variant in phrase.variants:
        terms = [term for term in extract_terms(" ".join(variant.words)) if len(term) >= MIN_INFIX_LENGTH]
        if terms and all(connection.execute(_HAS_INDEXED_TERM, [term]).fetchone() for term in terms):
            return True
    return False


async def rewrite_backup(path: Path, jobs: Sequence[ErasureJob], known_words: KnownWords, hooks: list[Hook]) -> None:
    """Apply `jobs` to the backup at `path`, and rewrite the file without the deleted bytes. Idempotent."""
    backup = await Database.open(path, SystemClock(), EventBus())
    try:
        await backup.register_hooks(hooks)
        persona_ids = set[int]()
        for job in jobs:
            if job.personas:
                persona_ids |= await backup.write(delete_or_detach_personas, job.personas)
            else:
                await backup.write(_replay_job, job, _build_matcher(job, known_words))
        if not persona_ids:
            await backup.write(merge_index_segments)
    finally:
        await backup.close()
    copy = partial(copy_without_personas, persona_ids) if persona_ids else None
    await run_cancellable(partial(backups.compact_backup, path, copy=copy))


def _iter_texts(connection: sqlite3.Connection) -> Iterator[str]:
    """Yield the strings of every table, under any revision of the schema."""
    for table, column, column_type in connection.execute(_TEXT_COLUMNS).fetchall():
        query = f'SELECT "{column}" FROM "{table}" WHERE "{column}" != \'\''
        if column_type == "JSON":
            query = f"""SELECT coalesce(node.key, '') || ' ' || coalesce(node.atom, '')
                FROM "{table}" AS owner, json_tree(owner."{column}") AS node"""
        yield from (text for (text,) in connection.execute(query))


def _resolve_words(connection: sqlite3.Connection, job: ErasureJob, known_words: KnownWords) -> None:
    """Hash the vocabulary of the database. A word that it lacks can't be part of a match in it."""
    runs = set[str]()
    for text in _iter_texts(connection):
        runs.update(text.split())
    expected_keys = {key for keys, _ in job.phrase_variants for key in keys}
    vocabulary = {token.text for run in runs for token in find_tokens(run)}
    known_words.update({key: word for word in vocabulary if (key := job.hash_text(word)) in expected_keys})


def _build_matcher(job: ErasureJob, known_words: KnownWords) -> PhraseMatcher:
    return PhraseMatcher(
        PhraseVariant(tuple(known_words[key] for key in keys), has_punctuation)
        for keys, has_punctuation in job.phrase_variants
        if all(key in known_words for key in keys)
    )


def _replay_job(tx: Transaction, job: ErasureJob, phrase: PhraseMatcher) -> None:
    erased_keys = {*_find_erased_items(tx, job), *_find_erased_messages(tx, job)}

    def get_choice(key: ErasureKey, text: str) -> bool | None:
        if (*key[:2], job.hash_text(text)) in job.kept_items:
            return False
        return True if key in erased_keys or ErasureKey(*key[:2]) in erased_keys else None

    request = ErasureRequest(phrase=phrase, suggested_keys=erased_keys, get_choice=get_choice)
    execute_erasure(tx, plan_erasure(tx, request))
    merge_tombstones(get_raw_connection(tx.connection()), job.tombstones)


def _find_erased_items(db: Snapshot, job: ErasureJob) -> Iterator[ErasureKey]:
    hashes_by_row = defaultdict(set)
    for table, row_id, text_hash in job.erased_items:
        hashes_by_row[table, row_id].add(text_hash)
    for (table, row_id), hashes in hashes_by_row.items():
        texts = list_row_texts(db, table, row_id)
        if table == "memory":
            texts += [title for (title,) in execute_sql(db, "SELECT title FROM memory WHERE id = ?", row_id)]
        identifying_texts = texts if table == "memory" else texts[:1] * (table in ("message", *WHOLE_ROW_COLUMNS))
        if not hashes.isdisjoint(map(job.hash_text, identifying_texts)):
            yield ErasureKey(table, row_id)
        elif table == SPEAKER:
            yield from (ErasureKey(table, row_id, name) for name in texts if job.hash_text(name) in hashes)
        elif table != "message":
            for text in texts:
                tokens = [(token.start, token.end) for token in find_tokens(text)]
                fragments = (text[start:end] for start, end in {*find_fragments(text, tokens), *find_clauses(text)})
                yield from (ErasureKey(table, row_id, item) for item in fragments if job.hash_text(item) in hashes)


def _find_erased_messages(db: Snapshot, job: ErasureJob) -> Iterator[ErasureKey]:
    """Yield the copies of erased messages under other ids, and erased replies that were still incomplete."""
    for (message_id,) in execute_sql(db, "SELECT id FROM message WHERE delivery = 'streaming'").fetchall():
        if any(item[:2] == ("message", message_id) for item in job.erased_items):
            yield ErasureKey("message", message_id)
    rows = execute_sql(db, "SELECT id, text FROM message WHERE chat_id IS NOT NULL") if job.message_hashes else ()
    yield from (ErasureKey("message", key) for key, text in rows if job.hash_text(text) in job.message_hashes)

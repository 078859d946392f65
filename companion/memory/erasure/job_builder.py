"""Describes an erasure plan by hashes: the job that is replayed in each backup, and the tombstones."""

from collections.abc import Iterator

from sqlmodel import select

from companion.core.types.erasure import SPEAKER
from companion.memory.erasure.jobs import ErasureJob
from companion.memory.erasure.phrases import PhraseMatcher, find_tokens
from companion.memory.erasure.planner import Candidate, ErasurePlan
from companion.memory.suppression.tombstones import (
    TITLE_SCOPE,
    hash_following_message,
    hash_name,
    hash_passage,
    hash_timed_message,
    is_ordinary_line,
)
from companion.memory.text.similarity import compute_fingerprint
from companion.store.sql import execute_sql
from companion.store.tables.memories import MemoryRow, MemoryVersionRow
from companion.store.tables.sources import SourceRow
from companion.store.transaction import Snapshot, is_in

_PREVIOUS_IMPORTED_TEXT = """
    SELECT coalesce(
        (SELECT text FROM message AS earlier WHERE chat_id = chat.id AND id < ?1 ORDER BY id DESC LIMIT 1), title
    ) FROM message JOIN chat ON chat.id = message.chat_id WHERE message.id = ?1
"""


def build_job(db: Snapshot, plan: ErasurePlan, phrase: PhraseMatcher) -> ErasureJob:
    """Must run before `plan` is executed."""
    selected = plan.list_selected()
    kept = [item for item in plan.candidates.values() if not item.is_selected]
    job = ErasureJob(has_match=bool(selected))
    job.phrase_variants = [(list(map(job.hash_text, words)), flag) for words, flag in phrase.variants]
    job.erased_items = {(*item.key[:2], job.hash_text(item.text)) for item in selected}
    job.kept_items = {(*item.key[:2], job.hash_text(item.text)) for item in kept}
    deleted_ids = plan.get_deleted_ids("memory")
    memory_ids = {*deleted_ids, *plan.get_cut_fragments("memory")}
    versions = select(MemoryVersionRow.memory_id, MemoryVersionRow.text)
    old_texts = [
        *db.exec(versions.where(is_in(MemoryVersionRow.memory_id, memory_ids))),
        *db.exec(select(MemoryRow.id, MemoryRow.title).where(is_in(MemoryRow.id, deleted_ids), MemoryRow.title != "")),
    ]
    job.erased_items |= {("memory", memory_id, job.hash_text(text)) for memory_id, text in old_texts}

    kept_fingerprints = {compute_fingerprint(item.text) for item in kept}
    erased_keys = set[str]()
    for item in selected:
        is_unique = compute_fingerprint(item.text) not in kept_fingerprints and _is_distinctive(item.text, phrase)
        erased_keys.update(_list_tombstone_keys(db, item, is_unique))
        if is_unique and item.key.table == "message":
            job.message_hashes.add(job.hash_text(item.text))
    memory_texts = [item.text for item in selected if item.key.table == "memory"]
    memory_texts += db.exec(select(MemoryRow.text).where(is_in(MemoryRow.id, memory_ids)))
    now = db.now.timestamp()
    job.tombstones = [(key, True, now) for key in erased_keys]
    job.tombstones += [(key, False, now) for key in set(map(compute_fingerprint, memory_texts))]
    return job


def _is_distinctive(text: str, phrase: PhraseMatcher) -> bool:
    """A short line is distinctive only if it has the erased phrase among other words, like "Call Zorblax"."""
    if not is_ordinary_line(text):
        return True
    return phrase.has_exact_match(text) and len(find_tokens(text)) > len(phrase.variants[0].words)


def _list_tombstone_keys(db: Snapshot, item: Candidate, is_unique: bool) -> Iterator[str]:
    """Unless `is_unique`, the keys exclude the text only at the same time, context or document."""
    if is_unique and item.key.table in ("message", "source"):
        yield compute_fingerprint(item.text)
        if item.key.table == "source" or is_ordinary_line(item.text):
            yield hash_passage(item.text)
    elif item.key.table == "source":
        yield hash_passage(item.text, db.require_row(SourceRow, item.key.row_id).name)
    elif item.key.table == "message" and item.time:
        yield hash_timed_message(item.text, item.time.timestamp())
        for (previous_text,) in execute_sql(db, _PREVIOUS_IMPORTED_TEXT, item.key.row_id):
            yield hash_following_message(item.text, previous_text)
    elif item.key.table == "chat":
        yield hash_passage(item.text, TITLE_SCOPE)
    elif item.key.table == SPEAKER:
        yield hash_name(item.text)

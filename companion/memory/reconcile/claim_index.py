"""Hash index from a statement's canonical text and claim topic to the memories that it may duplicate or contradict."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy
from sqlalchemy import delete, insert
from sqlmodel import col, select

from companion.core.types.memories import MemoryKind, MemoryOrigin, MemoryStatus, MemorySubject
from companion.memory.nlp.claims import Claim, canonicalize_statement, parse_claim
from companion.memory.text.similarity import compute_digest, get_term_set
from companion.store.tables.claims import ClaimRow
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.transaction import IDS_SUBQUERY, Snapshot, Transaction, is_in

WATCHED_COLUMNS = ("text", "kind")
ACTIVE_STATUSES = (MemoryStatus.LIVE, MemoryStatus.PENDING)

_COLUMNS = "id", "persona_id", "status", "text", "kind", "origin", "by_user", "starts_at", "said_at"
_SELECT_STATEMENTS = sqlalchemy.select(*(getattr(MemoryRow, name) for name in _COLUMNS)).where(
    col(MemoryRow.kind).in_([MemoryKind.FACT, MemoryKind.EVENT, MemoryKind.NOTE]),
    col(MemoryRow.subject) != MemorySubject.PERSONA,
)
_SELECT_BY_ID = _SELECT_STATEMENTS.where(col(MemoryRow.id).in_(IDS_SUBQUERY))
_SELECT_BY_KEY = (
    _SELECT_STATEMENTS.add_columns(col(ClaimRow.key))
    .where(col(ClaimRow.memory_id) == MemoryRow.id, col(ClaimRow.key).in_(IDS_SUBQUERY))
    .order_by(col(MemoryRow.said_at).desc(), col(MemoryRow.id).desc())
)
_DELETE_KEYS = delete(ClaimRow).where(col(ClaimRow.memory_id).in_(IDS_SUBQUERY))
_INSERT_KEYS = insert(ClaimRow)


@dataclass(frozen=True)
class ExistingMemory:
    id: int
    text: str
    kind: MemoryKind
    starts_at: datetime | None
    said_at: datetime
    statement: str
    """`text`, or the user's original quote if a model paraphrased it."""

    @property
    def claim(self) -> Claim | None:
        return parse_claim(self.statement)


def compute_text_key(statement: str) -> int:
    return _hash_to_int(f"wording {canonicalize_statement(statement)}")


def compute_topic_key(claim: Claim) -> int:
    return _hash_to_int(f"topic {claim.topic}")


def sync_claim_keys(tx: Transaction, memory_ids: Iterable[int]) -> None:
    ids = {"ids": list(memory_ids)}
    tx.connection().execute(_DELETE_KEYS, ids)
    rows = []
    for memory in _to_existing_memories(tx, tx.connection().execute(_SELECT_BY_ID, ids).all()):
        keys = [compute_text_key(memory.statement), *([compute_topic_key(memory.claim)] if memory.claim else [])]
        rows += [{"memory_id": memory.id, "key": key} for key in keys]
    if rows:
        tx.connection().execute(_INSERT_KEYS, rows)


def find_memories_by_key(db: Snapshot, persona_id: int, keys: Iterable[int]) -> defaultdict[int, list[ExistingMemory]]:
    """Map each of `keys` to the live or pending memories visible to `persona_id`, newest `said_at` first."""
    db.flush()
    rows = db.connection().execute(_SELECT_BY_KEY, {"ids": list(keys)}).all()
    rows = [row for row in rows if row.status in ACTIVE_STATUSES and row.persona_id in (None, persona_id)]
    memories_by_key: defaultdict[int, list[ExistingMemory]] = defaultdict(list)
    for row, memory in zip(rows, _to_existing_memories(db, rows), strict=True):
        memories_by_key[row.key].append(memory)
    return memories_by_key


def _to_existing_memories(db: Snapshot, rows: Sequence[Any]) -> list[ExistingMemory]:
    originals = {}
    if paraphrases := {row.id: row.text for row in rows if row.origin is MemoryOrigin.EXTRACTED and not row.by_user}:
        query = select(EvidenceRow.memory_id, EvidenceRow.quote).where(is_in(EvidenceRow.memory_id, paraphrases))
        for memory_id, quote in db.exec(query.order_by(col(EvidenceRow.id).desc())):
            if _is_close_paraphrase(paraphrases[memory_id], quote):
                originals[memory_id] = quote
    return [
        ExistingMemory(row.id, row.text, row.kind, row.starts_at, row.said_at, originals.get(row.id, row.text))
        for row in rows
    ]


def _is_close_paraphrase(text: str, quote: str) -> bool:
    """Allow one differing term on each side, such as the user's name or "lives" for "moved"."""
    terms, quoted = get_term_set(text), get_term_set(quote)
    return bool(terms & quoted) and len(quoted - terms) <= 1 and len(terms - quoted) <= 1 + (len(quoted - terms) == 1)


def _hash_to_int(text: str) -> int:
    return int.from_bytes(bytes.fromhex(compute_digest(text)), signed=True)

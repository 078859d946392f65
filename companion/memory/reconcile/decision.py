"""Decides whether a new memory is inserted, or duplicates, refines or supersedes a stored one. Writes nothing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from sqlmodel import col, select

from companion.core.types.memories import (
    COMMITMENT_KINDS,
    STATEMENT_KINDS,
    CommitmentOutcome,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    NewMemory,
)
from companion.memory.reconcile.claim_index import ACTIVE_STATUSES
from companion.memory.reconcile.contradiction import is_refinement, is_repetition
from companion.memory.reconcile.ordering import is_newer
from companion.memory.supersession import get_latest_successor
from companion.memory.text.similarity import compute_fingerprint
from companion.memory.text.tokens import extract_content_words
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.transaction import IDS_SUBQUERY, Snapshot

_DUPLICATE_KEY_COLUMNS = ("persona_id", "kind", "title", "starts_at", "safety")
_SELECT_BY_FINGERPRINT = (
    select(MemoryRow).where(col(MemoryRow.fingerprint).in_(IDS_SUBQUERY)).order_by(col(MemoryRow.id).desc())
)


class ReconcileAction(Enum):
    INSERT = auto()
    DUPLICATE = auto()
    REFINE = auto()
    SUPERSEDE = auto()
    INSERT_AS_HISTORY = auto()
    """The new memory predates the one that it conflicts with, so it is stored as superseded."""


@dataclass(frozen=True)
class ReconcileDecision:
    """An `action` on the stored memory `target`, which is None for `INSERT`."""

    action: ReconcileAction
    target: MemoryRow | None = None
    needs_approval: bool = False
    conflict: MemoryRow | None = None
    """For `DUPLICATE`, another memory that `target` now supersedes."""


def reconcile_memory(
    db: Snapshot, new: NewMemory, *, ask_first: bool, supersedes: int | None = None, refines: int | None = None
) -> ReconcileDecision:
    """Decide how to store `new`. The ids `supersedes` and `refines` are hints, checked for scope, owner and age."""
    target = _resolve_target(db, new, supersedes or refines)
    is_modifiable = target is None or can_modify(new, target)
    by_user = new.origin is MemoryOrigin.USER
    duplicate = _find_duplicate(db, new)
    if duplicate and not (duplicate.id == refines and duplicate is target and is_modifiable):
        is_live = duplicate.status is MemoryStatus.LIVE or (by_user and duplicate.status is MemoryStatus.PENDING)
        is_conflict = supersedes and target is not duplicate and is_live and is_modifiable
        conflict = target if target and is_conflict and is_newer(db, new, target) else None
        return ReconcileDecision(ReconcileAction.DUPLICATE, duplicate, conflict=conflict)

    needs_approval = (ask_first and not by_user) or not is_modifiable
    if target is None:
        return ReconcileDecision(ReconcileAction.INSERT, None, needs_approval)
    if supersedes or target.id != refines:
        if not is_newer(db, new, target):
            return ReconcileDecision(ReconcileAction.INSERT_AS_HISTORY, target)
    elif is_modifiable and (not needs_approval or duplicate or target.status is MemoryStatus.PENDING):
        return ReconcileDecision(ReconcileAction.REFINE, target)
    return ReconcileDecision(ReconcileAction.SUPERSEDE, target, needs_approval)


def verify_relation(db: Snapshot, new: NewMemory, row: MemoryRow) -> ReconcileAction:
    """Check the claim that `new` repeats or refines `row` against their source sentences; `INSERT` if it is false."""
    # The quoted sentence has the subject that an extracted text may omit.
    query = select(EvidenceRow.quote).where(EvidenceRow.memory_id == row.id).order_by(col(EvidenceRow.id).desc())
    old_quote = (row.origin is MemoryOrigin.EXTRACTED and not row.by_user and db.exec(query).first()) or row.text
    quote = new.evidence[-1].quote
    if new.starts_at in (None, row.starts_at):
        if is_repetition(quote, old_quote):
            return ReconcileAction.DUPLICATE
        if is_refinement(quote, old_quote) and extract_content_words(new.text) >= extract_content_words(row.text):
            return ReconcileAction.REFINE
    return ReconcileAction.INSERT


def find_exact_duplicates(db: Snapshot, drafts: dict[int, dict[str, Any]]) -> dict[int, MemoryRow]:
    """Bulk fast path: map the key of each of `drafts` (column values) to the one live statement that it duplicates."""
    rows = defaultdict(list)
    for row in _list_by_fingerprint(db, (draft["fingerprint"] for draft in drafts.values())) if drafts else ():
        rows[row.fingerprint].append(row)
    duplicates = {}
    for key, draft in drafts.items():
        match [row for row in rows[draft["fingerprint"]] if row.persona_id in (None, draft["persona_id"])]:
            case [row] if row.status is MemoryStatus.LIVE and row.kind in STATEMENT_KINDS and not draft["by_user"]:
                if all(getattr(row, name) == draft[name] for name in _DUPLICATE_KEY_COLUMNS):
                    duplicates[key] = row
    return duplicates


def can_modify(new: NewMemory, row: MemoryRow) -> bool:
    """Only the user may change a memory that the user wrote or that is shared."""
    return new.origin is MemoryOrigin.USER or (not row.by_user and row.persona_id == new.persona_id)


def _list_by_fingerprint(db: Snapshot, fingerprints: Iterable[str]) -> list[MemoryRow]:
    return list(db.exec(_SELECT_BY_FINGERPRINT, params={"ids": list(fingerprints)}))


def _resolve_target(db: Snapshot, new: NewMemory, memory_id: int | None) -> MemoryRow | None:
    row = db.get(MemoryRow, memory_id) if memory_id else None
    if row is None or row.persona_id not in (None, new.persona_id):
        return None
    row = get_latest_successor(db, row)
    if new.kind is MemoryKind.NOTE and row.kind is not MemoryKind.NOTE:
        # A note expires, which would leave nothing in place of the memory that it replaced.
        return None
    return row if row.status in ACTIVE_STATUSES else None


def _find_duplicate(db: Snapshot, new: NewMemory) -> MemoryRow | None:
    """Return the memory with the fingerprint of `new`. A superseded one counts unless `new` postdates its successor."""
    for row in _list_by_fingerprint(db, [compute_fingerprint(new.text)]):
        if row.persona_id not in (None, new.persona_id):
            continue
        if (row.kind, row.title) != (new.kind, new.title) or row.outcome not in (None, CommitmentOutcome.OPEN):
            continue
        if row.kind in (MemoryKind.EVENT, *COMMITMENT_KINDS) and row.starts_at != new.starts_at:
            continue
        if row.kind is MemoryKind.SUMMARY and row.said_at != new.said_at:
            continue
        if row.status in ACTIVE_STATUSES:
            return row
        if row.status is MemoryStatus.SUPERSEDED and not is_newer(db, new, get_latest_successor(db, row)):
            return row
    return None

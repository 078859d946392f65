"""Changes a detected memory after a newer classifier or a model has judged it again."""

from collections import defaultdict
from collections.abc import Iterable

from sqlmodel import col, select

from companion.core.types.memories import MemoryKind, MemoryOrigin, MemoryStatus, Tier
from companion.memory.detection.attributes import CRITICAL_IMPORTANCE, get_importance_and_impact
from companion.memory.nlp.classifier import StatementLabel
from companion.memory.policy import MemoryPolicy
from companion.memory.tiers.assignment import pin_for_safety
from companion.store.tables.changes import MemoryChangeRow
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.transaction import Snapshot, Transaction, is_in

Citations = dict[int, list[tuple[str, MemoryRow]]]
"""Maps a message id to each (quote, memory) that cites it."""


def load_citations(db: Snapshot, message_ids: Iterable[int]) -> Citations:
    """Return the citations of `message_ids` by memories of any status, except summaries."""
    query = select(EvidenceRow.message_id, EvidenceRow.quote, MemoryRow).join(
        MemoryRow, col(MemoryRow.id) == EvidenceRow.memory_id
    )
    citations: Citations = defaultdict(list)
    for message_id, quote, row in db.exec(query.where(is_in(EvidenceRow.message_id, message_ids))):
        if message_id and quote and row.kind is not MemoryKind.SUMMARY:
            citations[message_id].append((quote, row))
    return citations


def find_citing_memories(citations: Citations, message_id: int, statement: str) -> list[MemoryRow]:
    return [row for quote, row in citations[message_id] if quote in statement or statement in quote]


def is_revisable(row: MemoryRow) -> bool:
    """Return whether `row` is a live, unamended detection that the user has not edited, pinned or shared."""
    is_automatic = row.origin is MemoryOrigin.DETECTED and not row.by_user and row.persona_id is not None
    return is_automatic and row.status is MemoryStatus.LIVE and not row.messages


def apply_labels(tx: Transaction, row: MemoryRow, labels: frozenset[StatementLabel], policy: MemoryPolicy) -> None:
    """Raise the importance of `row` to match `labels`, and pin it if they include `StatementLabel.SAFETY`."""
    importance, impact = get_importance_and_impact(labels)
    if importance >= CRITICAL_IMPORTANCE:
        row.importance, row.impact = max(row.importance, importance), row.impact or impact
        if row.kind is MemoryKind.NOTE:
            row.kind, row.transient, row.lifetime = MemoryKind.FACT, False, None
    row.safety = row.safety or StatementLabel.SAFETY in labels
    pin_for_safety(tx, row, policy)


def remove_safety_pin(row: MemoryRow, labels: frozenset[StatementLabel]) -> None:
    """Unpin `row`, take it out of the hot tier, and lower its importance to match `labels`."""
    row.importance, row.impact = get_importance_and_impact(labels)
    row.safety, row.pin, row.tier, row.uses = False, None, Tier.WARM, 0


def demote_memory(tx: Transaction, row: MemoryRow) -> None:
    """Make `row` history without a successor: its message stays in recall, and the user can reinstate it.

    Notes, which expire anyway, important memories and those that end an earlier memory are left live.
    """
    if row.kind is MemoryKind.NOTE or row.safety or row.pin or row.importance >= CRITICAL_IMPORTANCE:
        return
    predecessors = select(MemoryRow.id).where(
        (col(MemoryRow.superseded_by) == row.id) | (col(MemoryRow.replaces) == row.id)
    )
    changes = select(MemoryChangeRow.id).where(MemoryChangeRow.later_id == row.id)
    if not (tx.exec(predecessors).first() or tx.exec(changes).first()):
        row.status, row.superseded_by, row.tier, row.uses = MemoryStatus.SUPERSEDED, None, Tier.COLD, 0

"""Soft deletion: a trashed memory is excluded from all reads immediately and can be restored for 30 days."""

from collections.abc import Collection, Sequence

from sqlmodel import col, or_, select

from companion.core.types.browsing import EntityRef, MemoryDependants
from companion.core.types.memories import Memory, MemoryStatus, PinReason
from companion.memory.deletion.evidence_cascade import apply_evidence_cascade
from companion.memory.deletion.occurrences import find_occurrences
from companion.memory.entities.descriptions import detach_descriptions, find_dependent_entities
from companion.memory.policy import MemoryPolicy
from companion.memory.supersession import release_judged_predecessors
from companion.memory.suppression.redaction import MANUAL_REDACTION, redact_message, redact_source, remove_redactions
from companion.memory.tiers.budget import fits_budget, list_pinned_entries
from companion.memory.topics.lines import detach_lines, find_dependent_lines
from companion.store.sql import execute_sql
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.sources import SourceRow
from companion.store.transaction import Snapshot, Transaction, is_in


def find_dependants(db: Snapshot, memory_ids: Collection[int]) -> MemoryDependants:
    derived_ids = {key for row in _load_unretracted(db, memory_ids) for key in find_occurrences(db, row).memory_ids}
    rows = _load_unretracted(db, derived_ids.difference(memory_ids))
    trashed_ids = [*memory_ids, *(row.id for row in rows)]
    return MemoryDependants(
        memories=tuple(row.to_value(Memory) for row in rows),
        page_lines=tuple(line for _, line in find_dependent_lines(db, trashed_ids)),
        entities=tuple(entity.to_value(EntityRef) for entity in find_dependent_entities(db, trashed_ids)),
    )


def trash_memories(tx: Transaction, memory_ids: Collection[int], keep_dependants: bool = False) -> None:
    rows = _load_unretracted(tx, memory_ids)
    all_occurrences = [find_occurrences(tx, row) for row in rows]
    if keep_dependants:
        detach_lines(tx, memory_ids)
        detach_descriptions(tx, memory_ids)
    clear_trace_text(tx)
    release_judged_predecessors(tx, [row.id for row in rows])
    for row in rows:
        retract_memory(tx, row)
    for row, occurrences in zip(rows, all_occurrences, strict=True):
        for message_id, spans in occurrences.message_spans.items():
            redact_message(tx.require_row(MessageRow, message_id), spans, row.id)
        for source_id, sentences in occurrences.source_sentences.items():
            redact_source(tx.require_row(SourceRow, source_id), sentences, row.id)
        for dependant in tx.exec(select(MemoryRow).where(is_in(MemoryRow.id, occurrences.memory_ids))).all():
            if keep_dependants:
                dependant.by_user = dependant.status is MemoryStatus.LIVE
            elif dependant.withdrawn or dependant.status is not MemoryStatus.RETRACTED:
                retract_memory(tx, dependant, parent=row)


def retract_memory(tx: Transaction, row: MemoryRow, parent: MemoryRow | None = None) -> None:
    row.resumes = row.resumes if row.withdrawn else row.status
    row.status, row.withdrawn, row.retracted_at = MemoryStatus.RETRACTED, False, tx.now
    row.retracted_with = parent.id if parent else None


def restore_memories(tx: Transaction, memory_ids: Collection[int], policy: MemoryPolicy) -> None:
    """Restore `memory_ids` and the dependants trashed with them. A pin that exceeds the hot budget is removed."""
    row_filter = or_(is_in(MemoryRow.id, memory_ids), is_in(MemoryRow.retracted_with, memory_ids))
    rows = [row for row in tx.exec(select(MemoryRow).where(row_filter)) if row.retracted_at]
    for row in rows:
        if row.pin and not fits_budget(row, list_pinned_entries(tx, PinReason.USER), policy.hot_tokens):
            row.pin = None
        row.status, row.resumes = row.resumes or MemoryStatus.LIVE, None
        row.retracted_at = row.retracted_with = None
    remove_redactions(tx, {row.id for row in rows})
    apply_evidence_cascade(tx, [row.id for row in rows])


def exclude_message(tx: Transaction, message_id: int) -> None:
    """Exclude a message from recall and prompts and trash its memories. It remains visible in the chat."""
    message = tx.require_row(MessageRow, message_id)
    trash_memories(tx, set(tx.exec(select(EvidenceRow.memory_id).where(EvidenceRow.message_id == message_id))))
    redact_message(message, [(0, len(message.text))], MANUAL_REDACTION)


def clear_trace_text(tx: Transaction) -> None:
    """Delete prompts and rejected model output from traces: a search cannot find their paraphrased text."""
    execute_sql(
        tx,
        """UPDATE trace SET words = json_remove(words, '$.prompt', '$.dropped')
           WHERE instr(words, '"prompt"') OR instr(words, '"dropped"')""",
    )


def _load_unretracted(db: Snapshot, memory_ids: Collection[int]) -> Sequence[MemoryRow]:
    rows = db.exec(select(MemoryRow).where(is_in(MemoryRow.id, memory_ids)).order_by(col(MemoryRow.id)))
    return [row for row in rows if row.status is not MemoryStatus.RETRACTED]

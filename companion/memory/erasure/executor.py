"""Applies an erasure plan to a database."""

from collections.abc import Collection, Mapping
from functools import partial

from sqlalchemy import null
from sqlmodel import col, delete, select, update

from companion.core.types.erasure import SPEAKER
from companion.core.types.memories import PAGE_KINDS, PinReason
from companion.memory.deletion.evidence_cascade import delete_memories
from companion.memory.deletion.occurrences import find_occurrences
from companion.memory.entities.descriptions import clear_description, find_dependent_entities
from companion.memory.erasure.cells import WHOLE_ROW_COLUMNS, get_table, rewrite_row
from companion.memory.erasure.fragments import cut_clauses, cut_fragments
from companion.memory.erasure.phrases import PhraseMatcher
from companion.memory.erasure.planner import ErasurePlan
from companion.memory.nlp.classifier import StatementLabel
from companion.memory.nlp.labelling import label_lexically
from companion.memory.supersession import release_judged_predecessors, set_memory_text
from companion.memory.suppression.redaction import MANUAL_REDACTION, redact_message
from companion.memory.suppression.tombstones import ERASED_NAME
from companion.store.message_tree import delete_messages
from companion.store.sql import execute_sql
from companion.store.tables.entities import EntityRow, MentionRow
from companion.store.tables.memories import EvidenceRow, MemoryRow, MemoryVersionRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.requests import RequestRow
from companion.store.tables.traces import TraceRow
from companion.store.transaction import Snapshot, Transaction, is_in


def execute_erasure(tx: Transaction, plan: ErasurePlan) -> None:
    memory_ids, memory_fragments = plan.get_deleted_ids("memory"), plan.get_cut_fragments("memory")
    remaining_texts = {}
    for row in tx.exec(select(MemoryRow).where(is_in(MemoryRow.id, memory_fragments))).all():
        if text := _cut_memory_text(plan, row, memory_fragments[row.id]):
            remaining_texts[row.id] = text
        else:
            memory_ids.add(row.id)
    release_judged_predecessors(tx, memory_ids)
    _redact_predecessors(tx, memory_ids)
    _delete_orphaned_entities(tx, memory_ids, remaining_texts)
    for memory_id, text in remaining_texts.items():
        _trim_memory(tx, tx.require_row(MemoryRow, memory_id), text, memory_fragments[memory_id])
    tx.exec(update(MemoryRow).where(is_in(MemoryRow.id, plan.retained_ids)).values(by_user=True))
    for table in map(get_table, {item.key.table for item in plan.list_selected()} - {"memory", SPEAKER}):
        if table.name in WHOLE_ROW_COLUMNS:
            tx.exec(table.delete().where(is_in(table.c.id, plan.get_deleted_ids(table.name))))
        for row_id, fragments in plan.get_cut_fragments(table.name).items():
            rewrite_row(tx, table, row_id, partial(_cut_listed_fragments, plan, table.name, row_id, fragments))
    tx.exec(delete(EvidenceRow).where(is_in(EvidenceRow.id, plan.evidence_ids)))
    delete_memories(tx, memory_ids)
    for names in plan.get_cut_fragments(SPEAKER).values():
        tx.exec(update(MessageRow).where(col(MessageRow.speaker).in_(names)).values(speaker=ERASED_NAME))
    message_ids = plan.get_deleted_ids("message")
    # A request that loses its message deletes the memory that it created, even if that is not selected.
    tx.exec(delete(RequestRow).where(is_in(RequestRow.message_id, message_ids)))
    delete_messages(tx, message_ids)
    # Prompts and model output contain truncated and paraphrased text that a phrase search cannot find.
    tx.exec(update(TraceRow).where(col(TraceRow.words).is_not(None)).values(words=null()))


def has_trace_match(db: Snapshot, phrase: PhraseMatcher) -> bool:
    """Return whether a stored prompt or model output contains `phrase`, as it can after a message is deleted."""
    query = "SELECT atom FROM trace, json_tree(words) WHERE type = 'text'"
    return any(phrase.has_exact_match(text) for (text,) in execute_sql(db, query))


def _cut_listed_fragments(plan: ErasurePlan, table: str, row_id: int, fragments: Collection[str], text: str) -> str:
    spans = plan.spans.get((table, row_id, text), {})
    return cut_fragments(text, [span for span, fragment in spans.items() if fragment in fragments])


def _cut_memory_text(plan: ErasurePlan, row: MemoryRow, fragments: Collection[str]) -> str:
    if row.kind not in PAGE_KINDS:
        return cut_clauses(row.text, fragments)
    old_lines = set(row.text.splitlines())
    lines = _cut_listed_fragments(plan, "memory", row.id, fragments, row.text).splitlines()
    return "\n".join(line for line in lines if line in old_lines or any(map(str.isalpha, line))).strip()


def _trim_memory(tx: Transaction, row: MemoryRow, text: str, fragments: Collection[str]) -> None:
    set_memory_text(row, text)
    if row.kind in PAGE_KINDS:
        return
    row.by_user, row.section, row.section_source = True, None, None
    tx.exec(delete(MemoryVersionRow).where(col(MemoryVersionRow.memory_id) == row.id))
    if _states_safety_fact(" ".join(fragments)) and not _states_safety_fact(text):
        row.safety, row.pin = False, None if row.pin is PinReason.SAFETY else row.pin


def _states_safety_fact(text: str) -> bool:
    return StatementLabel.SAFETY in label_lexically(text)


def _redact_predecessors(tx: Transaction, memory_ids: set[int]) -> None:
    """Redact the statements that `memory_ids` superseded, which would otherwise be recalled uncorrected."""
    outdated = select(MemoryRow).where(is_in(MemoryRow.superseded_by, memory_ids), ~is_in(MemoryRow.id, memory_ids))
    for row in tx.exec(outdated).all():
        for message_id, spans in find_occurrences(tx, row).message_spans.items():
            redact_message(tx.require_row(MessageRow, message_id), spans, MANUAL_REDACTION)


def _delete_orphaned_entities(tx: Transaction, deleted_ids: set[int], remaining_texts: Mapping[int, str]) -> None:
    """Delete the entities that only the memories `deleted_ids`, or the clauses cut from others, mentioned."""
    memory_ids = {*deleted_ids, *remaining_texts}
    for entity in find_dependent_entities(tx, memory_ids):
        clear_description(entity)
    mentioned_ids = select(MentionRow.entity_id).where(is_in(MentionRow.memory_id, memory_ids))
    retained_ids = select(MentionRow.entity_id).where(~is_in(MentionRow.memory_id, memory_ids))
    is_orphaned = col(EntityRow.id).in_(mentioned_ids), col(EntityRow.id).not_in(retained_ids)
    orphans = tx.exec(select(EntityRow.id, EntityRow.name).where(*is_orphaned, ~col(EntityRow.described_by_user))).all()
    text = "\n".join(remaining_texts.values())
    orphan_ids = [key for key, name in orphans if not (text and PhraseMatcher.from_phrases([name]).find_matches(text))]
    tx.exec(delete(EntityRow).where(is_in(EntityRow.id, orphan_ids)))

"""Stores verified findings as memories, reconciled with the current database state."""

from dataclasses import replace
from datetime import UTC

from sqlmodel import col, select

from companion.core.types.memories import STATEMENT_KINDS, CommitmentOutcome, MemoryKind, MemoryOrigin, NewMemory
from companion.memory.consolidate.verification import ExtractionFindings, VerifiedMemory
from companion.memory.dates import find_period
from companion.memory.entities.names import upsert_entity
from companion.memory.policy import MemoryPolicy
from companion.memory.reconcile.claim_index import ACTIVE_STATUSES
from companion.memory.reconcile.decision import ReconcileAction, verify_relation
from companion.memory.text.tokens import extract_content_words, has_negation
from companion.memory.writing.writer import add_evidence, store_memory
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.transaction import Snapshot, Transaction


def store_findings(
    tx: Transaction, persona_id: int | None, findings: ExtractionFindings, policy: MemoryPolicy
) -> list[int]:
    """Store `findings` and return the ids of the memories that were inserted or updated."""
    memory_ids = []
    for finding in sorted(findings.memories, key=lambda finding: finding.memory.said_at):
        if row := _store_finding(tx, finding, policy):
            memory_ids.append(row.id)
    for memory_id in findings.closed_ids:
        row = tx.get(MemoryRow, memory_id)
        if row and not row.by_user and row.persona_id == persona_id and row.outcome is CommitmentOutcome.OPEN:
            row.outcome = CommitmentOutcome.DONE
    if persona_id:
        for entity_name in findings.names:
            upsert_entity(tx, persona_id, entity_name)
    return list(dict.fromkeys(memory_ids))


def _store_finding(tx: Transaction, finding: VerifiedMemory, policy: MemoryPolicy) -> MemoryRow | None:
    new = finding.memory
    same_quote_row = _find_memory_from_same_quote(tx, new)
    if same_quote_row and (same_quote_row.by_user or same_quote_row.status not in ACTIVE_STATUSES):
        return None
    related_row = tx.get(MemoryRow, finding.related_id) if finding.related_id else None
    action = ReconcileAction.INSERT
    if related_row and related_row is not same_quote_row and _is_comparable_kind(related_row, new):
        # The extractor has already had the judge confirm a supersession.
        is_superseding = finding.relation == "supersedes"
        action = ReconcileAction.SUPERSEDE if is_superseding else verify_relation(tx, new, related_row)
    superseded_id = finding.related_id if action is ReconcileAction.SUPERSEDE else None

    if same_quote_row:
        new = _merge_with_existing(same_quote_row, new)
        row = store_memory(tx, new, policy, refines=same_quote_row.id)
        return store_memory(tx, new, policy, supersedes=superseded_id) if row and superseded_id else row
    if related_row and action is ReconcileAction.DUPLICATE:
        add_evidence(tx, related_row.id, new.evidence, new.said_at)
        return related_row
    if related_row and action is ReconcileAction.REFINE:
        return store_memory(tx, _merge_with_existing(related_row, new), policy, refines=related_row.id)
    return store_memory(tx, new, policy, supersedes=superseded_id)


def _is_comparable_kind(row: MemoryRow, new: NewMemory) -> bool:
    """Return whether `new` may replace `row`: a note or a promise only replaces its own kind."""
    if new.kind in (MemoryKind.PROMISE, MemoryKind.NOTE):
        return row.kind is new.kind
    return row.kind in STATEMENT_KINDS


def _find_memory_from_same_quote(db: Snapshot, new: NewMemory) -> MemoryRow | None:
    """Return the memory already created from the same part of the sentence that `new` quotes."""
    evidence = new.evidence[-1]
    query = (
        select(MemoryRow, EvidenceRow.quote)
        .join(EvidenceRow, col(EvidenceRow.memory_id) == MemoryRow.id)
        .where(EvidenceRow.message_id == evidence.message_id, EvidenceRow.source_id == evidence.source_id)
        .where(col(MemoryRow.kind).in_([MemoryKind.PROMISE] if new.kind is MemoryKind.PROMISE else STATEMENT_KINDS))
        .order_by(col(EvidenceRow.id))
    )
    new_terms = extract_content_words(new.text) & extract_content_words(evidence.quote)
    for row, quote in db.exec(query):
        if quote and (quote in evidence.quote or evidence.quote in quote):
            row_terms = extract_content_words(row.text) & extract_content_words(evidence.quote)
            if row_terms and (new_terms <= row_terms or row_terms <= new_terms):
                return row
    return None


def _merge_with_existing(row: MemoryRow, new: NewMemory) -> NewMemory:
    """Return `new`, adjusted so that replacing `row` loses none of its terms and keeps its lifetime."""
    period = find_period(row.text, row.said_at, UTC)
    date_terms = extract_content_words(row.text[slice(*period.span)]) if period and new.starts_at else frozenset()
    old_terms, new_terms = extract_content_words(row.text), extract_content_words(new.text)
    is_lossless = old_terms - date_terms <= new_terms and has_negation(row.text) == has_negation(new.text)
    is_improvement = row.origin is MemoryOrigin.DETECTED or old_terms < new_terms
    kind = MemoryKind.EVENT if row.kind is MemoryKind.FACT and new.starts_at and not row.safety else row.kind
    text = new.text if is_lossless and is_improvement else row.text
    return replace(new, text=text, kind=kind, transient=row.transient, lifetime=row.lifetime)

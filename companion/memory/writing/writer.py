"""The single write path for new memories. Automatic writes need valid evidence and never override the user's edits."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlmodel import insert, select

from companion.core.clock import FUTURE_TOLERANCE
from companion.core.types.memories import (
    Evidence,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    MemorySubject,
    NewMemory,
    Tier,
)
from companion.memory.policy import MemoryPolicy
from companion.memory.reconcile.decision import ReconcileAction, can_modify, find_exact_duplicates, reconcile_memory
from companion.memory.supersession import get_latest_successor, revise_memory_text, supersede_memory
from companion.memory.tiers.assignment import assign_tier, choose_initial_tier, pin_for_safety
from companion.memory.tiers.budget import enforce_hot_budget
from companion.memory.writing.admission import SAFETY_IMPORTANCE, AdmissionValidator, is_evidence_valid
from companion.store.engine import get_raw_connection
from companion.store.sql import IN_JSON, execute_sql, insert_rows, to_json_array
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Transaction

PAGE_IMPORTANCE = 4
_INSERT_MEMORIES = insert(MemoryRow)
_EVIDENCE_COLUMNS = "memory_id, message_id, source_id, basis_id, quote"
_EVIDENCE_FILTER = f"(+message_id {IN_JSON} OR message_id IS NULL) AND memory_id {IN_JSON}"
_SELECT_EVIDENCE = f"SELECT {_EVIDENCE_COLUMNS} FROM evidence WHERE {_EVIDENCE_FILTER}"
_SELECT_FINGERPRINTS = f"SELECT fingerprint FROM memory WHERE fingerprint {IN_JSON}"


def store_memory(
    tx: Transaction, new: NewMemory, policy: MemoryPolicy, *, supersedes: int | None = None, refines: int | None = None
) -> MemoryRow | None:
    """Store `new` and return its row: an inserted one, the one it duplicates or refines, or a pending proposal.

    Return None if `new` has no valid evidence, is an expired note, or matches content the user removed or corrected.
    """
    validator = AdmissionValidator(tx, [new])
    draft = validator.validate_memory(new)
    if draft is None:
        return None
    return _reconcile_and_write(tx, new, draft, policy, validator.is_imported(new), supersedes, refines)


def store_memories(tx: Transaction, memories: Sequence[NewMemory], policy: MemoryPolicy) -> list[int | None]:
    """Batch form of `store_memory`, returning ids. Plain inserts and exact duplicates are written in bulk."""
    validator = AdmissionValidator(tx, memories)
    drafts = {i: draft for i, new in enumerate(memories) if (draft := validator.validate_memory(new))}
    imported = {i: validator.is_imported(memories[i]) for i in drafts}
    fingerprints = to_json_array([draft["fingerprint"] for draft in drafts.values()])
    used_fingerprints = {value for (value,) in execute_sql(tx, _SELECT_FINGERPRINTS, fingerprints)}
    inserts: dict[int, dict[str, Any]] = {}
    for i, draft in drafts.items():
        if draft["fingerprint"] not in used_fingerprints:
            used_fingerprints.add(draft["fingerprint"])
            tier = choose_initial_tier(draft["kind"], draft["importance"], tx.now - draft["said_at"], imported[i])
            if tier is not Tier.HOT and not policy.ask_first and not draft["safety"]:
                inserts[i] = draft | {"tier": tier, "status": MemoryStatus.LIVE}
    ids = dict(zip(inserts, _insert_memories(tx, list(inserts.values())), strict=True))
    for i, row in find_exact_duplicates(tx, {i: drafts[i] for i in drafts if imported[i] and i not in ids}).items():
        ids[i] = row.id
        _update_said_at(tx, row, memories[i].said_at)
    _insert_evidence(tx, [(memory_id, evidence) for i, memory_id in ids.items() for evidence in memories[i].evidence])
    for i, draft in drafts.items():
        if i not in ids:
            ids[i] = _reconcile_and_write(tx, memories[i], draft, policy, imported[i], None, None).id
    return [ids.get(i) for i in range(len(memories))]


def create_page(tx: Transaction, persona_id: int | None, kind: MemoryKind, title: str) -> MemoryRow:
    """Insert an empty page. It bypasses admission, because its text and evidence are added line by line."""
    role_play = tx.exec(select(PersonaRow.role_play).where(PersonaRow.id == persona_id)).first()
    return tx.insert(
        MemoryRow(
            persona_id=persona_id,
            kind=kind,
            title=title,
            text="",
            subject=MemorySubject.STORY if role_play and kind is MemoryKind.TOPIC else MemorySubject.USER,
            origin=MemoryOrigin.EXTRACTED,
            importance=PAGE_IMPORTANCE,
            tokens=0,
            said_at=tx.now,
            changed_at=tx.now,
            moved_at=tx.now,
        )
    )


def _insert_memories(tx: Transaction, drafts: list[dict[str, Any]]) -> Sequence[int]:
    if not drafts:
        return ()
    tx.connection().execute(_INSERT_MEMORIES, drafts)
    rows = execute_sql(tx, "SELECT id FROM memory ORDER BY id DESC LIMIT ?", len(drafts))
    return sorted(memory_id for (memory_id,) in rows)


def _insert_evidence(tx: Transaction, entries: list[tuple[int, Evidence]]) -> None:
    if not entries:
        return
    rows = dict.fromkeys((owner, item.message_id, item.source_id, item.basis_id, item.quote) for owner, item in entries)
    memory_ids, message_ids = to_json_array({row[0] for row in rows}), to_json_array({row[1] for row in rows})
    tx.flush()
    existing_rows = set(execute_sql(tx, _SELECT_EVIDENCE, message_ids, memory_ids))
    new_rows = [row for row in rows if row not in existing_rows]
    insert_rows(get_raw_connection(tx.connection()), f"evidence ({_EVIDENCE_COLUMNS})", new_rows)


def _update_said_at(tx: Transaction, row: MemoryRow, said_at: datetime) -> None:
    if row.status is not MemoryStatus.SUPERSEDED and row.said_at < said_at <= tx.now + FUTURE_TOLERANCE:
        row.said_at, row.decayed_at = said_at, tx.now


def _reconcile_and_write(
    tx: Transaction,
    new: NewMemory,
    draft: dict[str, Any],
    policy: MemoryPolicy,
    imported: bool,
    supersedes: int | None,
    refines: int | None,
) -> MemoryRow:
    decision = reconcile_memory(tx, new, ask_first=policy.ask_first, supersedes=supersedes, refines=refines)
    target = decision.target
    if target and decision.action is ReconcileAction.DUPLICATE:
        _merge_duplicate(tx, target, new, policy)
        if decision.conflict:
            supersede_memory(decision.conflict, target)
        return target
    if target and decision.action is ReconcileAction.REFINE:
        _refine_memory(tx, target, MemoryRow(**draft), new, policy)
        return target
    row = tx.insert(MemoryRow(**draft, status=MemoryStatus.PENDING))
    _insert_evidence(tx, [(row.id, evidence) for evidence in new.evidence])
    if target and decision.action is ReconcileAction.INSERT_AS_HISTORY:
        supersede_memory(row, target)
        return row
    row.replaces = target.id if target else None
    if not decision.needs_approval:
        activate_memory(tx, row, policy, imported)
    return row


def activate_memory(tx: Transaction, row: MemoryRow, policy: MemoryPolicy, imported: bool) -> None:
    """Make the pending `row` live, superseding the memory in `row.replaces`."""
    old = get_latest_successor(tx, tx.require_row(MemoryRow, row.replaces)) if row.replaces else None
    if old and old.status is not MemoryStatus.RETRACTED:
        supersede_memory(old, row)
    row.status, row.replaces = MemoryStatus.LIVE, None
    assign_tier(tx, row, policy, imported)


def add_evidence(tx: Transaction, memory_id: int, evidence: Evidence | Iterable[Evidence], said_at: datetime) -> None:
    """Attach valid, new `evidence` to `memory_id`. Shared memories are skipped: no single persona may modify them."""
    row = tx.get(MemoryRow, memory_id)
    if row is None or row.persona_id is None or row.status is MemoryStatus.RETRACTED:
        return
    query = select(EvidenceRow).where(EvidenceRow.memory_id == row.id)
    existing_evidence = {item.to_value(Evidence) for item in tx.exec(query)}
    for item in dict.fromkeys([evidence] if isinstance(evidence, Evidence) else evidence):
        if item not in existing_evidence and is_evidence_valid(tx, item, row.persona_id):
            tx.add(EvidenceRow(memory_id=row.id, **vars(item)))
            _update_said_at(tx, row, said_at)


def _merge_duplicate(tx: Transaction, row: MemoryRow, new: NewMemory, policy: MemoryPolicy) -> None:
    add_evidence(tx, row.id, new.evidence, new.said_at)
    if new.origin is MemoryOrigin.USER:
        row.by_user = True
        if row.status is MemoryStatus.PENDING:
            activate_memory(tx, row, policy, imported=False)
    elif can_modify(new, row):
        _merge_safety_flag(tx, row, new, policy)


def _refine_memory(tx: Transaction, row: MemoryRow, draft: MemoryRow, new: NewMemory, policy: MemoryPolicy) -> None:
    cited_ids = set(tx.exec(select(EvidenceRow.message_id).where(EvidenceRow.memory_id == row.id)))
    added_ids = [item.message_id for item in new.evidence if item.message_id and item.message_id not in cited_ids]
    row.title = draft.title or row.title
    revise_memory_text(tx, row, draft.text, corrected=False, prompted_by=max(added_ids, default=None))
    add_evidence(tx, row.id, new.evidence, new.said_at)
    row.origin, row.impact = draft.origin, draft.impact or row.impact
    row.importance = max(row.importance, draft.importance)
    if not row.safety:
        row.kind, row.transient, row.lifetime = draft.kind, draft.transient, draft.lifetime
        row.outcome = draft.outcome and (row.outcome or draft.outcome)
    if draft.section_source:
        row.assign_section(draft.section, draft.section_source)
    if draft.starts_at:
        row.starts_at, row.ends_at = draft.starts_at, draft.ends_at
    _merge_safety_flag(tx, row, new, policy)
    enforce_hot_budget(tx, policy, row)


def _merge_safety_flag(tx: Transaction, row: MemoryRow, new: NewMemory, policy: MemoryPolicy) -> None:
    if new.safety and not row.safety and row.importance < SAFETY_IMPORTANCE:
        row.importance = SAFETY_IMPORTANCE
    row.safety = row.safety or new.safety
    if new.safety and row.status is MemoryStatus.LIVE:
        pin_for_safety(tx, row, policy)

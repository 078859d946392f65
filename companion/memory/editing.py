"""Manual memory operations: create, edit, reinstate, approve and reject."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlmodel import select

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import sanitize_text
from companion.core.types.browsing import MemoryEdit
from companion.core.types.memories import (
    COMMITMENT_KINDS,
    DIGEST_KINDS,
    MAX_MEMORY_CHARACTERS,
    PAGE_KINDS,
    CommitmentOutcome,
    Memory,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    MemorySubject,
    NewMemory,
    PinReason,
    SectionSource,
    Tier,
)
from companion.memory.deletion.occurrences import find_occurrences
from companion.memory.deletion.trash import retract_memory, trash_memories
from companion.memory.policy import MemoryPolicy
from companion.memory.supersession import (
    find_open_changes,
    get_latest_successor,
    revise_memory_text,
    set_memory_text,
    supersede_memory,
)
from companion.memory.text.similarity import get_term_set
from companion.memory.tiers.assignment import MIN_HOT_IMPORTANCE, assign_tier, move_manually, pin_memory, unpin_memory
from companion.memory.tiers.budget import enforce_hot_budget, fits_budget, list_pinned_entries
from companion.memory.writing.changes import apply_change
from companion.memory.writing.writer import activate_memory, store_memory
from companion.store.tables.changes import ChangeState
from companion.store.tables.memories import MemoryRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Transaction, is_in

MAX_LIFETIME = timedelta(days=36_500)


def create_memory(tx: Transaction, persona_id: int, text: str, change: MemoryEdit, policy: MemoryPolicy) -> Memory:
    _validate_edit(change | {"text": text})
    tx.require_row(PersonaRow, persona_id)
    new_memory = NewMemory(
        persona_id=change.get("scope", persona_id),
        kind=change.get("kind", MemoryKind.FACT),
        title=change.get("title", ""),
        text=text,
        origin=MemoryOrigin.USER,
        said_at=tx.now,
        importance=change.get("importance", MIN_HOT_IMPORTANCE),
        starts_at=change.get("starts_at"),
    )
    row = store_memory(tx, new_memory, policy)
    assert row, "admission must not reject a memory with Origin.USER"
    return edit_memories(tx, [row.id], change, policy)[0]


def edit_memories(tx: Transaction, memory_ids: Iterable[int], change: MemoryEdit, policy: MemoryPolicy) -> list[Memory]:
    _validate_edit(change)
    rows = [tx.require_row(MemoryRow, memory_id) for memory_id in memory_ids]
    for row in rows:
        if row.status is MemoryStatus.RETRACTED:
            raise InputError(tr("That memory is in the trash."), tr("Restore it first."))
        original = row.to_value(Memory)
        _apply_content_changes(tx, row, change)
        if row.to_value(Memory) != original:
            row.by_user, row.changed_at = True, tx.now
        if "section" in change:
            row.assign_section(change["section"], SectionSource.USER)
        if "outcome" in change and row.kind in COMMITMENT_KINDS and row.outcome is not change["outcome"]:
            row.outcome, row.by_user = change["outcome"], True
            if row.outcome is not CommitmentOutcome.OPEN and row.tier is Tier.HOT:
                move_manually(tx, row, Tier.WARM, policy)
        _apply_tier_changes(tx, row, change, policy)
    return [row.to_value(Memory) for row in rows]


def reinstate_memory(tx: Transaction, memory_id: int, policy: MemoryPolicy) -> None:
    """Make the superseded `memory_id` live again, and supersede its replacement with it."""
    row = tx.require_row(MemoryRow, memory_id)
    if row.status is not MemoryStatus.SUPERSEDED:
        raise InputError(tr("Only a memory that was replaced can be reinstated."))
    if (current := get_latest_successor(tx, row)).status is MemoryStatus.LIVE:
        supersede_memory(current, row)
    row.status, row.superseded_by, row.by_user, row.changed_at = MemoryStatus.LIVE, None, True, tx.now
    assign_tier(tx, row, policy, imported=False)


def approve_memories(tx: Transaction, memory_ids: Collection[int], policy: MemoryPolicy) -> None:
    """Make pending memories live, and apply the unsure changes that `memory_ids` make."""
    changes = find_open_changes(tx, memory_ids)
    for row in _get_pending_rows(tx, memory_ids):
        previous = get_latest_successor(tx, tx.require_row(MemoryRow, row.replaces)) if row.replaces else None
        if previous:
            changes.pop(row.id, None)
        with _inherit_user_choices(tx, row, previous, policy):
            activate_memory(tx, row, policy, imported=row.import_id is not None)
    for change in changes.values():
        earlier, later = tx.require_row(MemoryRow, change.earlier_id), tx.require_row(MemoryRow, change.later_id)
        if earlier.status is later.status is MemoryStatus.LIVE:
            with _inherit_user_choices(tx, later, earlier, policy):
                apply_change(tx, change, policy)


@contextmanager
def _inherit_user_choices(
    tx: Transaction, row: MemoryRow, previous: MemoryRow | None, policy: MemoryPolicy
) -> Iterator[None]:
    """Give `row` the scope, pin and `by_user` flag of `previous`, which it replaces inside the block."""
    was_pinned = previous is not None and previous.status is MemoryStatus.LIVE and previous.pin is PinReason.USER
    if previous and previous.by_user:
        row.by_user = True
    if previous and row.subject is not MemorySubject.STORY:
        row.persona_id = previous.persona_id
    yield
    if was_pinned and fits_budget(row, list_pinned_entries(tx, PinReason.USER), policy.hot_tokens):
        pin_memory(tx, row, policy)


def reject_memories(tx: Transaction, memory_ids: Collection[int]) -> None:
    """Decline unsure changes, keeping both memories. Trash pending memories, so that they aren't proposed again."""
    for change in find_open_changes(tx, memory_ids).values():
        change.state = ChangeState.DECLINED
    rows = _get_pending_rows(tx, memory_ids)
    trash_memories(tx, [row.id for row in rows if not row.replaces])
    for row in rows:
        if row.status is MemoryStatus.PENDING:
            retract_memory(tx, row)


def _get_pending_rows(tx: Transaction, memory_ids: Collection[int]) -> list[MemoryRow]:
    return [
        row
        for row in tx.exec(select(MemoryRow).where(is_in(MemoryRow.id, memory_ids)))
        if row.status is MemoryStatus.PENDING
    ]


def _validate_edit(change: MemoryEdit) -> None:
    if "text" in change and not change["text"].strip():
        raise InputError(tr("A memory needs some words."))
    if len(change.get("text", "")) + len(change.get("title", "")) > MAX_MEMORY_CHARACTERS:
        raise InputError(
            tr("A memory can hold {count:,} characters at most.").format(count=MAX_MEMORY_CHARACTERS),
            tr("Import a long text as a document."),
        )
    if not 1 <= change.get("importance", 1) <= 10:
        raise InputError(tr("Importance goes from 1 to 10."))
    if not timedelta(0) <= (change.get("lifetime") or timedelta(0)) <= MAX_LIFETIME:
        raise InputError(tr("A note can last for up to 100 years."))


def _apply_content_changes(tx: Transaction, row: MemoryRow, change: MemoryEdit) -> None:
    if "scope" in change and change["scope"] != row.persona_id:
        if row.subject is MemorySubject.STORY:
            raise InputError(tr("A memory from role-play belongs to its story, and can't be shared."))
        row.persona_id = change["scope"] and tx.require_row(PersonaRow, change["scope"]).id
    if "title" in change:
        row.title = sanitize_text(change["title"]).strip()
        set_memory_text(row, row.text)
    if "text" in change and change["text"].strip() != row.text:
        _retract_repeated_errors(tx, row, change["text"])
        revise_memory_text(tx, row, change["text"], corrected=True)
    previous_expiry = row.kind, row.transient, row.lifetime
    row.kind = change.get("kind", row.kind)
    row.outcome = (row.outcome or CommitmentOutcome.OPEN) if row.kind in COMMITMENT_KINDS else None
    row.transient = row.kind is MemoryKind.NOTE and change.get("transient", row.transient and "lifetime" not in change)
    row.lifetime = change.get("lifetime", row.lifetime) if row.kind is MemoryKind.NOTE else None
    if row.kind is MemoryKind.NOTE and (
        previous_expiry != (row.kind, row.transient, row.lifetime) or "lifetime" in change
    ):
        row.said_at = tx.now
    row.importance = change.get("importance", row.importance)
    row.starts_at, row.ends_at = change.get("starts_at", row.starts_at), change.get("ends_at", row.ends_at)
    if row.starts_at and row.ends_at and row.ends_at < row.starts_at:
        raise InputError(tr("It can't end before it starts."))


def _retract_repeated_errors(tx: Transaction, row: MemoryRow, corrected_text: str) -> None:
    removed_terms = get_term_set(row.text) - get_term_set(corrected_text)
    if removed_terms and row.kind not in (*DIGEST_KINDS, *PAGE_KINDS):
        for other in tx.exec(select(MemoryRow).where(is_in(MemoryRow.id, find_occurrences(tx, row).memory_ids))).all():
            if other.status is MemoryStatus.LIVE and get_term_set(other.text) & removed_terms:
                retract_memory(tx, other, parent=row)


def _apply_tier_changes(tx: Transaction, row: MemoryRow, change: MemoryEdit, policy: MemoryPolicy) -> None:
    if change.get("pinned") is False:
        unpin_memory(tx, row)
    if "tier" in change and not change.get("pinned"):
        move_manually(tx, row, change["tier"], policy)
    if change.get("pinned") or row.pin is PinReason.USER:
        pin_memory(tx, row, policy)
    elif row.tier is Tier.HOT:
        enforce_hot_budget(tx, policy, row)

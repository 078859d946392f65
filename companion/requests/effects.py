"""Applies and reverts the effect of a stored request, and keeps it consistent with its message."""

from collections.abc import Collection
from dataclasses import replace
from datetime import tzinfo

from sqlmodel import col, delete, select

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.memories import (
    Evidence,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    NewMemory,
    PinReason,
    ProfileSection,
)
from companion.core.types.requests import CREATING_KINDS, RequestKind, RequestStatus
from companion.memory.deletion.evidence_cascade import delete_memories
from companion.memory.deletion.trash import restore_memories, trash_memories
from companion.memory.detection.attributes import infer_attributes
from companion.memory.nlp.claims import parse_claim
from companion.memory.nlp.classifier import StatementLabel
from companion.memory.nlp.labelling import label_lexically
from companion.memory.policy import MemoryPolicy
from companion.memory.reconcile.claim_index import compute_topic_key, find_memories_by_key
from companion.memory.reconcile.contradiction import find_conflicts
from companion.memory.supersession import supersede_memory
from companion.memory.suppression.redaction import redact_message
from companion.memory.tiers.assignment import MIN_HOT_IMPORTANCE, assign_tier
from companion.memory.writing.writer import store_memory
from companion.proactive.core.schedule_parser import Schedule
from companion.proactive.engines import reminders
from companion.requests.corrections import build_corrected_text
from companion.requests.request import list_request_rows
from companion.requests.targets import is_full_statement
from companion.store.sql import IN_JSON, query_ids
from companion.store.tables.memories import MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.proactive import ReminderRow
from companion.store.tables.requests import RequestRow
from companion.store.transaction import Transaction

# Raw SQL for speed: this query runs for every stored message.
_AFFECTED_REQUESTS = f"SELECT id FROM request WHERE message_id {IN_JSON} OR message_id IS NULL"


class RequestEffects:
    def __init__(self, tx: Transaction, policy: MemoryPolicy, zone: tzinfo) -> None:
        self._tx = tx
        self._policy = replace(policy, ask_first=False)
        self._zone = zone

    def apply_request(self, row: RequestRow, subject: str, labels: frozenset[StatementLabel] = frozenset()) -> None:
        """Carry out `row` for the first time. A creating request stores `subject`, which has `labels`."""
        row.status = RequestStatus.DONE
        if row.kind in CREATING_KINDS:
            self._create_memory(row, subject, labels)
        else:
            self._reapply_request(row)

    def accept_result(self, request_id: int) -> None:
        """Carry out an offered or undone request. Accepting an offer discards the other candidates."""
        row = self._tx.require_row(RequestRow, request_id)
        if row.status is RequestStatus.OFFERED:
            if self._get_memory(row).status is not MemoryStatus.LIVE:
                raise InputError(tr("That is no longer there."))
            message = self._tx.require_row(MessageRow, row.message_id or 0)
            self.apply_request(row, message.text[row.subject_start : row.subject_end])
            for other in list_request_rows(self._tx, message.id):
                if other.status is RequestStatus.OFFERED and other.kind is row.kind:
                    self._tx.delete(other)
        elif row.status in (RequestStatus.UNDONE, RequestStatus.DONE):
            self._reapply_request(row)

    def undo_result(self, request_id: int) -> None:
        row = self._tx.require_row(RequestRow, request_id)
        if row.status is RequestStatus.DONE:
            self._revert_request(row)

    def undo_message(self, message_id: int) -> None:
        """Revert what message `message_id` forgot, cancelled or moved. `sync_messages` reverts what it created."""
        for row in reversed(list_request_rows(self._tx, message_id)):
            if row.kind not in CREATING_KINDS:
                self.undo_result(row.id)

    def sync_messages(self, message_ids: Collection[int]) -> None:
        """Make created memories follow `message_ids` out of and into the active branch, and out of existence.

        Forgetting, cancelling and moving outlive their message: deleting it must not bring a memory back.
        """
        for request_id in sorted(query_ids(self._tx, _AFFECTED_REQUESTS, message_ids)):
            if (row := self._tx.get(RequestRow, request_id)) is None:
                continue
            message = self._tx.get(MessageRow, row.message_id) if row.message_id else None
            is_active, is_creating = message is not None and message.active, row.kind in CREATING_KINDS
            if is_creating and not is_active and row.status is RequestStatus.DONE:
                self._revert_request(row)
                row.status = RequestStatus.SUSPENDED
            elif is_active and row.status is RequestStatus.SUSPENDED:
                self._reapply_request(row)
            if message is None:
                owns_memory = is_creating and row.status in (RequestStatus.SUSPENDED, RequestStatus.UNDONE)
                self._tx.flush()
                self._tx.exec(delete(RequestRow).where(col(RequestRow.id) == row.id))
                delete_memories(self._tx, [row.memory_id] if owns_memory and row.memory_id else [])

    def _create_memory(self, row: RequestRow, subject: str, labels: frozenset[StatementLabel]) -> None:
        tx = self._tx
        message = tx.require_row(MessageRow, row.message_id or 0)
        old = self._get_memory(row) if row.kind is RequestKind.CORRECT else None
        new = NewMemory(
            persona_id=message.persona_id,
            kind=MemoryKind.FACT,
            text=build_corrected_text(old.text, subject) if old else subject,
            origin=MemoryOrigin.USER,
            said_at=message.time,
            evidence=(Evidence(quote=_find_quote(message, subject), message_id=message.id),),
            importance=MIN_HOT_IMPORTANCE,
        )
        if row.due_at:
            end = row.due_at + reminders.REMINDER_DURATION
            new = replace(new, kind=MemoryKind.PROMISE, starts_at=row.due_at, ends_at=end)
        else:
            labels = labels if new.text == subject else frozenset()
            inferred = infer_attributes(new, labels | label_lexically(new.text), self._zone)
            if inferred.kind is not MemoryKind.NOTE:  # A note would expire.
                new = replace(inferred, importance=max(inferred.importance, MIN_HOT_IMPORTANCE))
            if StatementLabel.INSTRUCTION in labels and not new.safety:
                new = replace(new, section=ProfileSection.INSTRUCTIONS)
        if old:
            is_safety = new.safety or (old.safety and not is_full_statement(subject))
            new = replace(new, persona_id=old.persona_id, subject=old.subject, section=old.section, safety=is_safety)
        elif not row.due_at:
            old = self._find_contradicted(message.persona_id, new)
        last_id = tx.exec(select(MemoryRow.id).order_by(col(MemoryRow.id).desc()).limit(1)).first() or 0
        memory = store_memory(tx, new, self._policy)
        assert memory, "admission must not reject a memory with MemoryOrigin.USER"
        row.memory_id = memory.id
        reminder = reminders.get_reminder_row(tx, memory.id)
        if row.due_at and reminder is None:
            tx.add(ReminderRow(memory_id=memory.id, message_id=message.id, recurrence=row.recurrence))
        elif reminder and row.due_at and row.recurrence and reminder.recurrence != row.recurrence:
            row.kind = RequestKind.MOVE
            self._reapply_request(row)
        elif memory.id <= last_id:
            row.status = RequestStatus.REDUNDANT
        if old and old is not memory:
            row.replaced_id = old.id
            _replace_memory(old, memory)

    def _find_contradicted(self, persona_id: int, new: NewMemory) -> MemoryRow | None:
        """Return the one memory that `new` plainly replaces. The model judges other changes later."""
        if (claim := parse_claim(new.text)) is None:
            return None
        key = compute_topic_key(claim)
        conflicts = find_conflicts(new, claim, find_memories_by_key(self._tx, persona_id, [key])[key])
        return self._tx.get(MemoryRow, conflicts[0].id) if len(conflicts) == 1 else None

    def _reapply_request(self, row: RequestRow) -> None:
        tx, memory = self._tx, self._get_memory(row)
        row.status = RequestStatus.DONE
        if row.kind is RequestKind.FORGET:
            trash_memories(tx, [memory.id])
            # The request usually repeats what is to be forgotten.
            message = tx.require_row(MessageRow, row.message_id or 0)
            redact_message(message, [(start, end) for start, end in message.request_spans or ()], memory.id)
        elif row.kind is RequestKind.CANCEL:
            reminders.cancel_reminder(tx, memory.id)
        elif row.kind is RequestKind.MOVE and row.due_at and (previous := reminders.get_schedule(tx, memory)):
            row.previous_due_at, row.previous_recurrence = previous.due_at, previous.recurrence
            reminders.set_schedule(tx, memory, Schedule(row.due_at, row.recurrence), self._zone)
        elif row.kind in CREATING_KINDS:
            if memory.withdrawn:
                memory.status, memory.resumes, memory.withdrawn = memory.resumes or MemoryStatus.LIVE, None, False
            restore_memories(tx, [memory.id], self._policy)
            if (old := self._get_replaced(row)) and old.status is MemoryStatus.LIVE:
                _replace_memory(old, memory)

    def _revert_request(self, row: RequestRow) -> None:
        tx, memory = self._tx, self._get_memory(row)
        row.status = RequestStatus.UNDONE
        if row.kind in (RequestKind.FORGET, RequestKind.CANCEL):
            restore_memories(tx, [memory.id], self._policy)
        elif row.previous_due_at:
            reminders.set_schedule(tx, memory, Schedule(row.previous_due_at, row.previous_recurrence), self._zone)
        elif memory.status is not MemoryStatus.RETRACTED:
            was_live = memory.status is MemoryStatus.LIVE
            memory.resumes, memory.status, memory.withdrawn = memory.status, MemoryStatus.RETRACTED, True
            predecessors = select(MemoryRow).filter_by(superseded_by=memory.id, status=MemoryStatus.SUPERSEDED)
            for old in tx.exec(predecessors).all() if was_live else ():
                old.status, old.superseded_by = MemoryStatus.LIVE, None
                assign_tier(tx, old, self._policy, imported=False)
                _inherit_pin(memory, old)

    def _get_memory(self, row: RequestRow) -> MemoryRow:
        return self._tx.require_row(MemoryRow, row.memory_id or 0)

    def _get_replaced(self, row: RequestRow) -> MemoryRow | None:
        return self._tx.get(MemoryRow, row.replaced_id) if row.replaced_id else None


def _replace_memory(old: MemoryRow, new: MemoryRow) -> None:
    _inherit_pin(old, new)
    supersede_memory(old, new)


def _inherit_pin(source: MemoryRow, target: MemoryRow) -> None:
    if source.pin is PinReason.USER:
        target.pin, target.tier = source.pin, source.tier


def _find_quote(message: MessageRow, subject: str) -> str:
    """Return the request in `message` that contains `subject`, or else its first request."""
    quotes = [message.text[start:end] for start, end in message.request_spans or ()]
    return max(quotes, key=lambda quote: subject in quote, default=message.text)

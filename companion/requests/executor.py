"""Resolves the targets of the requests in one message, carries them out, and stores their results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlmodel import col, select

from companion.core.patterns import lazy_compile
from companion.core.sentences import split_sentences
from companion.core.types.memories import Evidence, MemoryKind, MemoryOrigin, MemoryStatus, NewMemory
from companion.core.types.messages import Role
from companion.core.types.requests import REMINDER_KINDS, RequestKind, RequestStatus
from companion.memory.deletion.evidence_cascade import apply_evidence_cascade
from companion.memory.policy import MemoryPolicy
from companion.memory.writing.writer import store_memory
from companion.proactive.core.schedule_parser import Schedule, move_schedule
from companion.proactive.engines.reminders import get_schedule
from companion.requests import targets
from companion.requests.effects import RequestEffects
from companion.requests.request import Request, RequestContext
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.personas import PersonaRow
from companion.store.tables.requests import RequestRow
from companion.store.transaction import Transaction

_DELAY_PREFIX = lazy_compile(r"^(?:by|for) (?:another )?(?=\d+ ?[mh]|.* (?:min|hour|hr|day|week|month))", re.IGNORECASE)


@dataclass(frozen=True)
class SearchHits:
    """What a search found for a request's subject, best first."""

    memory_ids: Sequence[int] = ()
    message_ids: Sequence[int] = ()


class RequestExecutor:
    def __init__(self, tx: Transaction, context: RequestContext, policy: MemoryPolicy) -> None:
        self._tx = tx
        self._context = context
        self._policy = policy
        self._message = tx.require_row(MessageRow, context.message.id)
        self._effects = RequestEffects(tx, policy, context.zone)
        self._is_role_play = tx.require_row(PersonaRow, self._message.persona_id).role_play

    def execute_request(self, request: Request, hits: SearchHits) -> None:
        """In role-play any words may be a character's, so only a reminder with a time is set without asking."""
        if self._is_role_play and request.kind not in REMINDER_KINDS and not request.target_ids:
            request = replace(request, is_tentative=True)
        if request.kind is RequestKind.REMIND:
            self._set_reminders(request)
        elif request.kind is RequestKind.REMEMBER:
            self._remember_subject(request)
        else:
            self._change_targets(request, hits)

    def record_result(
        self, request: Request, status: RequestStatus, memory_id: int | None = None, schedule: Schedule | None = None
    ) -> RequestRow:
        self.mark_as_request(request.span)
        offset = self._message.text.find(request.subject, request.span[0]) if request.subject else -1
        start, end = (offset, offset + len(request.subject)) if offset >= 0 else request.span
        row = RequestRow(
            message_id=self._message.id,
            kind=request.kind,
            status=status,
            memory_id=memory_id,
            subject_start=start,
            subject_end=end,
            due_at=schedule.due_at if schedule else None,
            recurrence=schedule.recurrence if schedule else None,
        )
        return self._tx.insert(row)

    def mark_as_request(self, span: tuple[int, int]) -> None:
        """Exclude `span` from evidence, and remove the automatic memories that were already made from it."""
        message, tx = self._message, self._tx
        if list(span) in (message.request_spans or ()):
            return
        message.request_spans = [*(message.request_spans or ()), list(span)]
        query = select(EvidenceRow).join(MemoryRow, col(MemoryRow.id) == EvidenceRow.memory_id)
        evidence = tx.exec(query.where(EvidenceRow.message_id == message.id, ~col(MemoryRow.by_user))).all()
        invalid_evidence = [item for item in evidence if item.quote not in message.statement_text]
        for item in invalid_evidence:
            tx.delete(item)
        tx.flush()
        apply_evidence_cascade(tx, [item.memory_id for item in invalid_evidence])

    def _set_reminders(self, request: Request) -> None:
        if not request.schedules and not self._is_role_play:
            self.record_result(request, RequestStatus.NEEDS_TIME)
        subject = request.subject or self._message.text[slice(*request.span)]
        for schedule in request.schedules:
            self._effects.apply_request(self.record_result(request, RequestStatus.DONE, None, schedule), subject)

    def _remember_subject(self, request: Request) -> None:
        subject = self._context.get_text_to_store(request)
        if subject and not request.is_tentative:
            self._effects.apply_request(self.record_result(request, RequestStatus.DONE), subject, request.labels)

    def _change_targets(self, request: Request, hits: SearchHits) -> None:
        found = self._find_targets(request, hits)
        is_disclosure = request.kind is RequestKind.CORRECT and targets.is_full_statement(request.subject)
        if not found.rows and not request.is_tentative and not is_disclosure:
            self.record_result(request, RequestStatus.NOT_FOUND)
        if request.kind is RequestKind.CORRECT and not request.subject:
            request, found = replace(request, kind=RequestKind.FORGET), replace(found, is_certain=False)
        is_certain = found.is_certain and (request.kind in REMINDER_KINDS or not request.is_tentative)
        for memory in found.rows:
            schedule = get_schedule(self._tx, memory)
            if request.kind is RequestKind.MOVE and schedule:
                schedule = request.schedules[0] if request.target_ids and not request.new_time else None
                if not (schedule := schedule or self._compute_move(request, memory)):
                    if not request.is_tentative:
                        self.record_result(request, RequestStatus.NEEDS_TIME, memory.id if is_certain else None)
                    return
            row = self.record_result(request, RequestStatus.OFFERED, memory.id, schedule)
            if is_certain:
                self._effects.apply_request(row, request.subject, request.labels)

    def _find_targets(self, request: Request, hits: SearchHits) -> targets.Targets:
        tx, context = self._tx, self._context
        if request.target_ids:
            rows = [tx.get(MemoryRow, memory_id) for memory_id in request.target_ids]
            return targets.Targets([row for row in rows if row and row.status is MemoryStatus.LIVE], True)
        if request.kind in REMINDER_KINDS:
            return targets.find_reminder_targets(tx, request, context)
        # Detection may have stored the request itself, which must not be its own target.
        own_ids = set(tx.exec(select(EvidenceRow.memory_id).where(EvidenceRow.message_id == self._message.id)))
        memory_ids = [memory_id for memory_id in hits.memory_ids if memory_id not in own_ids]
        if request.kind is RequestKind.CORRECT:
            return targets.find_correction_targets(tx, request, context, memory_ids)
        found = targets.find_forget_targets(tx, request, context, memory_ids)
        has_match = any(targets.compute_coverage(request.subject, row.text) == 1 for row in found.rows)
        if request.is_tentative or has_match or (found.rows and not request.subject):
            return found
        statement = self._store_statement(request, hits.message_ids)
        return targets.Targets([statement], True) if statement else found

    def _store_statement(self, request: Request, message_ids: Sequence[int]) -> MemoryRow | None:
        """Store the one earlier sentence that `request` refers to, so that trashing it also hides it from recall."""
        previous = self._context.previous_message
        if not request.subject:
            message_ids = [previous.id] if previous and not request.includes_all else []
        messages = (self._tx.get(MessageRow, key) for key in message_ids if key != self._message.id)
        matches = [
            (message, sentence)
            for message in messages
            if message and message.role is Role.USER
            for sentence in (split_sentences(message.statement_text) if request.subject else [message.statement_text])
            if not request.subject or targets.is_same_statement(request.subject, sentence)
        ]
        if len(matches) != 1:
            return None
        ((message, sentence),) = matches
        new = NewMemory(
            persona_id=message.persona_id,
            kind=MemoryKind.FACT,
            text=sentence,
            origin=MemoryOrigin.DETECTED,
            said_at=message.time,
            evidence=(Evidence(quote=sentence, message_id=message.id),),
        )
        return store_memory(self._tx, new, replace(self._policy, ask_first=False))

    def _compute_move(self, request: Request, memory: MemoryRow) -> Schedule | None:
        context, current = self._context, get_schedule(self._tx, memory)
        if current is None:
            return None
        delay = _DELAY_PREFIX.sub("in ", request.new_time)
        if delay == request.new_time:
            return move_schedule(current, re.sub(r"^(?:until|till|for) ", "", delay), context.now, context.zone)
        is_snooze = context.was_just_reminded and memory.id in context.recent_reminder_ids
        start = context.now if is_snooze else max(current.due_at, context.now)
        return move_schedule(replace(current, due_at=start), delay, start, context.zone)

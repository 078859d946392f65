"""Loads request results for the chat, and states them for the prompt."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import tzinfo
from itertools import takewhile

from sqlmodel import col, select

from companion.core.request_wording import describe_schedule
from companion.core.text import escape_for_prompt, truncate_text
from companion.core.types.memories import MemoryStatus
from companion.core.types.messages import Role
from companion.core.types.proactive import Reminder
from companion.core.types.requests import CREATING_KINDS, REMINDER_KINDS, RequestKind, RequestResult, RequestStatus
from companion.store import message_tree
from companion.store.tables.memories import MemoryRow
from companion.store.tables.requests import RequestRow
from companion.store.transaction import Snapshot, is_in

MAX_PROMPT_REMINDERS = 8
MAX_UNANSWERED_MESSAGES = 8
_DONE_NOTES = {
    RequestKind.REMEMBER: 'Done: you will remember "{text}".',
    RequestKind.FORGET: "Done: the memory was deleted as asked. Confirm it without repeating it.",
    RequestKind.CORRECT: 'Done: your memory was corrected to "{text}".',
    RequestKind.REMIND: 'Done: the reminder "{text}" is set for {schedule}.',
    RequestKind.MOVE: 'Done: the reminder "{text}" was moved to {schedule}.',
    RequestKind.CANCEL: 'Done: the reminder "{text}" was cancelled.',
}
_OTHER_NOTES = {
    RequestStatus.UNDONE: "The request to {action} was undone.",
    RequestStatus.NEEDS_TIME: "NOT done: no reminder is set or moved, because the time is unclear. Ask when.",
    RequestStatus.OFFERED: 'NOT done: the request to {action} is unclear. Ask whether they mean "{text}".',
    RequestStatus.NOT_FOUND: "NOT done: nothing matches the request to {action}. Say so, and ask which they mean.",
    RequestStatus.UNREAD: "NOT done: if they asked you to {action}, say that you could not.",
    RequestStatus.OFF_RECORD: "NOT done: you cannot {action} in this chat, which is off the record. Say so.",
}


def load_results(db: Snapshot, message_ids: Collection[int]) -> dict[int | None, list[RequestResult]]:
    """Return the results by message id, reflecting what has since happened to their memories."""
    results = defaultdict(list)
    for row in db.exec(
        select(RequestRow).where(is_in(RequestRow.message_id, message_ids)).order_by(col(RequestRow.id))
    ):
        memory, replaced = (db.get(MemoryRow, key) if key else None for key in (row.memory_id, row.replaced_id))
        status, is_gone = row.status, memory is not None and memory.status is MemoryStatus.RETRACTED
        if status in (RequestStatus.OFFERED, RequestStatus.REDUNDANT) and is_gone:
            continue
        if (
            status is RequestStatus.DONE
            and row.kind is not RequestKind.MOVE
            and is_gone == (row.kind in CREATING_KINDS)
        ):
            status = RequestStatus.UNDONE
        text, replaced_text = (item.text if item else "" for item in (memory, replaced))
        results[row.message_id].append(
            row.to_value(RequestResult, status=status, text=text, replaced_text=replaced_text)
        )
    return results


def list_unanswered_ids(db: Snapshot, persona_id: int) -> list[int]:
    latest = reversed(message_tree.list_latest_messages(db, persona_id, MAX_UNANSWERED_MESSAGES))
    return sorted(row.id for row in takewhile(lambda row: row.role is Role.USER, latest))


def list_forgotten_ids(db: Snapshot, message_ids: Collection[int]) -> dict[int | None, set[int | None]]:
    """Map each of `message_ids` to the memories that it asked to forget, whose redactions may cover the request."""
    query = select(RequestRow).where(is_in(RequestRow.message_id, message_ids), RequestRow.kind == RequestKind.FORGET)
    memory_ids = defaultdict(set)
    for row in db.exec(query):
        memory_ids[row.message_id].add(row.memory_id)
    return memory_ids


def format_result_note(result: RequestResult, zone: tzinfo) -> str:
    action = {RequestKind.REMIND: "set"}.get(result.kind, result.kind.value)
    is_done = result.status in (RequestStatus.DONE, RequestStatus.REDUNDANT)
    template = _DONE_NOTES[result.kind] if is_done else _OTHER_NOTES[result.status]
    return "- " + template.format(
        action=f"{action} a reminder" if result.kind in REMINDER_KINDS else f"{action} something",
        text=escape_for_prompt(truncate_text(result.text, 200)),
        schedule=describe_schedule(result.due_at, result.recurrence, zone) if result.due_at else "",
    )


def format_reminder_notes(reminders: Sequence[Reminder], zone: tzinfo) -> list[str]:
    lines = [
        f'- Waiting reminder: "{escape_for_prompt(truncate_text(reminder.text, 80))}", '
        f"{describe_schedule(reminder.due, reminder.recurrence, zone)}."
        for reminder in reminders[:MAX_PROMPT_REMINDERS]
    ]
    return ["- No reminder was set or changed just now.", *lines]

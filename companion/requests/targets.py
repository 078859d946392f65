"""Finds the memories and reminders that a request refers to."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlmodel import col, select

from companion.core.types.memories import STATEMENT_KINDS, MemoryStatus
from companion.memory.policy import build_scope_filter
from companion.memory.text.similarity import get_term_set
from companion.memory.text.tokens import has_negation, tokenize_text
from companion.proactive.core.schedule_parser import parse_schedules
from companion.proactive.engines.reminders import list_pending_reminders
from companion.requests.request import Request, RequestContext
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.transaction import Snapshot, is_in

MAX_OFFERS = 4
TERM_PREFIX_LENGTH = 6
"""Lets "allergy" match "allergic", which have different stems."""


@dataclass(frozen=True)
class Targets:
    rows: Sequence[MemoryRow]
    is_certain: bool
    """If False, `rows` are candidates for the user to choose from."""


def compute_coverage(text: str, other_text: str) -> float:
    """Return the fraction of the content terms of `text` that occur in `other_text`."""
    terms, other_prefixes = get_term_set(text), {term[:TERM_PREFIX_LENGTH] for term in get_term_set(other_text)}
    shared_count = sum(term[:TERM_PREFIX_LENGTH] in other_prefixes for term in terms)
    return shared_count / len(terms) if terms else 0.0


def load_statements(db: Snapshot, persona_id: int, memory_ids: Sequence[int]) -> list[MemoryRow]:
    """Return the live facts, events and notes among `memory_ids`, in that order."""
    query = select(MemoryRow).where(is_in(MemoryRow.id, memory_ids), build_scope_filter(persona_id))
    rows = [row for row in db.exec(query) if row.status is MemoryStatus.LIVE and row.kind in STATEMENT_KINDS]
    return sorted(rows, key=lambda row: memory_ids.index(row.id))


def find_forget_targets(db: Snapshot, request: Request, context: RequestContext, hit_ids: Sequence[int]) -> Targets:
    persona_id = context.message.persona_id
    if not request.subject:
        previous_id = context.previous_message.id if context.previous_message and not request.includes_all else 0
        cited = select(EvidenceRow.memory_id).where(col(EvidenceRow.message_id) == previous_id)
        return Targets(load_statements(db, persona_id, db.exec(cited).all()), not request.is_tentative)
    rows = load_statements(db, persona_id, hit_ids)
    matches = [row for row in rows if compute_coverage(request.subject, row.text) == 1]
    if request.is_tentative:
        return Targets(matches[:MAX_OFFERS], False)
    if request.includes_all and matches:
        return Targets(matches, True)
    exact_matches = [row for row in matches if compute_coverage(row.text, request.subject) == 1] or matches
    if len(exact_matches) == 1 and _can_forget_unasked(request.subject, exact_matches[0]):
        return Targets(exact_matches, True)
    return Targets((matches or rows)[:MAX_OFFERS], False)


def find_correction_targets(db: Snapshot, request: Request, context: RequestContext, hit_ids: Sequence[int]) -> Targets:
    """Find the memories that the persona's previous reply repeated."""
    rows = load_statements(db, context.message.persona_id, hit_ids)
    repeated = [row for row in rows if compute_coverage(row.text, context.previous_reply) > 0.5]
    related = [row for row in repeated if compute_coverage(row.text, request.subject) > 0]
    if len(related) == 1:
        return Targets(related, True)
    candidates = related or repeated or [row for row in rows if compute_coverage(row.text, request.subject) >= 0.5]
    return Targets(candidates[:MAX_OFFERS], len(repeated) == 1 and not is_full_statement(request.subject))


def find_reminder_targets(db: Snapshot, request: Request, context: RequestContext) -> Targets:
    pending_ids = [reminder.memory_id for reminder in list_pending_reminders(db, context.message.persona_id)]
    rows = [db.get(MemoryRow, key) for key in dict.fromkeys([*context.recent_reminder_ids, *pending_ids])]
    live_rows = [row for row in rows if row and row.status is MemoryStatus.LIVE]
    if not get_term_set(request.subject):
        recent_rows = [row for row in live_rows if row.id in context.recent_reminder_ids]
        if recent_rows or request.includes_all:
            return Targets(live_rows if request.includes_all else recent_rows, True)
        return Targets(live_rows[:MAX_OFFERS], len(live_rows) == 1 and not request.is_tentative)
    coverage = {row.id: compute_coverage(request.subject, row.text) for row in live_rows}
    matches = [row for row in live_rows if coverage[row.id] > 0.5]
    matches = [row for row in matches if coverage[row.id] == max(coverage.values())]
    due_times = {schedule.due_at for schedule in parse_schedules(request.subject, context.now, context.zone)}
    if matches := matches or [row for row in live_rows if row.starts_at in due_times]:
        is_certain = len(matches) == 1 or request.includes_all
        return Targets(matches if is_certain else matches[:MAX_OFFERS], is_certain)
    candidates = [] if request.is_tentative else sorted(live_rows, key=lambda row: -coverage[row.id])
    return Targets(candidates[:MAX_OFFERS], False)


def is_full_statement(text: str) -> bool:
    """Return False for a fragment that needs the statement it corrects, such as "it's Porto"."""
    tokens = tokenize_text(text)
    return len(tokens) > 2 and tokens[0] not in ("it", "its", "that", "he", "she", "they") and tokens[1] != ","


def is_same_statement(subject: str, text: str) -> bool:
    """Return whether `text` has all terms of `subject`, and is neither its negation nor about someone else."""
    is_clause = tokenize_text(subject)[:1] == ["i"]
    if is_clause and (tokenize_text(text)[:1] == ["my"] or has_negation(subject) != has_negation(text)):
        return False
    return compute_coverage(subject, text) == 1


def _can_forget_unasked(subject: str, row: MemoryRow) -> bool:
    """A pinned memory that says much more than `subject` may hold something that must be kept."""
    says_more = bool(row.safety or row.pin) and compute_coverage(row.text, subject) < 0.5
    return is_same_statement(subject, row.text) and not says_more

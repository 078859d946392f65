"""Asks a model for the profile section of each memory that only the embedder has classified."""

from dataclasses import dataclass

from sqlalchemy import text as sql_text
from sqlmodel import col, select

from companion.core.ports import ChoiceQuestion, StructuredClient
from companion.core.text import truncate_text
from companion.core.types.memories import MemoryOrigin, MemoryStatus, MemorySubject, ProfileSection, SectionSource
from companion.core.types.requests import RequestKind
from companion.memory.consolidate.changes.message_queue import BATCH_SIZE, MAX_SENTENCE_LENGTH, RECENT_PERIOD
from companion.memory.consolidate.review import MIN_SAFETY_PROBABILITY, SAFETY_QUESTION
from companion.memory.consolidate.session_queue import list_persona_ids
from companion.memory.detection.revision import apply_labels
from companion.memory.grounding.consent import build_consent_filter
from companion.memory.nlp.classifier import StatementLabel
from companion.memory.policy import MemoryPolicy
from companion.memory.profile.assignment import IMPLIED_SECTION
from companion.store.database import Database
from companion.store.tables.memories import MemoryRow
from companion.store.tables.requests import RequestRow
from companion.store.transaction import Snapshot, Transaction, is_in

MIN_SECTION_PROBABILITY = 0.7
MIN_INSTRUCTION_PROBABILITY = 0.9
"""The persona obeys instructions, so a false positive costs more than in the other sections."""
MIN_HEALTH_PROBABILITY = 0.1
"""From this probability, a fact that the user asked to have remembered gets `SAFETY_QUESTION`."""

_SECTIONS_BY_ANSWER = {
    "Self": ProfileSection.IDENTITY,
    "Home": ProfileSection.HOME,
    "Work": ProfileSection.WORK,
    "People": ProfileSection.PEOPLE,
    "Health": ProfileSection.HEALTH,
    "Like": ProfileSection.LIKES,
    "Goal": ProfileSection.GOALS,
    "Now": ProfileSection.CURRENT,
    "Rule": ProfileSection.INSTRUCTIONS,
}
SECTION_QUESTION = ChoiceQuestion(
    purpose="sections",
    instructions=(
        "Sort a statement by or about a person into their profile. Answer with one word.\n"
        "Self: their name, age, origin, languages or character.\n"
        "Home: where and how they live.\n"
        "Work: their job or studies.\n"
        "People: their family, partner, friends or pets.\n"
        "Health: their own body, illness or medicine.\n"
        "Like: a taste, hobby or habit.\n"
        "Goal: an aim, belief or value.\n"
        "Now: a passing situation or a near plan.\n"
        "Rule: how they want to be answered.\n"
        "Other: nothing about their life."
    ),
    answers=(*_SECTIONS_BY_ANSWER, "Other"),
    examples=(
        ("Mein Bruder ist Koch.", "People"),
        ("I rent a room above a bakery.", "Home"),
        ("That film was so long.", "Other"),
        ("Estudio derecho.", "Work"),
        ("J'adore le jazz.", "Like"),
        ("No more emojis, ever.", "Rule"),
        ("Ho quarant'anni.", "Self"),
        ("The plumber comes on Friday.", "Now"),
        ("У меня мигрень с детства.", "Health"),
        ("I'm saving up to sail round the world.", "Goal"),
    ),
)

_REMEMBERED_IDS = select(RequestRow.memory_id).where(
    RequestRow.kind == RequestKind.REMEMBER, col(RequestRow.memory_id).is_not(None)
)


@dataclass(frozen=True)
class _QueuedMemory:
    id: int
    text: str
    is_remembered: bool
    """True if the user asked in chat to have it remembered. The review of messages skips requests."""


@dataclass(frozen=True)
class SectionJob:
    db: Database
    client: StructuredClient
    policy: MemoryPolicy
    includes_backlog: bool
    """If False, only live statements within `RECENT_PERIOD` are due."""

    async def process_next_batch(self, persona_id: int | None) -> bool:
        """Return False if no memory is due or the model cannot judge."""
        memories = await self.db.read(_load_next_batch, persona_id, self.includes_backlog)
        if not memories or not await self.client.can_judge():
            return False
        for memory in memories:
            text = truncate_text(memory.text, MAX_SENTENCE_LENGTH)
            probabilities = await self.client.request_probabilities(SECTION_QUESTION, text)
            is_safety = False
            if memory.is_remembered and probabilities["Health"] >= MIN_HEALTH_PROBABILITY:
                safety_probabilities = await self.client.request_probabilities(SAFETY_QUESTION, text)
                is_safety = safety_probabilities["Yes"] >= MIN_SAFETY_PROBABILITY
            section = ProfileSection.HEALTH if is_safety else choose_section(probabilities)
            await self.db.write(_store_section, memory, section, is_safety, self.policy)
        return True


def choose_section(probabilities: dict[str, float]) -> ProfileSection | None:
    """Return the section that `probabilities`, the answer to `SECTION_QUESTION`, confidently name."""
    for answer, section in _SECTIONS_BY_ANSWER.items():
        is_instruction = section is ProfileSection.INSTRUCTIONS
        if probabilities[answer] >= (MIN_INSTRUCTION_PROBABILITY if is_instruction else MIN_SECTION_PROBABILITY):
            return section
    return None


def _load_next_batch(db: Snapshot, persona_id: int | None, includes_backlog: bool) -> list[_QueuedMemory]:
    """Return the newest due memories, live ones before imported ones."""
    is_remembered = col(MemoryRow.id).in_(_REMEMBERED_IDS)
    query = select(MemoryRow.id, MemoryRow.text, is_remembered).where(
        MemoryRow.section_source == SectionSource.EMBEDDER,
        col(MemoryRow.salience).is_not(None),
        col(MemoryRow.section).is_distinct_from(ProfileSection.INSTRUCTIONS),
        MemoryRow.status == MemoryStatus.LIVE,
        MemoryRow.subject == MemorySubject.USER,
        is_in(MemoryRow.persona_id, list_persona_ids(db, persona_id)) | col(MemoryRow.persona_id).is_(None),
        # A line that the user edited or pinned stays in the section where they saw it.
        ~col(MemoryRow.by_user) | (col(MemoryRow.origin) == MemoryOrigin.USER) | is_remembered,
        sql_text(f"({IMPLIED_SECTION}) IS NULL"),
        build_consent_filter(),
    )
    if not includes_backlog:
        query = query.where(col(MemoryRow.import_id).is_(None), MemoryRow.said_at > db.now - RECENT_PERIOD)
    order = col(MemoryRow.import_id).is_not(None), col(MemoryRow.id).desc()
    return [_QueuedMemory(*row) for row in db.exec(query.order_by(*order).limit(BATCH_SIZE))]


def _store_section(
    tx: Transaction, memory: _QueuedMemory, section: ProfileSection | None, is_safety: bool, policy: MemoryPolicy
) -> None:
    """Confirm the embedder's section if `section` is None, so that `memory` leaves the queue."""
    row = tx.get(MemoryRow, memory.id)
    if row is None or row.text != memory.text or row.status is not MemoryStatus.LIVE:
        return
    # An imported instruction was addressed to someone other than this persona.
    if section is None or (section is ProfileSection.INSTRUCTIONS and row.import_id):
        section = row.section
    row.assign_section(section, SectionSource.MODEL)
    if is_safety:
        apply_labels(tx, row, frozenset({StatementLabel.HEALTH, StatementLabel.SAFETY}), policy)

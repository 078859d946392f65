"""Value types for memories."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

MAX_MEMORY_CHARACTERS = 50_000
TRANSIENT_LIFETIME = timedelta(hours=1)
DURABLE_LIFETIME = timedelta(days=3)
TRASH_LIFETIME = timedelta(days=30)


class MemoryKind(StrEnum):
    FACT = "fact"
    EVENT = "event"
    NOTE = "note"
    SUMMARY = "summary"
    THOUGHT = "thought"
    PROMISE = "promise"
    EXPECTATION = "expectation"
    TOPIC = "topic"
    SKILL = "skill"


STATEMENT_KINDS = (MemoryKind.FACT, MemoryKind.EVENT, MemoryKind.NOTE)
COMMITMENT_KINDS = (MemoryKind.PROMISE, MemoryKind.EXPECTATION)
DIGEST_KINDS = (MemoryKind.SUMMARY, MemoryKind.THOUGHT)
"""Kinds that combine several pieces of evidence, and so may repeat any of them."""
PAGE_KINDS = (MemoryKind.TOPIC, MemoryKind.SKILL)


class Tier(StrEnum):
    HOT = "hot"
    WARM = "warm"
    COLD = "cold"


class MemoryStatus(StrEnum):
    PENDING = "pending"
    LIVE = "live"
    SUPERSEDED = "superseded"
    RETRACTED = "retracted"


class PinReason(StrEnum):
    USER = "user"
    SAFETY = "safety"


class MemoryOrigin(StrEnum):
    USER = "user"
    DETECTED = "noticed"
    EXTRACTED = "extracted"
    REFLECTED = "reflected"


class MemorySubject(StrEnum):
    USER = "user"
    PERSONA = "persona"
    STORY = "story"
    """From role-play: never pinned automatically, shared or shown as true of the user."""


class ProfileSection(StrEnum):
    """A section of the user's profile ("About you"), in display order."""

    IDENTITY = "identity"
    HOME = "home"
    WORK = "work"
    PEOPLE = "people"
    HEALTH = "health"
    LIKES = "likes"
    GOALS = "goals"
    CURRENT = "current"
    INSTRUCTIONS = "instructions"
    """Standing instructions: how the user wants to be talked to."""


class SectionSource(StrEnum):
    """What assigned a memory's `ProfileSection`, in ascending order of precedence."""

    EMBEDDER = "embedder"
    MODEL = "model"
    USER = "user"


class CommitmentOutcome(StrEnum):
    OPEN = "open"
    DONE = "done"
    LAPSED = "lapsed"


class EntityKind(StrEnum):
    PERSON = "person"
    PET = "pet"
    PLACE = "place"
    ORGANISATION = "organisation"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Support for a memory: a quote from a message or source, or another memory (`basis_id`)."""

    quote: str = ""
    """An exact substring of the message or source."""
    message_id: int | None = None
    source_id: int | None = None
    basis_id: int | None = None


@dataclass(frozen=True, kw_only=True)
class NewMemory:
    persona_id: int | None
    """None means shared with every persona."""
    kind: MemoryKind
    text: str
    origin: MemoryOrigin
    said_at: datetime
    """The time of its latest evidence."""
    evidence: tuple[Evidence, ...] = ()
    joint: bool = False
    """True if the memory requires all cited messages, e.g. an answer and its question."""
    title: str = ""
    subject: MemorySubject = MemorySubject.USER
    importance: float = 5
    impact: int = 0
    safety: bool = False
    """True for a permanent health or safety fact."""
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    """With `starts_at`, the half-open range of an event or of a promise's due time."""
    transient: bool = False
    lifetime: timedelta | None = None
    import_id: int | None = None
    section: ProfileSection | None = None
    """None leaves the assignment to the background classifier."""


@dataclass(frozen=True, kw_only=True)
class Memory:
    id: int
    persona_id: int | None
    kind: MemoryKind
    title: str
    text: str
    subject: MemorySubject
    origin: MemoryOrigin
    by_user: bool
    status: MemoryStatus
    tier: Tier
    pin: PinReason | None
    importance: float
    impact: int
    outcome: CommitmentOutcome | None
    starts_at: datetime | None
    ends_at: datetime | None
    transient: bool
    lifetime: timedelta | None
    superseded_by: int | None
    uses: int
    tokens: int
    said_at: datetime
    changed_at: datetime
    used_at: datetime | None
    moved_at: datetime
    retracted_at: datetime | None
    replaces: int | None = None
    """For a memory in the review queue, the id of the memory that it would replace."""
    section: ProfileSection | None = None

    @property
    def expires_at(self) -> datetime | None:
        lifetime = get_note_lifetime(self.transient, self.lifetime)
        return (
            self.said_at + lifetime if self.kind is MemoryKind.NOTE and lifetime is not None and not self.pin else None
        )


def get_note_lifetime(transient: bool, lifetime: timedelta | None) -> timedelta | None:
    """Return a note's lifetime after `said_at`. None means no expiry, and zero marks it expired."""
    if not transient:
        return lifetime
    return TRANSIENT_LIFETIME if lifetime is None else min(lifetime, TRANSIENT_LIFETIME)

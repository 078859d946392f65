"""Value types for the memory browser's queries, results and edits."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypedDict

from companion.core.types.memories import CommitmentOutcome, Memory, MemoryKind, MemoryStatus, ProfileSection, Tier
from companion.core.types.messages import Role


@dataclass(frozen=True, kw_only=True)
class MemoryFilter:
    """Criteria for listing memories. A field that is empty or None matches every memory."""

    text: str = ""
    kinds: frozenset[MemoryKind] = frozenset()
    tiers: frozenset[Tier] = frozenset()
    status: MemoryStatus = MemoryStatus.LIVE
    """RETRACTED selects the trash; PENDING selects the review queue, including proposals."""
    entity_id: int | None = None
    since: datetime | None = None
    until: datetime | None = None
    """With `since`, a half-open range matched against the memory's `said_at` or its event time."""
    shared: bool | None = None


@dataclass(frozen=True)
class EntityRef:
    """The id and name of an entity (person, pet, place or organisation)."""

    id: int
    name: str


@dataclass(frozen=True, kw_only=True)
class MemoryListItem:
    memory: Memory
    entities: tuple[EntityRef, ...] = ()
    evidence_count: int = 0
    superseded_count: int = 0
    """The number of older memories that this one superseded."""
    would_replace: str = ""
    """For a proposal, the text of the memory that it would replace."""


MemoryListPage = tuple[MemoryListItem, ...]
"""Sorted newest first, or by descending score for a search."""
StatusCounts = Mapping[MemoryStatus, int]


@dataclass(frozen=True, kw_only=True)
class Citation:
    """One piece of evidence: a quote from a message or source, or the text of another memory."""

    quote: str
    time: datetime
    role: Role | None = None
    speaker: str = ""
    """The participant's name in an imported chat, or the source's name."""
    message_id: int | None = None
    source_id: int | None = None
    basis_id: int | None = None


@dataclass(frozen=True, kw_only=True)
class MemoryVersion:
    text: str
    since: datetime
    until: datetime | None
    """None for the current version."""
    memory_id: int
    """If it differs from the memory's id, this is a superseded memory, which can be reinstated."""


@dataclass(frozen=True, kw_only=True)
class MemoryDependants:
    memories: tuple[Memory, ...] = ()
    page_lines: tuple[str, ...] = ()
    """Topic page lines that cite the memory."""
    entities: tuple[EntityRef, ...] = ()
    """Entities whose description is derived from the memory."""

    def __len__(self) -> int:
        return len(self.memories) + len(self.page_lines) + len(self.entities)


@dataclass(frozen=True, kw_only=True)
class MemoryDetail:
    memory: Memory
    evidence: tuple[Citation, ...]
    history: tuple[MemoryVersion, ...]
    """Newest first, starting with the current version."""
    entities: tuple[EntityRef, ...]
    replaced_by: Memory | None
    would_replace: Memory | None


@dataclass(frozen=True)
class MemoryWithQuotes:
    memory: Memory
    quotes: tuple[str, ...]


class MemoryEdit(TypedDict, total=False):
    """A partial update of a memory. Omitted keys are unchanged."""

    text: str
    title: str
    kind: MemoryKind
    importance: float
    tier: Tier
    pinned: bool
    lifetime: timedelta | None
    """A note's lifetime, counted from now. None means no expiry, and zero marks it expired."""
    transient: bool
    scope: int | None
    """A persona id, or None to share the memory with all personas."""
    outcome: CommitmentOutcome
    starts_at: datetime | None
    ends_at: datetime | None
    section: ProfileSection | None
    """None takes the memory out of the profile and leaves it recallable."""


@dataclass(frozen=True)
class ErasureCompleted:
    """Event published after an erasure. Subscribers must discard any cached copy of stored text."""

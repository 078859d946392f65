from datetime import date, datetime, timedelta

from sqlalchemy import Index, text
from sqlmodel import Field

from companion.core.events import ChangeTopic
from companion.core.types.memories import (
    CommitmentOutcome,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    MemorySubject,
    PinReason,
    ProfileSection,
    SectionSource,
    Tier,
)
from companion.core.types.tiers import MoveCause
from companion.store.tables.base import (
    BaseRow,
    build_table_args,
    declare_datetime,
    declare_duration,
    declare_enum,
    declare_foreign_key,
)


class MemoryRow(BaseRow, table=True):
    __tablename__ = "memory"
    __table_args__ = build_table_args(
        Index(None, "status", "tier", "persona_id"),
        Index(None, "starts_at", sqlite_where=text("starts_at IS NOT NULL")),
        Index(
            None,
            "salience",
            sqlite_where=text("salience IS NULL AND status = 'live' AND kind IN ('fact', 'event', 'note')"),
        ),
        Index(
            "ix_memory_profile",
            *("section", "status", "subject", "persona_id", "kind", "section_source", "salience", "importance"),
            *("impact", "safety", "by_user", "said_at", "ends_at"),
            sqlite_where=text("section IS NOT NULL"),
        ),
    )
    change_topic = ChangeTopic.MEMORY, "id"

    persona_id: int | None = declare_foreign_key("persona")
    """None means shared with every persona."""
    import_id: int | None = declare_foreign_key("import_run", "SET NULL", default=None)
    kind: MemoryKind = declare_enum(MemoryKind)
    title: str = ""
    text: str
    fingerprint: str = Field(default="", index=True)
    """A hash of `text` that ignores case and punctuation."""
    subject: MemorySubject = declare_enum(MemorySubject, default=MemorySubject.USER)
    origin: MemoryOrigin = declare_enum(MemoryOrigin)
    by_user: bool = False
    """True if the user wrote, edited or pinned the memory. Automatic processes must not change it."""
    status: MemoryStatus = declare_enum(MemoryStatus, default=MemoryStatus.LIVE)
    superseded_by: int | None = declare_foreign_key("memory", "SET NULL", default=None)
    """Retained while the superseding memory is withdrawn and this one is live again."""
    replaces: int | None = declare_foreign_key("memory", "SET NULL", default=None)
    """For a pending memory, the id of the memory that it would replace."""
    safety: bool = False
    tier: Tier = declare_enum(Tier, default=Tier.WARM)
    pin: PinReason | None = declare_enum(PinReason, default=None)
    importance: float = 5
    impact: int = 0
    outcome: CommitmentOutcome | None = declare_enum(CommitmentOutcome, default=None)
    starts_at: datetime | None = declare_datetime(default=None)
    ends_at: datetime | None = declare_datetime(default=None)
    transient: bool = False
    lifetime: timedelta | None = declare_duration(default=None)
    tokens: int
    uses: int = 0
    said_at: datetime = declare_datetime()
    changed_at: datetime = declare_datetime()
    moved_at: datetime = declare_datetime()
    used_at: datetime | None = declare_datetime(default=None)
    decayed_at: datetime | None = declare_datetime(default=None)
    """The time up to which decay has been applied to `importance`."""
    retracted_at: datetime | None = declare_datetime(default=None)
    retracted_with: int | None = declare_foreign_key("memory", "SET NULL", default=None)
    """The memory whose deletion cascaded to this one."""
    withdrawn: bool = False
    """True while retracted because its evidence is on an inactive branch. It is not in the trash."""
    resumes: MemoryStatus | None = declare_enum(MemoryStatus, default=None)
    """The status to restore when the retraction is reversed."""
    messages: int = 0
    """If all cited messages are required (e.g. for a summary), their count, used to detect a deletion."""
    section: ProfileSection | None = declare_enum(ProfileSection, default=None)
    """None if the memory is unclassified, or belongs in no section of the profile."""
    section_source: SectionSource | None = declare_enum(SectionSource, default=None)
    """None until the memory is classified."""
    salience: float | None = None
    """How defining the memory is for the user, from about -1 to 1. None until the current text is classified."""

    def assign_section(self, section: ProfileSection | None, source: SectionSource) -> None:
        """Set `section`, unless a source with higher precedence than `source` has set it."""
        precedence = list(SectionSource)
        if self.section_source is None or precedence.index(source) >= precedence.index(self.section_source):
            self.section, self.section_source = section, source


class EvidenceRow(BaseRow, table=True):
    __tablename__ = "evidence"
    change_topic = ChangeTopic.MEMORY, "memory_id"

    memory_id: int = declare_foreign_key("memory")
    message_id: int | None = declare_foreign_key("message", default=None)
    source_id: int | None = declare_foreign_key("source", default=None)
    basis_id: int | None = declare_foreign_key("memory", default=None)
    quote: str = ""


class MemoryVersionRow(BaseRow, table=True):
    """A previous text of a memory."""

    __tablename__ = "memory_version"
    change_topic = ChangeTopic.MEMORY, "memory_id"

    memory_id: int = declare_foreign_key("memory")
    text: str
    since: datetime = declare_datetime()
    until: datetime = declare_datetime()
    corrected: bool = Field(index=True)
    """True if the user made the change."""
    prompted_by: int | None = None
    """The id of the refining message. Not a foreign key: deleting the message reverts the refinement."""


class TierMoveRow(BaseRow, table=True):
    __tablename__ = "tier_move"
    change_topic = ChangeTopic.MOVE, "id"

    memory_id: int = declare_foreign_key("memory")
    before: Tier | None = declare_enum(Tier)
    after: Tier = declare_enum(Tier)
    cause: MoveCause = declare_enum(MoveCause)
    time: datetime = declare_datetime()


class TierCountRow(BaseRow, table=True):
    """The number of live memories per tier in one scope, at the day's last maintenance run."""

    __tablename__ = "tier_count"

    persona_id: int | None = declare_foreign_key("persona")
    day: date
    hot: int = 0
    warm: int = 0
    cold: int = 0


class TombstoneRow(BaseRow, table=True):
    """The fingerprint of erased or purged text. The text itself is not stored. See suppression/tombstones.py."""

    __tablename__ = "tombstone"

    fingerprint: str = Field(index=True)
    erased: bool
    """True (erased) also excludes the text from imports. False (purged) only blocks new memories."""
    time: datetime = declare_datetime()

"""Value types for import previews, answers and results."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, tzinfo
from enum import StrEnum
from pathlib import Path
from typing import Any

from companion.core.types.messages import Role


class ContentKind(StrEnum):
    CHAT = "chat"
    DOCUMENT = "document"
    MEMORIES = "memories"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The user's choices that change how files are parsed. None means that the file decides."""

    day_first: bool | None = None
    year_first: bool = False
    encoding: str | None = None
    """Applies to text files that are not Unicode."""
    read_as: str | None = None
    """A `ContentKind` value. Applies to plain text files."""


@dataclass(frozen=True)
class EncodingCandidate:
    name: str
    excerpt: str
    """A word of the file, decoded with this encoding."""


@dataclass(frozen=True)
class UncertainEncoding:
    file_name: str
    candidates: tuple[EncodingCandidate, ...]
    """Best first."""
    is_tie: bool
    """True if the best candidate is not a safe default, so the user must choose."""


@dataclass(frozen=True)
class ImportContext:
    zone: tzinfo
    user_name: str
    idle_seconds: float
    temp_directory: Path
    """Private directory for the spool and extracted files."""
    now: datetime


@dataclass(frozen=True, kw_only=True)
class Participant:
    name: str
    message_count: int
    roles: frozenset[Role] = frozenset()
    """Roles that the file declares for this speaker; may be empty."""
    handle: str = ""
    """The account name, if it differs from the display name."""


@dataclass(frozen=True, kw_only=True)
class ServiceSummary:
    """Statistics of all chats from one service."""

    service: str
    chat_count: int
    message_count: int
    token_count: int
    session_count: int
    first_time: datetime
    last_time: datetime
    participants: tuple[Participant, ...]
    """Sorted by `message_count`, descending."""
    user_speaker: str | None
    """The user's speaker name, inferred from the file or the settings; None if the user must be asked."""
    role_play: bool = False


@dataclass(frozen=True, kw_only=True)
class ImportPreview:
    services: tuple[ServiceSummary, ...] = ()
    cards: tuple[str, ...] = ()
    documents: tuple[str, ...] = ()
    directories: tuple[str, ...] = ()
    memory_count: int = 0
    """The number of other apps' memories that will be proposed for review."""
    has_plain_text: bool = False
    """Whether `ReadOptions.read_as` applies to any file."""
    backup: Path | None = None
    ambiguous_date: str = ""
    """An example date whose day/month order cannot be inferred from its file."""
    may_be_year_first: bool = False
    uncertain_encoding: UncertainEncoding | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    """The options used to parse the files."""
    problems: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """Describes what is left out by design, with the reason. Unlike `problems`, these are not failures."""
    notices: tuple[str, ...] = ()
    """Describes what the readers assumed, and card features that have no effect."""
    iter_items: Callable[[], Generator[Any, None, None]]
    """Yields the parsed cards, message batches, documents and directories that the import will store."""

    @property
    def is_empty(self) -> bool:
        return not (
            self.services or self.cards or self.documents or self.directories or self.memory_count or self.backup
        )


@dataclass(frozen=True, kw_only=True)
class ImportAnswers(ReadOptions):
    """Speaker names by service: "" means no speaker, and a missing key uses the file's roles. Stored as JSON."""

    me: Mapping[str, str] = field(default_factory=dict)
    as_persona: Mapping[str, str] = field(default_factory=dict)

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**{option.name: getattr(self, option.name) for option in fields(ReadOptions)})


@dataclass(frozen=True)
class ImportJob:
    import_id: int
    persona_id: int | None
    preview: ImportPreview
    answers: ImportAnswers
    context: ImportContext


@dataclass(frozen=True, kw_only=True)
class ImportReport:
    import_id: int | None
    """None if the import added nothing."""
    persona_id: int | None
    """The persona that was created or that received the chats."""
    added_count: int
    summary: str
    problems: tuple[str, ...]
    skipped: tuple[str, ...] = ()
    """Describes what was left out by design. These are not failures."""
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ImportRecord:
    id: int
    name: str
    started_at: datetime
    finished: bool
    resumable: bool
    message_count: int


@dataclass(frozen=True, kw_only=True)
class ImportedChat:
    id: int
    title: str
    service: str
    message_count: int
    first_time: datetime
    last_time: datetime
    last_message_id: int
    continued: bool
    """Whether all its messages are in the live history."""
    held_session_count: int
    """Number of `HELD` sessions, for which the user has not requested consolidation."""
    held_token_count: int

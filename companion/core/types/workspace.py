"""Value types for workspace directories, documents and pages."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from companion.core.i18n import tr
from companion.core.types.memories import Memory


class SourceTrack(StrEnum):
    CHAT = "chat"
    SKILL = "skill"
    WORKSPACE = "workspace"
    MEMORY = "memory"
    """Used for topic page lines only, never for a source."""


class SkipReason(StrEnum):
    PASSWORDS = "passwords"
    KEY = "key"
    LINK = "link"

    @property
    def description(self) -> str:
        return {
            SkipReason.PASSWORDS: tr("It holds passwords or keys, which are never read into memory."),
            SkipReason.KEY: tr("It is a key file, which is never read into memory."),
            SkipReason.LINK: tr("It is a link that leads outside the folder, or to something hidden."),
        }[self]

    def describe_file(self, name: str) -> str:
        return tr("Skipped {name}. {reason}").format(name=name, reason=self.description)


@dataclass(frozen=True, kw_only=True)
class WorkspaceDirectory:
    id: int
    persona_id: int | None
    path: Path
    watched: bool
    files: int
    problem: str
    """The error from the last sync if the directory was inaccessible."""


@dataclass(frozen=True, kw_only=True)
class SourceDocument:
    id: int
    persona_id: int | None
    folder_id: int | None
    name: str
    track: SourceTrack | None
    """None for a document imported as a single file."""
    changed_at: datetime
    problem: str
    """The error message if the file can't be read."""
    skip_reason: SkipReason | None
    waiting: bool
    """True while extraction of its pages or memories is queued for a model."""
    waiting_because: str


@dataclass(frozen=True, kw_only=True)
class LineSupport:
    """A memory or source cited by a page line."""

    quote: str
    memory_id: int | None = None
    source_id: int | None = None
    source_name: str = ""


@dataclass(frozen=True)
class PageLine:
    text: str
    supports: tuple[LineSupport, ...]
    """Empty for a line that the user wrote or explicitly retained."""


@dataclass(frozen=True, kw_only=True)
class SegmentMatch:
    text: str
    track: str | None
    score: float
    memory_id: int | None
    source_id: int | None


@dataclass(frozen=True, kw_only=True)
class WorkspaceResults:
    """Search results by descending score. A page or document takes the score of its best segment."""

    segments: tuple[SegmentMatch, ...]
    pages: tuple[Memory, ...]
    documents: tuple[SourceDocument, ...]


@dataclass(frozen=True, kw_only=True)
class SyncReport:
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    problems: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """One sentence for each file that has a `SkipReason`. These are not failures."""

    @property
    def summary(self) -> str:
        line = tr("Files: {added} added, {changed} changed, {removed} removed, {unchanged} unchanged.")
        return line.format(**vars(self))

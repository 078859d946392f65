from datetime import datetime

from companion.core.events import ChangeTopic
from companion.store.tables.base import BaseRow, declare_datetime, declare_foreign_key, declare_json

MEMORY_LIST_ORIGIN = "memories"
"""The `origin` of a list of another app's memories, which is only cited by proposals and never indexed."""


class DirectoryRow(BaseRow, table=True):
    """A directory that the user added to the workspace."""

    __tablename__ = "folder"
    change_topic = ChangeTopic.SOURCE, "id"

    persona_id: int | None = declare_foreign_key("persona", default=None)
    import_id: int | None = declare_foreign_key("import_run", default=None)
    path: str
    watched: bool = True
    device: str = ""
    """The volume at the first sync. It applies to sources that record no `volume`."""
    problem: str = ""


class SourceRow(BaseRow, table=True):
    """An imported or watched document."""

    __tablename__ = "source"
    change_topic = ChangeTopic.SOURCE, "id"

    persona_id: int | None = declare_foreign_key("persona", default=None)
    folder_id: int | None = declare_foreign_key("folder", default=None)
    import_id: int | None = declare_foreign_key("import_run", default=None)
    name: str
    """For a file in a workspace directory, its relative POSIX path."""
    origin: str = ""
    """For a single-file import, a digest of its path, used to match a later version."""
    track: str | None = None
    text: str
    hidden: dict[str, int] | None = declare_json(default=None)
    """Maps the fingerprint of each redacted sentence to the id of the trashed memory that redacts it."""
    digest: str = ""
    """A hash of the file's bytes."""
    stamp: str = ""
    """The file's size and timestamps at the last read. The file is not re-read while they match."""
    problem: str = ""
    """The error message if the file can't be read."""
    volume: str | None = None
    """Identifies the file system on which the file was last seen."""
    skip_reason: str | None = None
    """A `SkipReason` if the file must not be read, in which case `text` is empty."""
    waiting: bool = False
    """True if the text is queued for source extraction."""
    waiting_because: str = ""
    changed_at: datetime = declare_datetime()


class LineSupportRow(BaseRow, table=True):
    """Links a page line to one supporting memory or source. It stores only digests, so erasure can skip it.

    A row without `page_id` records that a model processed the support and produced no line.
    """

    __tablename__ = "line"
    change_topic = ChangeTopic.MEMORY, "page_id"

    page_id: int | None = declare_foreign_key("memory", "SET NULL", default=None)
    line: str = ""
    basis_id: int | None = declare_foreign_key("memory", "SET NULL", default=None)
    source_id: int | None = declare_foreign_key("source", "SET NULL", default=None)
    support: str
    """The digest of the memory's text or the source's sentence. Empty if the user retained the line."""

"""Value types that report consolidation's queue, traces and results."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from companion.core.i18n import tr, trn


class JobKind(StrEnum):
    SESSION = "consolidation"
    REFLECTION = "reflection"
    IDLE_SYNTHESIS = "slow cycle"
    SOURCE = "source"


@dataclass(frozen=True, kw_only=True)
class QueuedSession:
    id: int
    persona_id: int
    chat_id: int | None
    """The id of the imported chat that contains the session."""
    last_at: datetime
    messages: int
    attempts: int
    retry_at: datetime | None
    waiting_because: str
    """The reason for the delay, or empty if the session is only queued behind others."""


@dataclass(frozen=True)
class RejectedOutput:
    """Model output that validation rejected or altered, with the reason."""

    text: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class JobTrace:
    id: int
    job_kind: JobKind
    time: datetime
    session_id: int | None
    outcome: str
    """A one-line summary for the user."""
    failed: bool
    stored_memories: tuple[tuple[int, str], ...]
    """The id and current text of each memory that the job wrote, excluding trashed and deleted ones."""
    rejected_outputs: tuple[RejectedOutput, ...]
    """Empty after erasure or the retention period has cleared the trace's text."""


@dataclass(frozen=True, kw_only=True)
class ConsolidationReport:
    done_count: int
    queued_count: int
    memory_count: int
    superseded_count: int = 0
    error: str = ""

    @property
    def summary(self) -> str:
        done = trn("Thought back on {count} conversation", "Thought back on {count} conversations", self.done_count)
        stored = trn("wrote {count} memory", "wrote {count} memories", self.memory_count)
        queued = trn("{count} is still waiting.", "{count} are still waiting.", self.queued_count)
        line = tr("{done} and {kept}.").format(
            done=done.format(count=self.done_count), kept=stored.format(count=self.memory_count)
        )
        if count := self.superseded_count:
            updated = trn("Updated {count} memory.", "Updated {count} memories.", count)
            line = f"{line} {updated.format(count=count)}"
        return f"{line} {queued.format(count=self.queued_count)}" if self.queued_count else line

    @property
    def errors(self) -> tuple[str, ...]:
        return (self.error,) if self.error else ()

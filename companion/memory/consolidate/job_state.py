"""Per-persona state of reflection and idle synthesis, stored so that a restart neither repeats nor skips a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from pydantic import Field
from sqlmodel import Session

from companion.core.errors import ModelError
from companion.core.types.consolidation import JobKind
from companion.memory.consolidate.retry import RetryState
from companion.memory.consolidate.traces import save_job_trace
from companion.store.state import get_state, set_state
from companion.store.transaction import Transaction


class JobState(RetryState):
    """Stored as JSON under the state key "pace of JOB", so the field names must not change."""

    ran_at: list[datetime] = Field(default_factory=list)
    through: int = 0
    """The id of the newest memory that the job has processed."""
    unseen: bool = False
    """Whether a session has been consolidated since the last run."""
    shocks: list[int] = Field(default_factory=list)
    """The ids of the recent high-impact memories that the job has processed."""


def get_job_state(db: Session, job: JobKind, persona_id: int) -> JobState:
    return JobState.model_validate(get_state(db, f"pace of {job}", persona_id) or {})


@contextmanager
def update_job_state(tx: Transaction, job: JobKind, persona_id: int) -> Iterator[JobState]:
    state = get_job_state(tx, job, persona_id)
    yield state
    set_state(tx, f"pace of {job}", state.model_dump(mode="json"), persona_id)


def schedule_retry(tx: Transaction, job: JobKind, persona_id: int, error: ModelError) -> None:
    with update_job_state(tx, job, persona_id) as state:
        state.record_failure(error, tx.now)
    save_job_trace(tx, persona_id, job, failure=str(error))

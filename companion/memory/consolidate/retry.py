"""Exponential backoff for background model work: sessions, per-persona jobs and sources."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from pydantic import BaseModel

from companion.core.errors import CompanionError, ModelError, ModelErrorKind
from companion.core.i18n import tr

log = logging.getLogger(__name__)

INITIAL_RETRY_DELAY = timedelta(minutes=1)
MAX_OUTAGE_DELAY = timedelta(hours=1)
MAX_BAD_RESPONSE_DELAY = timedelta(hours=24)
"""Longer than `MAX_OUTAGE_DELAY`, because each bad response costs tokens."""


class RetryState(BaseModel):
    """Stored as JSON in the state table for jobs and sources, and in columns for sessions, which SQL selects by it."""

    failures: int = 0
    retry_at: datetime | None = None

    def is_backing_off(self, now: datetime) -> bool:
        """A `retry_at` beyond the longest delay was set by a clock that was ahead, and is ignored."""
        return self.retry_at is not None and now < self.retry_at <= now + MAX_BAD_RESPONSE_DELAY

    def record_failure(self, error: ModelError, now: datetime) -> None:
        self.failures += 1
        max_delay = MAX_OUTAGE_DELAY if is_outage(error) else MAX_BAD_RESPONSE_DELAY
        self.retry_at = now + min(max_delay, INITIAL_RETRY_DELAY * (1 << min(self.failures - 1, 12)))


def is_outage(error: ModelError) -> bool:
    """Return whether `error` would make any other request fail too."""
    return error.error_kind not in (ModelErrorKind.INVALID_RESPONSE, ModelErrorKind.OVERFLOW)


@contextmanager
def convert_unexpected_errors() -> Iterator[None]:
    """Re-raise unexpected exceptions as `ModelError`, so the job backs off instead of blocking the queue."""
    try:
        yield
    except CompanionError:
        raise
    except Exception as error:
        log.exception("Consolidation raised an unexpected exception")
        raise ModelError(tr("Something unexpected went wrong."), tr("It will be tried again.")) from error

"""The current time and time zone, injected so that tests can simulate long periods."""

import sys
import time
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Protocol

import tzlocal

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FUTURE_TOLERANCE = timedelta(days=1)
"""A date further ahead of the present than this is wrong, and not merely in another time zone."""


def from_epoch_seconds(seconds: float) -> datetime:
    """Convert to a UTC datetime. On Windows, `datetime.fromtimestamp` rejects years outside 1970-3000."""
    return EPOCH + timedelta(seconds=seconds)


class Clock(Protocol):
    def now(self) -> datetime:
        """Return the current time in UTC."""

    def get_timezone(self) -> tzinfo:
        """Return the user's local time zone."""

    def get_uptime(self) -> float:
        """Return the seconds since the computer started. Setting the wall clock doesn't change it."""


class SystemClock:
    def __init__(self) -> None:
        self._timezone_loaded_at = datetime.now(UTC)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def get_timezone(self) -> tzinfo:
        # tzlocal caches the zone, which can change while the app is running.
        if abs(self.now() - self._timezone_loaded_at) > timedelta(minutes=1):
            self._timezone_loaded_at = self.now()
            tzlocal.reload_localzone()
        return tzlocal.get_localzone()

    def get_uptime(self) -> float:
        # On Linux, `time.monotonic` stops during suspend.
        return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.monotonic()

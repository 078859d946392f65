"""The time for irreversible work, which follows a wall-clock jump only after uptime has confirmed it."""

import json
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from companion.core.clock import Clock, from_epoch_seconds
from companion.core.errors import StorageError
from companion.core.files import replace_atomically

JUMP_TOLERANCE = timedelta(days=2).total_seconds()
"""A smaller difference from the trusted time, such as a weekend with the computer off, is accepted at once."""
CONFIRMATION_UPTIME = timedelta(hours=24).total_seconds()
MAX_ABSENCE = timedelta(days=62).total_seconds()
"""A longer gap between two readings counts only once uptime has confirmed it."""
MAX_UPTIME_STEP = timedelta(days=400).total_seconds()
"""A larger step between two readings means that the uptime counter jumped too."""
_PERIOD_MARGIN = timedelta(hours=1).total_seconds()


class ClockCorrection(NamedTuple):
    """Unix timestamps from `start` to `end` were recorded while the wall clock was `offset` seconds behind."""

    start: float
    end: float
    offset: float


@dataclass
class _ClockState:
    """Stored as JSON. Times are Unix timestamps, and durations are seconds."""

    wall_time: float
    uptime: float
    trusted_time: float
    candidate_time: float = 0
    """The time according to a jump that awaits confirmation, or 0."""
    candidate_uptime: float = 0
    behind_start: float = 0
    behind_end: float = 0
    """0 while the wall clock is still behind."""
    behind_offset: float = 0
    longest_absence: float = 0
    """The longest gap without uptime since the wall time last agreed with the trusted time."""

    def advance(self, wall_time: float, uptime: float) -> None:
        # Whether or not the computer restarted, at least this much real time has passed.
        elapsed = max(0, uptime - self.uptime if uptime >= self.uptime else uptime)
        elapsed = elapsed if elapsed <= MAX_UPTIME_STEP else 0
        self.trusted_time += elapsed
        self._track_backward_jump(wall_time, elapsed)
        self._credit_absence(wall_time, wall_time - self.wall_time - elapsed)
        if abs(wall_time - self.trusted_time) <= JUMP_TOLERANCE:
            self.trusted_time, self.candidate_time = wall_time, 0
        else:
            self._track_candidate(wall_time, elapsed)
        if not self.candidate_time:
            self.longest_absence = 0
        self.wall_time, self.uptime = wall_time, uptime

    def _credit_absence(self, wall_time: float, absence: float) -> None:
        """Count every absence but the longest, which may be a jump. A rarely used computer has almost no uptime."""
        if absence < -JUMP_TOLERANCE:
            self.longest_absence = 0
        elif absence > 0 and wall_time > self.trusted_time:
            if absence <= MAX_ABSENCE:
                self.trusted_time = min(wall_time, self.trusted_time + min(absence, self.longest_absence))
            self.longest_absence = max(absence, self.longest_absence)

    def _track_backward_jump(self, wall_time: float, elapsed: float) -> None:
        jump = wall_time - self.wall_time - elapsed
        if not self.behind_offset and wall_time < self.trusted_time - JUMP_TOLERANCE:
            self.behind_start, self.behind_offset = wall_time - elapsed, self.trusted_time - wall_time
        elif (
            self.behind_offset
            and not self.behind_end
            and jump > max(self.behind_offset - JUMP_TOLERANCE, JUMP_TOLERANCE)
        ):
            self.behind_end = self.wall_time + elapsed

    def _track_candidate(self, wall_time: float, elapsed: float) -> None:
        candidate_time = self.candidate_time + elapsed
        is_steady = abs(wall_time - candidate_time) <= JUMP_TOLERANCE
        # A further forward jump doesn't refute the candidate, so a rarely used computer still catches up.
        if self.candidate_time and (is_steady or self.trusted_time < candidate_time < wall_time):
            self.candidate_time = wall_time if is_steady else candidate_time
            self.candidate_uptime += elapsed
            if self.candidate_uptime < CONFIRMATION_UPTIME:
                return
            self.trusted_time = self.candidate_time
        self.candidate_time, self.candidate_uptime = (0 if self.trusted_time == wall_time else wall_time), 0


class TrustedClock:
    """Blocking and thread-safe. Its state is a file outside the store, so that a restore doesn't rewind it."""

    def __init__(self, clock: Clock, path: Path, initial_time: datetime) -> None:
        """`initial_time` is the last time known to be right, and is used only if `path` holds no state."""
        self._clock = clock
        self._path = path
        self._lock = threading.Lock()
        try:
            self._state = _ClockState(**{key: float(value) for key, value in json.loads(path.read_bytes()).items()})
        except (OSError, ValueError, TypeError, AttributeError):
            self._state = _ClockState(initial_time.timestamp(), clock.get_uptime(), initial_time.timestamp())
        self.read_time()

    def read_time(self) -> datetime:
        """Return the earlier of the wall time and the trusted time."""
        with self._lock:
            now = self._clock.now()
            self._state.advance(now.timestamp(), self._clock.get_uptime())
            self._save_state()
            return now if self._state.trusted_time >= now.timestamp() else from_epoch_seconds(self._state.trusted_time)

    @property
    def is_behind(self) -> bool:
        """Whether the wall time was earlier than the trusted time at the last reading."""
        return self._state.wall_time < self._state.trusted_time

    def get_correction(self) -> ClockCorrection | None:
        """Return the period in which the wall clock was behind, once it has been set forward again."""
        with self._lock:
            start, end = self._state.behind_start, self._state.behind_end
            return (
                ClockCorrection(start - _PERIOD_MARGIN, end + _PERIOD_MARGIN, self._state.behind_offset)
                if end
                else None
            )

    def clear_correction(self) -> None:
        with self._lock:
            self._state.behind_start = self._state.behind_end = self._state.behind_offset = 0
            self._save_state()

    def _save_state(self) -> None:
        # On a full or read-only disk the previous state remains, and it can only delay irreversible work.
        with suppress(StorageError), replace_atomically(self._path) as temp_path:
            temp_path.write_text(json.dumps(asdict(self._state)), "utf-8")

"""Owner-only temporary directories."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from companion.core.files import RANDOM_NAME_PATTERN

_PREFIX = "companion-scratch-"
_MARKER_NAME = ".created-by-companion"
_UNMARKED_FILE_NAME = re.compile(rf"(companion\.db|tmp{RANDOM_NAME_PATTERN}\.part)(-wal|-shm|-journal)?")
"""The files that release 0.1.0, which wrote no marker, put in a temporary directory."""


@contextmanager
def create_temp_directory(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as directory:
        Path(directory, _MARKER_NAME).touch()
        yield Path(directory)


def delete_temp_directories(parent: Path) -> None:
    """Delete temporary directories left by a crash, which may hold user text that erasure would miss."""
    for directory in parent.glob(f"{_PREFIX}*"):
        # Ignore errors: on a read-only disk, opening the database gives a clearer message.
        with suppress(OSError):
            if _is_owned(directory):
                shutil.rmtree(directory, ignore_errors=True)


def _is_owned(directory: Path) -> bool:
    names = [path.name for path in directory.iterdir()]
    is_unmarked = bool(names) and all(map(_UNMARKED_FILE_NAME.fullmatch, names))
    return bool(re.fullmatch(_PREFIX + RANDOM_NAME_PATTERN, directory.name)) and (_MARKER_NAME in names or is_unmarked)

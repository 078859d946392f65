"""Atomic file replacement, and directory detection that excludes links."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from companion.core.errors import StorageError
from companion.core.i18n import tr

RANDOM_NAME_PATTERN = "[a-z0-9_]{8}"
"""The random part of a name that `tempfile` generates."""
_MAX_PREFIX_LENGTH = 50


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise StorageError(tr("{path} can't be written: {cause}.").format(path=path, cause=cause)) from error


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield the owner-only path `NAME.RANDOM.part`, which replaces `path` on success. A failure leaves it intact."""
    with translate_write_errors(path):
        descriptor, name = tempfile.mkstemp(".part", f"{path.name[:_MAX_PREFIX_LENGTH]}.", path.parent)
        temp_path = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as temp_file:
                yield temp_path
                os.fsync(temp_file.fileno())
            temp_path.replace(path)
        finally:
            temp_path.unlink(missing_ok=True)


def is_real_directory(entry: os.DirEntry[str]) -> bool:
    """Exclude symlinks and Windows junctions, which Python reports as directories but may not list."""
    if sys.platform == "win32" and entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return False
    return entry.is_dir(follow_symlinks=False)

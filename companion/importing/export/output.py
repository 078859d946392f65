"""Creates export files and their scratch space so that a killed export leaves nothing at the destination."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import IO

from companion.core.files import translate_write_errors
from companion.core.paths import OWNER_ONLY_MODE


@contextmanager
def open_output(path: Path) -> Iterator[IO[bytes]]:
    """Yield an unnamed, owner-only file that replaces `path` on success. The OS deletes it if the process dies."""
    staging_path = path.with_name(f".{path.name}.companion-part")
    with translate_write_errors(path), _open_unnamed_file(path.parent) as file:
        yield file
        file.flush()
        try:
            staging_path.unlink(missing_ok=True)
            _materialize_file(file, staging_path)
            staging_path.replace(path)
        finally:
            staging_path.unlink(missing_ok=True)


@contextmanager
def open_text_output(path: Path) -> Iterator[IO[str]]:
    with open_output(path) as file:
        text = TextIOWrapper(file, "utf-8", newline="\n")
        try:
            yield text
        finally:
            text.detach()


@contextmanager
def create_scratch_directory(path: Path) -> Iterator[Path]:
    """Yield a directory beside `path`. Its name is fixed, so the next export to `path` removes one left by a crash."""
    directory = path.with_name(f".{path.name}.companion-scratch")
    shutil.rmtree(directory, ignore_errors=True)
    try:
        with translate_write_errors(path):
            directory.mkdir(OWNER_ONLY_MODE)
            yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _open_unnamed_file(directory: Path) -> IO[bytes]:
    if sys.platform == "linux":
        # Unlike `TemporaryFile`, this omits O_EXCL, so the file can be linked instead of copied.
        with suppress(OSError):
            return os.fdopen(os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")
    return tempfile.TemporaryFile(dir=directory)


def _materialize_file(file: IO[bytes], path: Path) -> None:
    if sys.platform == "linux":
        os.fsync(file.fileno())
        with suppress(OSError):
            # `src_dir_fd` is ignored for an absolute path, but selects linkat(), which follows the symlink.
            os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
            return
    file.seek(0)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        os.fsync(copy.fileno())

"""Uniform access to input files on disk and in archives. Archives are read without extraction."""

import io
import lzma
import os
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from companion.core.errors import InputError
from companion.core.files import is_real_directory
from companion.core.i18n import tr
from companion.importing.encoding import DetectedEncoding, detect_encoding

GIGABYTE = 1 << 30
MAX_FILE_BYTES = 8 * GIGABYTE
MAX_UNCOMPRESSED_BYTES = 64 * GIGABYTE
MAX_COMPRESSION_RATIO = 200
"""Text compresses about 20:1 at best. Archives up to `RATIO_EXEMPT_BYTES` are harmless and exempt."""
RATIO_EXEMPT_BYTES = 8 << 20
MAX_MEMBERS = 500_000
MAX_LINE_CHARACTERS = 16 << 20

_TEXT_HEAD_CHARACTERS = 1 << 17
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")


class ArchiveLimitError(InputError):
    """Rejects the outermost archive, not only the nested one in which the limit was reached."""


class NotTextError(InputError):
    pass


@dataclass(frozen=True)
class InputFile:
    path: PurePosixPath
    """For display only. An archive member's path starts with the archive's name."""
    size: int
    open: Callable[[], IO[bytes]]
    disk_path: Path | None = None
    modified_at: float = 0
    """Unix timestamp in seconds."""
    code_page: str | None = None
    """The encoding that the user named for files that are not Unicode."""

    @classmethod
    def from_path(cls, path: Path, code_page: str | None = None) -> "InputFile":
        status = path.stat()
        return cls(PurePosixPath(path.name), status.st_size, lambda: path.open("rb"), path, status.st_mtime, code_page)

    @cached_property
    def encoding(self) -> DetectedEncoding:
        with self.open() as data:
            return detect_encoding(data, self.code_page)

    @property
    def part_number(self) -> int:
        """The number at the end of the file's stem, or 0."""
        return int(match[0]) if (match := re.search(r"\d{1,9}$", self.path.stem)) else 0

    def read_head(self, size: int) -> bytes:
        with self.open() as data:
            return data.read(size)

    def open_text(self) -> IO[str]:
        if self.size > MAX_FILE_BYTES:
            raise build_size_error(MAX_FILE_BYTES)
        if self.encoding.name is None:
            raise NotTextError(tr("It isn't text."))
        return io.TextIOWrapper(self.open(), self.encoding.name)

    def read_text_head(self) -> str:
        """Return the leading text for format detection, or "" for a binary file."""
        try:
            with self.open_text() as text:
                head = text.read(_TEXT_HEAD_CHARACTERS)
                if "\n" not in head and self.path.suffix.lower() in _JSON_LINES_SUFFIXES:
                    _skip_line(text)
                    head += "\n" + text.read(_TEXT_HEAD_CHARACTERS)
                return head.lstrip("\ufeff \t\n")
        except NotTextError:
            return ""

    def iter_lines(self, on_long_line: Callable[[int, str], None] | None = None) -> Iterator[str]:
        """Yield lines with their terminators. Unlike `splitlines`, this does not split at U+2028.

        A line over `MAX_LINE_CHARACTERS` is yielded as empty, and `on_long_line` gets its number and the cause.
        """
        with self.open_text() as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS and not line.endswith("\n"):
                    _skip_line(text)
                    line = "\n"
                    if on_long_line:
                        cause = tr("It is longer than {limit:,} characters.")
                        on_long_line(number, cause.format(limit=MAX_LINE_CHARACTERS))
                yield line


def _skip_line(text: IO[str]) -> None:
    while (chunk := text.readline(_TEXT_HEAD_CHARACTERS)) and not chunk.endswith("\n"):
        pass


class ArchiveBudget:
    """The limits shared by an archive of `packed_size` bytes and all archives nested in it."""

    def __init__(self, packed_size: int) -> None:
        self._max_bytes = min(MAX_UNCOMPRESSED_BYTES, max(RATIO_EXEMPT_BYTES, packed_size * MAX_COMPRESSION_RATIO))
        self._byte_count = self._member_count = 0

    def charge_members(self, members: Sequence[zipfile.ZipInfo]) -> None:
        """Count the declared sizes of `members`, which `zipfile` enforces on read."""
        self._member_count += len(members)
        self._byte_count += sum(member.file_size for member in members)
        if self._member_count > MAX_MEMBERS:
            raise ArchiveLimitError(tr("It holds more than {limit:,} files.").format(limit=MAX_MEMBERS))
        if self._byte_count > self._max_bytes:
            message = tr("It would unpack to {size:,} MB or more, far more than a real file of its size.")
            raise ArchiveLimitError(message.format(size=self._byte_count >> 20))


@dataclass(frozen=True)
class ExtractedDocument:
    """A document extracted from an archive into memory."""

    name: str
    content: bytes

    def write_to(self, directory: Path) -> Path:
        from pathvalidate import sanitize_filename

        path = directory / (sanitize_filename(self.name, platform="universal").strip(".") or "document")
        path.write_bytes(self.content)
        return path


def build_size_error(limit: int) -> InputError:
    return InputError(tr("It is larger than the limit of {limit:,} MB.").format(limit=limit >> 20))


def is_hidden_name(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "~$")) or name.casefold() in ("desktop.ini", "thumbs.db")


def list_files(root: Path) -> list[InputFile]:
    """List the files under `root` recursively. Symlinks are not followed, so nothing outside it is read."""
    files, pending = [], [(str(root), PurePosixPath(root.name))]
    while pending:
        directory, display_path = pending.pop()
        with os.scandir(directory) as entries:
            for entry in entries:
                if is_hidden_name(entry.name):
                    continue
                if is_real_directory(entry) and os.access(entry, os.R_OK):
                    pending.append((entry.path, display_path / entry.name))
                elif entry.is_file(follow_symlinks=False):
                    open_file, status = partial(_open_binary, entry.path), entry.stat()
                    files.append(InputFile(display_path / entry.name, status.st_size, open_file, None, status.st_mtime))
    return sorted(files, key=lambda file: str(file.path))


def _open_binary(path: str) -> IO[bytes]:
    return Path(path).open("rb")


def _get_modified_time(member: zipfile.ZipInfo) -> float:
    try:
        return time.mktime((*member.date_time, 0, 0, -1))
    except (OverflowError, ValueError):
        return 0


def list_members(archive: zipfile.ZipFile, path: PurePosixPath, budget: ArchiveBudget) -> list[InputFile]:
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    budget.charge_members(members)
    if any(member.flag_bits & 1 for member in members):
        raise InputError(tr("It is locked with a password."), tr("Unpack it yourself and import the folder."))
    return [
        InputFile(
            path / member.filename.lstrip("/"),
            member.file_size,
            partial(archive.open, member),
            modified_at=_get_modified_time(member),
        )
        for member in members
        if member.filename
        and not member.is_dir()
        and not any(is_hidden_name(part) for part in member.filename.split("/") if part.strip("."))
    ]


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Convert decoding, archive and OS errors to `InputError` with a user-facing message."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            tr("Part of it isn't readable text."), tr("Name its encoding with --encoding, or save it as UTF-8.")
        ) from error
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise InputError(tr("The archive is damaged or cut short."), tr("Download it again.")) from error
    except NotImplementedError as error:
        advice = tr("Unpack it yourself and import the folder.")
        raise InputError(tr("It is packed in a way that Companion can't open."), advice) from error
    except OSError as error:
        raise InputError(tr("It can't be read: {cause}.").format(cause=error.strerror or error)) from error

"""Classifies import inputs by content as chats, cards, documents, directories or backups."""

import re
import shutil
import zipfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.imports import ContentKind
from companion.importing.cards.reader import YAML_SUFFIXES, is_card_file
from companion.importing.documents import DOCUMENT_SUFFIXES
from companion.importing.export.full_backup import MANIFEST_NAME
from companion.importing.files import (
    ArchiveBudget,
    ArchiveLimitError,
    InputFile,
    list_files,
    list_members,
    translate_read_errors,
)
from companion.importing.readers.base import ChatFormat, ReadContext, SkipKind
from companion.importing.readers.formats import (
    CHAT_SUFFIXES,
    describe_unsupported_html,
    detect_chat_format,
    is_document_like,
)
from companion.importing.readers.json_stream import JsonCursor
from companion.memory.workspace.credentials import screen_text
from companion.memory.workspace.scanner import scan_directory

MAX_NESTING = 3

_MEMBER_SUFFIXES = CHAT_SUFFIXES | YAML_SUFFIXES | {".zip", ".charx", ".html"}
_WORKSPACE_SUBDIRECTORIES = ("chat", "agent")
_PLAIN_SUFFIXES = DOCUMENT_SUFFIXES | {"", ".csv", ".tsv"}
_PNG_SIGNATURE = b"\x89PNG"
_CARD_CHUNK = re.compile(rb"(?:tEXt|zTXt|iTXt)(?i:chara|ccv3)\0")
_TIME_OR_JSON = re.compile(rb'\d[:.]\d\d|\d h \d\d|\d-\d\d-\d|[\xa0-\xbf]:[\xd9\xdb\xe0]|":')
_MAX_IMAGE_BYTES = 64 << 20
_MAX_BUFFERED_BYTES = 1 << 18


@dataclass
class ClassifiedInputs:
    chats: list[tuple[InputFile, ChatFormat]] = field(default_factory=list)
    cards: list[InputFile] = field(default_factory=list)
    documents: list[InputFile] = field(default_factory=list)
    memory_lists: list[InputFile] = field(default_factory=list)
    directories: list[Path] = field(default_factory=list)
    backups: list[Path] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(len(items) for items in vars(self).values())


class InputClassifier:
    """Collects classified files in `inputs`. Archive members stay readable until `exit_stack` closes."""

    def __init__(self, context: ReadContext, exit_stack: ExitStack) -> None:
        self.inputs = ClassifiedInputs()
        self.skipped: list[str] = []
        self.has_plain_text = False
        """Whether the `read_as` option applies to any file."""
        self._context = context
        self._exit_stack = exit_stack

    def classify_paths(self, paths: Sequence[Path]) -> Iterator[InputFile]:
        """Classify `paths`, yielding each visited file so that the caller can report progress."""
        for path in dict.fromkeys(paths):
            self._context.seen_names.add(path.name)
            with self._context.catch_file_errors(path.name):
                if path.is_dir():
                    yield from self._classify_directory(path)
                else:
                    yield from self._classify_file(path)

    def _classify_directory(self, path: Path) -> Iterator[InputFile]:
        initial_count = len(self.inputs)
        files = [replace(file, code_page=self._context.options.encoding) for file in list_files(path)]
        problem_count = self._context.problem_count
        documents, unknown_files = yield from self._classify_members(files, 0, None)
        subdirectories = (path / name for name in _WORKSPACE_SUBDIRECTORIES)
        is_unrecognized = len(self.inputs) == initial_count and self._context.problem_count == problem_count
        if documents or is_unrecognized or any(map(Path.is_dir, subdirectories)):
            self.inputs.directories.append(path)
            self._report_uncertain_encodings(documents)
        else:
            self._report_skipped_files(path, unknown_files)

    def _report_uncertain_encodings(self, documents: Sequence[InputFile]) -> None:
        """A directory is synced again later without options, so its documents always use the detected encoding."""
        notice = tr(
            "The encoding of {file} is uncertain, and it reads “{excerpt}”. If that is wrong, save it as UTF-8."
        )
        for file in (file for file in documents if file.path.suffix.lower() not in (".pdf", ".docx")):
            with suppress(OSError):
                for candidate in file.encoding.candidates[:1]:
                    self._context.add_notice(notice.format(file=file.path, excerpt=candidate.excerpt))

    def _report_skipped_files(self, directory: Path, unknown_files: Sequence[InputFile]) -> None:
        """Report the credentials, outside links and other unread files of a `directory` that will not be synced."""
        listing = scan_directory(directory, (), ())
        reasons = {PurePosixPath(directory.name, name): file.skip_reason for name, file in listing.files.items()}
        for file in unknown_files:
            if file.path.suffix.lower() in CHAT_SUFFIXES:
                with suppress(InputError, OSError, UnicodeError):
                    reasons[file.path] = screen_text(file.path.name, file.read_text_head())[1]
        self.skipped += sorted(reason.describe_file(str(path)) for path, reason in reasons.items() if reason)
        self._add_skipped_files(SkipKind.UNKNOWN_FILE, [file for file in unknown_files if not reasons.get(file.path)])

    def _classify_file(self, path: Path) -> Iterator[InputFile]:
        file = InputFile.from_path(path, self._context.options.encoding)
        yield file
        signature = file.read_head(4)
        if not signature:
            raise InputError(tr("It is empty."))
        if signature == _PNG_SIGNATURE:
            self.inputs.cards.append(file)
        elif signature == b"%PDF":
            self.inputs.documents.append(file)
        elif signature.startswith(b"PK\3\4") or zipfile.is_zipfile(path):
            initial_counts = len(self.inputs), self._context.problem_count
            yield from self._classify_outer_archive(file)
            if (len(self.inputs), self._context.problem_count) == initial_counts:
                raise InputError(tr("It holds no chat, card or document that Companion knows."))
        elif self._context.options.read_as == ContentKind.MEMORIES and path.suffix.lower() in _PLAIN_SUFFIXES:
            self.has_plain_text = True
            self.inputs.memory_lists.append(file)
        elif not self._classify_text(file):
            read_as = self._context.options.read_as
            if read_as == ContentKind.CHAT or not (read_as or path.suffix.lower() in DOCUMENT_SUFFIXES | {""}):
                raise _build_unknown_format_error(file)
            self.has_plain_text = True
            self.inputs.documents.append(file)

    def _classify_outer_archive(self, file: InputFile) -> Iterator[InputFile]:
        """Classify an archive on disk. If it exceeds a limit at any depth, none of its content is kept."""
        initial_lengths = [(items, len(items)) for items in vars(self.inputs).values()]
        try:
            yield from self._classify_archive(file, 1, ArchiveBudget(file.size))
        except ArchiveLimitError:
            for items, length in initial_lengths:
                del items[length:]
            raise

    def _open_archive(self, file: InputFile, depth: int) -> zipfile.ZipFile:
        """A nested archive is copied first, because each backward seek would decompress it from its start."""
        data: IO[bytes] = self._exit_stack.enter_context(file.open())
        if depth > 1:
            directory = str(self._context.temp_directory) if self._context.temp_directory else None
            copy = self._exit_stack.enter_context(SpooledTemporaryFile(_MAX_BUFFERED_BYTES, dir=directory))  # noqa: SIM115
            shutil.copyfileobj(data, copy)
            data = copy
        return self._exit_stack.enter_context(zipfile.ZipFile(data))

    def _classify_archive(self, file: InputFile, depth: int, budget: ArchiveBudget) -> Iterator[InputFile]:
        if depth > MAX_NESTING:
            raise InputError(tr("It has archives inside archives more than {limit} deep.").format(limit=MAX_NESTING))
        archive = self._open_archive(file, depth)
        member_files = [
            replace(member, code_page=file.code_page) for member in list_members(archive, file.path, budget)
        ]
        names = set(archive.namelist())
        if MANIFEST_NAME in names:
            self.inputs.backups.extend([file.disk_path] if file.disk_path else [])
        elif "card.json" in names:
            self.inputs.cards.append(file)
        elif "word/document.xml" in names:
            self.inputs.documents.append(file)
        elif "xl/workbook.xml" in names:
            raise InputError(tr("It is a spreadsheet."), tr("Save it as CSV and import that."))
        else:
            chat_count = len(self.inputs.chats)
            documents, unknown_files = yield from self._classify_members(member_files, depth, budget)
            self._add_skipped_files(SkipKind.UNKNOWN_FILE, unknown_files)
            # Documents in a chat archive are attachments, possibly from other people, so they are skipped.
            if len(self.inputs.chats) == chat_count:
                self.inputs.documents.extend(documents)
            else:
                self._add_skipped_files(SkipKind.ATTACHED_FILE, documents)

    def _classify_members(
        self, files: Sequence[InputFile], depth: int, budget: ArchiveBudget | None
    ) -> Generator[InputFile, None, tuple[list[InputFile], list[InputFile]]]:
        """Add the chats and cards in `files` to `inputs`, and return the documents and the remaining files."""
        documents, others, chat_count = list[InputFile](), list[InputFile](), len(self.inputs.chats)
        self._context.seen_names.update(part for file in files for part in file.path.parts)
        for file in files:
            suffix, is_classified = file.path.suffix.lower(), False
            if budget and suffix in (".docx", ".charx"):
                budget.charge_members(_list_archive_entries(file))
            if suffix in _MEMBER_SUFFIXES and file.size:
                yield file
                is_classified = True
                with self._context.catch_file_errors(file.path, is_nested=budget is not None):
                    is_classified = yield from self._classify_member(file, depth, budget)
            if not is_classified:
                (documents if suffix in DOCUMENT_SUFFIXES else others).append(file)
        may_have_cards = all(file_format.role_play for _, file_format in self.inputs.chats[chat_count:])
        unknown_files = []
        for file in others:
            if may_have_cards and file.path.suffix.lower() == ".png" and file.size < _MAX_IMAGE_BYTES:
                yield file
                with self._context.catch_file_errors(file.path):
                    if _CARD_CHUNK.search(file.read_head(file.size)):
                        self.inputs.cards.append(file)
                        continue
            unknown_files.append(file)
        return documents, unknown_files

    def _classify_member(
        self, file: InputFile, depth: int, budget: ArchiveBudget | None
    ) -> Generator[InputFile, None, bool]:
        match file.path.suffix.lower():
            case ".charx":
                self.inputs.cards.append(file)
            case ".zip" if budget:
                yield from self._classify_archive(file, depth + 1, budget)
            case ".zip":
                yield from self._classify_outer_archive(file)
            case suffix:
                return (suffix != ".txt" or _may_be_chat(file)) and self._classify_text(file)
        return True

    def _classify_text(self, file: InputFile) -> bool:
        """Add `file` to `inputs` if it is a chat or a card, and return whether it is."""
        head = file.read_text_head()
        file_format = detect_chat_format(head)
        if file_format and file_format.measure_coverage:
            self.has_plain_text = True
            if is_document_like(file_format, file, head, self._context.options.read_as):
                return False
        if file_format:
            self.inputs.chats.append((file, file_format))
        elif is_card_file(file, head):
            self.inputs.cards.append(file)
        elif cause := describe_unsupported_html(file):
            raise InputError(cause)
        else:
            return False
        self._context.check_encoding(file)
        return True

    def _add_skipped_files(self, kind: SkipKind, files: Sequence[InputFile]) -> None:
        for file in sorted(files, key=lambda file: file.path.suffix.lower() not in CHAT_SUFFIXES):
            self._context.add_skipped(kind, name=file.path.name)


def _list_archive_entries(file: InputFile) -> list[zipfile.ZipInfo]:
    """Return no entries for a damaged archive, which is reported when it is read."""
    with suppress(InputError), translate_read_errors(), file.open() as data, zipfile.ZipFile(data) as archive:
        return archive.infolist()
    return []


def _may_be_chat(file: InputFile) -> bool:
    """Check the first 2 KB for a timestamp or JSON, to avoid full format detection on thousands of notes."""
    return bool(_TIME_OR_JSON.search(file.read_head(2048).replace(b"\0", b"")))


def _build_unknown_format_error(file: InputFile) -> InputError:
    head = file.read_text_head()
    if head.startswith(("{", "[")):
        with file.open_text() as text:
            # Raises a more specific error if the JSON is malformed.
            JsonCursor(text).read_value()
    return InputError(
        tr("It isn't a chat, card or document that Companion knows."),
        tr("A transcript needs the fields “speaker”, “time” and “text”, and a table needs them as its header."),
    )

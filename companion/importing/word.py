"""Streams the text of a Word (DOCX) document as it reads with all tracked changes accepted."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.parsers import expat

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.importing.files import ArchiveBudget, InputFile, list_members

MAX_ELEMENTS = 5_000_000
MAX_DEPTH = 500
_CHUNK_BYTES = 1 << 16
_BODY_PART = re.compile(r"word/document\d*\.xml")
_OTHER_PART = re.compile(r"word/(?:footnotes|endnotes|comments|header\d*|footer\d*|diagrams/data\d*)\.xml")
_IGNORED_ELEMENTS = frozenset({"del", "moveFrom", "Fallback", "pPr", "rPr", "rt"})
"""Deleted text, the duplicate of a text box for older readers, properties, and phonetic guides."""
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def read_docx(file: InputFile) -> Iterator[str]:
    """Yield the body, then the comments, notes, headers and footers."""
    with file.open() as data, zipfile.ZipFile(data) as archive:
        parts = {str(part.path): part for part in list_members(archive, PurePosixPath(), ArchiveBudget(file.size))}
        names = [*filter(_BODY_PART.fullmatch, parts)]
        if not names:
            raise _build_damaged_error()
        extractor = _TextExtractor()
        for name in (*names, *filter(_OTHER_PART.fullmatch, parts)):
            yield from extractor.iter_text(parts[name])


class _TextExtractor:
    """Takes text from any container, so that content controls, text boxes and nested tables need no special case."""

    def __init__(self) -> None:
        self._output: list[str] = []
        self._stack: list[str] = []
        self._separator = ""
        self._deleted_break_depths: set[int] = set()
        """The depths of open paragraphs whose break is a tracked deletion, which joins them to the next."""
        self._element_count = self._ignored_depth = self._cell_depth = 0

    def iter_text(self, part: InputFile) -> Iterator[str]:
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler, parser.EndElementHandler = self._start_element, self._end_element
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = self._add_characters, _reject_doctype
        with part.open() as data:
            try:
                while chunk := data.read(_CHUNK_BYTES):
                    parser.Parse(chunk)
                    yield "".join(self._output)
                    self._output.clear()
                parser.Parse(b"", True)
            except (expat.ExpatError, ValueError, LookupError) as error:
                raise _build_damaged_error() from error

    def _start_element(self, qualified_name: str, _: object) -> None:
        name = qualified_name.rpartition(" ")[2]
        self._stack.append(name)
        self._element_count += 1
        if self._element_count > MAX_ELEMENTS or len(self._stack) > MAX_DEPTH:
            raise InputError(tr("It has far more parts than a real Word document."))
        if name in ("del", "moveFrom") and self._ignored_depth == 2 and self._stack[-4:-1] == ["p", "pPr", "rPr"]:
            self._deleted_break_depths.add(len(self._stack) - 4)
        if self._ignored_depth or name in _IGNORED_ELEMENTS:
            self._ignored_depth += 1
        elif name == "tc":
            self._cell_depth += 1
        elif name == "txbxContent":
            self._separator = self._separator or "\n\n"
        elif name in _CHARACTERS:
            self._add_text(_CHARACTERS[name])

    def _end_element(self, _: str) -> None:
        name = self._stack.pop()
        if self._ignored_depth:
            self._ignored_depth -= 1
        elif name == "p" and len(self._stack) in self._deleted_break_depths:
            self._deleted_break_depths.remove(len(self._stack))
        elif name == "p":
            self._separator = (self._separator or " ") if self._cell_depth else "\n\n"
        elif name == "tc":
            self._cell_depth -= 1
            self._separator = " | "
        elif name in ("tr", "tbl"):
            self._separator = "\n" if name == "tr" else "\n\n"

    def _add_characters(self, text: str) -> None:
        if not self._ignored_depth and self._stack[-1] == "t":
            self._add_text(text)

    def _add_text(self, text: str) -> None:
        self._output += (self._separator, text)
        self._separator = ""


def _reject_doctype(*_: object) -> None:
    """Word never writes a DTD, and its entities could expand past the size limits."""
    raise _build_damaged_error()


def _build_damaged_error() -> InputError:
    return InputError(tr("It isn't a Word document, or it is damaged."))

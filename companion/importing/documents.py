"""Extracts text from plain text, Markdown, PDF and Word files. A chat file yields one line per message."""

import logging
from collections.abc import Iterator
from datetime import UTC
from functools import partial
from pathlib import Path

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import sanitize_text
from companion.core.types.imports import ContentKind, ReadOptions
from companion.importing.files import InputFile, build_size_error, translate_read_errors
from companion.importing.readers.base import ReadContext
from companion.importing.readers.formats import CHAT_SUFFIXES, TEXT_SUFFIXES, detect_chat_format, is_document_like
from companion.importing.word import read_docx

DOCUMENT_SUFFIXES = TEXT_SUFFIXES - {""} | {".pdf", ".docx"}
SUFFIXES = DOCUMENT_SUFFIXES | CHAT_SUFFIXES
MAX_DOCUMENT_BYTES = 500 << 20
MAX_DOCUMENT_CHARACTERS = 20_000_000
_CHUNK_CHARACTERS = 1 << 20

# pypdf's warnings about a malformed file include its content, which must not be logged.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def read_text(path: Path, options: ReadOptions | None = None) -> str:
    """Return the text of the document at `path` (blocking)."""
    options = options or ReadOptions()
    with translate_read_errors():
        file = InputFile.from_path(path, options.encoding)
        if file.size > MAX_DOCUMENT_BYTES:
            raise build_size_error(MAX_DOCUMENT_BYTES)
        read_plain_text = partial(_read_plain_text, read_as=options.read_as)
        read_chunks = {b"%PDF": _read_pdf, b"PK\3\4": read_docx}.get(file.read_head(4), read_plain_text)
        chunks, length = [], 0
        for chunk in read_chunks(file):
            chunks.append(chunk)
            length += len(chunk)
            if length > MAX_DOCUMENT_CHARACTERS:
                raise InputError(tr("It is longer than {limit:,} characters.").format(limit=MAX_DOCUMENT_CHARACTERS))
    return sanitize_text("".join(chunks)).strip()


def _read_plain_text(file: InputFile, read_as: str | None) -> Iterator[str]:
    file_format = detect_chat_format(head := file.read_text_head())
    if file_format is None or read_as == ContentKind.DOCUMENT or is_document_like(file_format, file, head, read_as):
        yield from _read_chunks(file)
        return
    context, is_empty = ReadContext(UTC), True
    for chat in file_format.read_chats(file, context):
        for message in chat.messages:
            if line := " ".join(message.text.split()):
                is_empty = False
                yield f"{message.speaker}: {line}\n"
    if is_empty:
        yield from _read_chunks(file)


def _read_chunks(file: InputFile) -> Iterator[str]:
    with file.open_text() as text:
        while chunk := text.read(_CHUNK_CHARACTERS):
            yield chunk


def _read_pdf(file: InputFile) -> Iterator[str]:
    import pypdf

    has_text = False
    with file.open() as data:
        try:
            for page in pypdf.PdfReader(data).pages:
                text = page.extract_text()
                has_text |= bool(text.strip())
                yield f"{text}\n\n"
        except pypdf.errors.FileNotDecryptedError as error:
            raise InputError(tr("It is locked with a password."), tr("Save a copy without one.")) from error
        except Exception as error:
            # pypdf raises arbitrary exception types for malformed files.
            raise InputError(tr("The PDF is damaged.")) from error
    if not has_text:
        raise InputError(tr("The PDF has no text in it, only pictures."), tr("Run it through text recognition first."))

"""Streaming JSON parser that buffers one value at a time and decodes it with the standard `json` module."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from io import StringIO
from typing import IO, Any

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.importing.files import InputFile, build_size_error
from companion.importing.readers.base import ReadContext

MAX_VALUE_CHARACTERS = 256 << 20
_CHUNK_CHARACTERS = 1 << 18
_MAX_TOKEN_CHARACTERS = 64
_SPACE = re.compile(r"[\s\ufeff\x1a]*+(?:(?:```|//).*+\s*+)*+")
"""Includes the code fences and comment lines of JSON that was copied from a chat."""
_STRUCTURAL_CHARACTERS = frozenset('{}[],:"')
_COMMENT_PREFIXES = ("//", "#", "```")
_DECODER = json.JSONDecoder(strict=False)


def strip_json_preamble(head: str) -> str:
    """Return `head` from its opening bracket, skipping comments and code fences, or "" if it isn't JSON."""
    start = re.match(r"(?:(?://|```).*+\n\s*+)*+(?=[{\[])", head)
    return head[start.end() :] if start else ""


def has_keys(head: str, *keys: str) -> bool:
    """Return whether `head` is JSON with all `keys` (regexes). Escaped quotes inside strings don't match."""
    return strip_json_preamble(head) != "" and all(re.search(rf'"(?:{key})"\s*:', head) for key in keys)


def list_top_level_keys(head: str) -> list[str]:
    """Return the keys of the JSON object at the start of `head`, which may be truncated."""
    keys: list[str] = []
    with suppress(InputError):
        keys.extend(JsonCursor(StringIO(head)).iter_keys())
    return keys


def to_text(value: object) -> str:
    """Convert the JSON scalar `value` to a string; null becomes "". Raise `InputError` for a container."""
    if type(value) is str:
        return value
    if isinstance(value, (dict, list)):
        raise InputError(tr("It has a list or an object where text should be."))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Normalize the case, Unicode form, whitespace and trailing period of `name` for comparison."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def iter_json_records(file: InputFile, context: ReadContext) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) from JSON Lines, a JSON array or concatenated pretty-printed objects."""
    with file.open_text() as text:
        cursor = JsonCursor(text)
        if cursor.peek_character() == "[":
            yield from ((cursor.line_number, cursor.read_value()) for _ in cursor.iter_items())
        elif strip_json_preamble(file.read_text_head()).partition("\n")[0].strip() == "{":
            while cursor.peek_character():
                yield cursor.line_number, cursor.read_value()
        else:
            yield from _iter_json_lines(file, context)


def iter_message_records(file: InputFile, context: ReadContext) -> Iterator[tuple[int, Any]]:
    """Like `iter_json_records`, but unwraps each object that has a "messages" array."""
    if not is_message_wrapper(file.read_text_head()):
        yield from iter_json_records(file, context)
        return
    with file.open_text() as text:
        cursor = JsonCursor(text)
        while cursor.peek_character():
            yield from ((cursor.line_number, value) for value in cursor.iter_member_values("messages"))


def is_message_wrapper(head: str) -> bool:
    return has_keys(head, "messages") and "messages" in list_top_level_keys(head)


def _iter_json_lines(file: InputFile, context: ReadContext) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) for each line. Malformed lines are reported to `context` and skipped."""
    for line_number, line in enumerate(context.iter_lines(file), 1):
        line = line.strip(" \t\n\xa0\ufeff\x1a,")
        if line and not line.startswith(_COMMENT_PREFIXES):
            try:
                yield line_number, _DECODER.decode(line)
            except (ValueError, RecursionError):
                context.add_line_problem(file, line_number, tr("It isn't valid JSON."))


class JsonCursor:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._buffer = ""
        self._offset = 0
        self._line_number = 1
        self._counted_offset = 0
        self._read_count = 0

    def peek_character(self) -> str:
        """Return the next non-whitespace character without consuming it, or "" at the end of the stream."""
        if (character := self._buffer[self._offset : self._offset + 1]) in _STRUCTURAL_CHARACTERS:
            return character
        while True:
            space = _SPACE.match(self._buffer, self._offset)
            assert space
            self._offset = space.end()
            if self._offset < len(self._buffer) or not self._fill_buffer():
                return self._buffer[self._offset : self._offset + 1]

    @property
    def line_number(self) -> int:
        self._line_number += self._buffer.count("\n", self._counted_offset, self._offset)
        self._counted_offset = self._offset
        return self._line_number

    def read_value(self) -> Any:
        self.peek_character()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                is_near_end = error.pos > len(self._buffer) - _MAX_TOKEN_CHARACTERS
                if (is_near_end or error.msg.startswith("Unterminated")) and self._fill_buffer():
                    continue
                self._offset = error.pos
                raise self._build_syntax_error() from error
            except (ValueError, RecursionError) as error:
                raise InputError(tr("It is nested too deeply, or holds a number that is too long.")) from error
            # A number at the end of the buffer may continue in the next chunk.
            if end < len(self._buffer) - _MAX_TOKEN_CHARACTERS or not self._fill_buffer():
                self._offset = end
                self._read_count += 1
                return value

    def iter_values(self) -> Iterator[Any]:
        """Yield the decoded elements of the next array."""
        return (self.read_value() for _ in self.iter_items())

    def iter_member_values(self, name: str) -> Iterator[Any]:
        """Yield the decoded elements of the array `name` in the next object."""
        for key in self.iter_keys():
            if key == name:
                yield from self.iter_values()

    def iter_items(self) -> Iterator[None]:
        """Yield before each element of the next array; the caller must consume the element."""
        return self._iter_elements("[", "]")

    def iter_keys(self) -> Iterator[str]:
        """Yield the keys of the next object, skipping each value that the caller does not read."""
        for _ in self._iter_elements("{", "}"):
            key = self.read_value()
            self._expect_character(":")
            read_count = self._read_count
            yield str(key)
            if read_count == self._read_count:
                self.read_value()

    def _iter_elements(self, opening: str, closing: str) -> Iterator[None]:
        self._expect_character(opening)
        while self.peek_character() != closing:
            yield
            if self.peek_character() != closing:
                self._expect_character(",")
        self._expect_character(closing)

    def _expect_character(self, character: str) -> None:
        if self.peek_character() != character:
            raise self._build_syntax_error()
        self._offset += 1
        self._read_count += 1

    def _fill_buffer(self) -> bool:
        unread_count = len(self._buffer) - self._offset
        if unread_count > MAX_VALUE_CHARACTERS:
            raise build_size_error(MAX_VALUE_CHARACTERS)
        chunk = self._stream.read(max(_CHUNK_CHARACTERS, min(unread_count, MAX_VALUE_CHARACTERS - unread_count)))
        if chunk:
            self._line_number, self._counted_offset = self.line_number, 0
            self._buffer, self._offset = self._buffer[self._offset :] + chunk, 0
        return bool(chunk)

    def _build_syntax_error(self) -> InputError:
        message = tr("It is damaged or cut short at line {number}, and nothing after that was read.")
        return InputError(message.format(number=self.line_number))

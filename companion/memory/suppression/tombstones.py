"""Hashes of erased text, which prevent a later import or sync from restoring it.

`TombstoneRow.fingerprint` has one of these stored forms, none of which may change:

- `HASH`: the `compute_fingerprint` of a whole message or sentence.
- `at:HASH`: a short message together with its time, so that the same words at another time are imported.
- `after:HASH`: a short imported message together with the one before it, for files whose messages have no time.
- `name:HASH`: a sender's name.
- `words:PREFIX:COUNT:HASH`: COUNT consecutive words wherever they occur, so that line breaks don't matter. HASH may
  include a document's name, which limits it to that document. PREFIX is a checksum of the first word.
"""

import re
import sqlite3
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

import regex

from companion.core.sentences import find_sentence_spans
from companion.core.text import UNSPACED_SCRIPTS
from companion.memory.text.similarity import compute_fingerprint
from companion.memory.text.tokens import extract_content_words
from companion.store.engine import get_raw_connection, open_connection
from companion.store.sql import execute_sql
from companion.store.transaction import Snapshot, Transaction

ERASED_NAME = "…"
TITLE_SCOPE = "imported chat title"
"""The document name that limits a passage's tombstone to the titles of imported chats."""
MAX_ORDINARY_WORDS = 5
MAX_REPEATED_WORDS = 2
"""Release 0.1.0 stored plain hashes of short lines too. Up to this length, they match only earlier messages."""

_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED_SCRIPTS}]]+", regex.VERSION1)
_LEADING_PUNCTUATION = regex.compile(r"(?r)(?<!\S)[^\w\s]{1,8}")
_TRAILING_PUNCTUATION = regex.compile(r"[^\w\s]{1,8}(?!\S)|[。！？]+")
_SINGLE_LINE_BREAK = re.compile(r"(?<!\n)\n(?!\n)")
_PREFIX_MASK = 0xFFF
_INSERT_MISSING = """
    INSERT INTO tombstone (fingerprint, erased, time) SELECT ?1, ?2, ?3
    WHERE NOT EXISTS (SELECT 1 FROM tombstone WHERE fingerprint = ?1 AND erased = ?2 AND time >= ?3)
"""

Tombstone = tuple[str, bool, float]
"""The `fingerprint`, `erased` and `time` columns of a `TombstoneRow`."""


class TombstoneSet:
    def __init__(self, times: Mapping[str, float]) -> None:
        self._times = times
        self._counts_by_prefix: defaultdict[int, set[int]] = defaultdict(set)
        for _, prefix, count, _ in (key.split(":") for key in times if key.startswith("words:")):
            self._counts_by_prefix[int(prefix)].add(int(count))

    def is_erased(self, text: str, time: float = 0) -> bool:
        """Return whether the message `text`, sent at the Unix time `time`, was erased."""
        if not self._times:
            return False
        if hash_timed_message(text, time) in self._times:
            return True
        erased_at = self._times.get(compute_fingerprint(text))
        if erased_at is None:
            return False
        words = _split_words(text)
        return time <= erased_at or len(words) > MAX_REPEATED_WORDS or _hash_words(words, "") in self._times

    def is_erased_after(self, text: str, previous_texts: Iterable[str]) -> bool:
        """Return whether the message `text` was erased where it followed one of `previous_texts`."""
        return bool(self._times) and any(hash_following_message(text, item) in self._times for item in previous_texts)

    def replace_erased_name(self, name: str) -> str:
        return ERASED_NAME if self._times and hash_name(name) in self._times else name

    def remove_erased_sentences(self, document: str, name: str = "") -> str:
        """Return the text of the document `name` without erased passages, however its lines are wrapped."""
        if not self._times:
            return document
        sentences = {*find_sentence_spans(document), *find_sentence_spans(_SINGLE_LINE_BREAK.sub(" ", document))}
        spans = [(start, end) for start, end in sentences if self._is_sentence_erased(document[start:end])]
        return _remove_spans(document, sorted([*spans, *self._find_word_spans(document, name)]))

    def _is_sentence_erased(self, sentence: str) -> bool:
        return compute_fingerprint(sentence) in self._times and bool(extract_content_words(sentence))

    def _find_word_spans(self, document: str, name: str) -> Iterator[tuple[int, int]]:
        matches = list(_WORD.finditer(document)) if self._counts_by_prefix else []
        words = [_normalize_word(match[0]) for match in matches]
        for index, word in enumerate(words):
            for count in self._counts_by_prefix.get(_compute_prefix(word), ()):
                window = words[index : index + count]
                if len(window) == count and any(_hash_words(window, scope) in self._times for scope in ("", name)):
                    start, end = matches[index].start(), matches[index + count - 1].end()
                    leading = _LEADING_PUNCTUATION.match(document, 0, start)
                    trailing = _TRAILING_PUNCTUATION.match(document, end)
                    yield leading.start() if leading else start, trailing.end() if trailing else end


def is_ordinary_line(text: str) -> bool:
    """Return whether `text` is short enough to recur by coincidence, like "Good night!"."""
    return len(_split_words(text)) <= MAX_ORDINARY_WORDS and not any(map(str.isdigit, text))


def hash_timed_message(text: str, time: float) -> str:
    return "at:" + compute_fingerprint(f"{round(time)} {text}")


def hash_following_message(text: str, previous_text: str) -> str:
    """For a chat's first message, `previous_text` is the chat's title."""
    return "after:" + compute_fingerprint(f"{compute_fingerprint(previous_text)} {text}")


def hash_name(name: str) -> str:
    return "name:" + compute_fingerprint(name)


def hash_passage(text: str, document_name: str = "") -> str:
    """Return the tombstone of the words of `text`, which applies only to `document_name` if that is given."""
    words = _split_words(text)
    return _hash_words(words, document_name) if words else compute_fingerprint(text)


def load_tombstones(db: Snapshot) -> TombstoneSet:
    db.flush()
    query = "SELECT fingerprint, max(time) FROM tombstone WHERE erased GROUP BY fingerprint"
    return TombstoneSet(dict(execute_sql(db, query)))


def add_tombstones(tx: Transaction, texts: Iterable[str], *, erased: bool) -> None:
    tombstones = [(compute_fingerprint(text), erased, tx.now.timestamp()) for text in texts]
    merge_tombstones(get_raw_connection(tx.connection()), tombstones)


def copy_tombstones(source_path: Path, target_path: Path) -> None:
    """Add the tombstones of one database file to another. Blocking."""
    with open_connection(source_path) as source, open_connection(target_path) as target:
        target.execute("BEGIN")
        merge_tombstones(target, source.execute("SELECT fingerprint, erased, time FROM tombstone"))
        target.execute("COMMIT")


def merge_tombstones(connection: sqlite3.Connection, tombstones: Iterable[Tombstone]) -> None:
    connection.executemany(_INSERT_MISSING, tombstones)


def remove_sentences(text: str, should_remove: Callable[[str], object]) -> str:
    return _remove_spans(text, [span for span in find_sentence_spans(text) if should_remove(text[slice(*span)])])


def _remove_spans(text: str, sorted_spans: Iterable[tuple[int, int]]) -> str:
    parts, offset = [], 0
    for start, end in sorted_spans:
        parts.append(text[offset:start])
        offset = max(offset, end)
    return "".join([*parts, text[offset:]])


def _split_words(text: str) -> list[str]:
    return list(map(_normalize_word, _WORD.findall(text)))


@lru_cache(50_000)
def _normalize_word(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


def _compute_prefix(word: str) -> int:
    return zlib.crc32(word.encode()) & _PREFIX_MASK


def _hash_words(words: Sequence[str], document_name: str) -> str:
    digest = compute_fingerprint(" ".join([PurePosixPath(document_name).name, *words]))
    return f"words:{_compute_prefix(''.join(words[:1]))}:{len(words)}:{digest}"

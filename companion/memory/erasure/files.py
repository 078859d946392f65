"""Searches the files that have no readable rows: logs and damaged copies. Every function blocks."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from companion.core.paths import AppPaths
from companion.memory.erasure.phrases import PhraseMatcher
from companion.memory.text.terms import extract_terms
from companion.memory.text.tokens import fold_for_search, tokenize_for_search
from companion.store import backups

CHUNK_BYTES = 1 << 24
CONTEXT_BYTES = 1024


def erase_from_logs(paths: AppPaths, texts: Sequence[str]) -> None:
    """Truncate each log file that contains one of `texts`. The app logs no user text, but a library might."""
    matcher = PhraseMatcher.from_phrases(texts)
    for path in filter(Path.is_file, paths.log_files):
        if matcher.has_exact_match(path.read_text("utf-8", "replace")):
            path.write_bytes(b"")


def find_damaged_copies(paths: AppPaths, texts: Sequence[str]) -> list[str]:
    """Return the file names of the damaged copies whose bytes, or whose WAL's, contain one of `texts`."""
    return [
        backup.path.name
        for backup in backups.list_damaged(paths)
        if any(
            _has_words(chunk, text)
            for suffix in ("", "-wal")
            for chunk in _iter_chunks(Path(f"{backup.path}{suffix}"))
            for text in texts
        )
    ]


def _iter_chunks(path: Path) -> Iterator[bytes]:
    """Yield overlapping chunks of the file, with ASCII letters in lowercase."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        overlap = b""
        while chunk := file.read(CHUNK_BYTES):
            yield overlap + chunk.lower()
            overlap = chunk[-2 * CONTEXT_BYTES :].lower()


def _has_words(chunk: bytes, text: str) -> bool:
    """Word boundaries are ignored, because SQLite stores adjacent columns without a separator."""
    word = max(re.findall(r"[^\W_]+", text) or [text], key=len)
    # The keyword index holds the term of every spelling, so the term finds those that the word doesn't.
    spellings = {word, word.lower(), word.upper(), word.title(), *sorted(extract_terms(word), key=len)[-1:]}
    expected_forms = (
        tokenize_for_search(text)[: CONTEXT_BYTES // 16] or [text],
        extract_terms(text)[: CONTEXT_BYTES // 16],
    )
    for needle in {spelling.encode().lower() for spelling in spellings}:
        offset = -1
        while (offset := chunk.find(needle, offset + 1)) >= 0:
            context = chunk[max(offset - CONTEXT_BYTES, 0) : offset + CONTEXT_BYTES]
            folded = fold_for_search(context.decode(errors="ignore")).replace("'", "")
            if any(words and all(item in folded for item in words) for words in expected_forms):
                return True
    return False

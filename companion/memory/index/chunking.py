"""Splits messages, pages and documents into searchable chunks."""

import re

from companion.core.types.memories import MemoryKind

MAX_CHUNK_BYTES = 720
"""Fits the embedder's context window in any script."""

_BREAKS = [re.compile(each) for each in (r"\n\s*\n", r"\n|[.!?]\s|[。！？]", r"\s|[，、；]")]
_OVERLAP = 8
_BULLET = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s+")
_HEADING = re.compile(r"^ {0,3}#{1,6}(?:\s.*)?$", re.MULTILINE)


def split_text(text: str) -> list[str]:
    """Split `text` into chunks of at most `MAX_CHUNK_BYTES` at paragraph, sentence or word boundaries."""
    if len(text) <= MAX_CHUNK_BYTES and text.isascii():
        return [chunk] if (chunk := text.strip()) else []
    chunks, start = [], 0
    while start < len(text):
        window = text[start : start + MAX_CHUNK_BYTES].encode()[:MAX_CHUNK_BYTES].decode(errors="ignore")
        split_at = len(window) if start + len(window) == len(text) else _find_last_break(window)
        chunks.append(window[:split_at].strip())
        # Without a boundary, overlap the chunks so that no word is lost at the split.
        start += split_at or len(window) - _OVERLAP
    return [chunk for chunk in chunks if chunk]


def split_memory(kind: str, title: str, text: str) -> list[str]:
    if kind == MemoryKind.TOPIC:
        lines = [_BULLET.sub("", line) for line in _HEADING.sub("", text).splitlines()]
        return [chunk for line in lines if any(map(str.isalnum, line)) for chunk in split_text(line)]
    if kind == MemoryKind.SKILL:
        description = _BREAKS[0].split(_HEADING.sub("", text).strip())[0]
        return split_text(f"{title}: {description}" if title else description)[:1]
    return split_text(f"{title}: {text}" if title else text)


def _find_last_break(window: str) -> int | None:
    for pattern in _BREAKS:
        if matches := list(pattern.finditer(window, len(window) // 3)):
            return matches[-1].end()
    return None

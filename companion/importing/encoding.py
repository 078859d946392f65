"""Detects a text file's encoding, and lists the alternatives if the detection is uncertain."""

import re
from dataclasses import dataclass
from typing import IO

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.imports import EncodingCandidate

_SAMPLE_BYTES = 1 << 20
_MAX_SCANNED_BYTES = 64 << 20
_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (*(f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949)), "gb18030", "big5hkscs")
_MIN_CANDIDATE_RATIO = 0.2
_MIN_TIE_RATIO = 0.7
"""Both ratios compare an alternative's confidence with that of the best candidate."""
_MAX_CANDIDATES = 4
_EXCERPT_RADIUS = 20


@dataclass(frozen=True)
class DetectedEncoding:
    name: str | None
    """None for a binary file."""
    candidates: tuple[EncodingCandidate, ...] = ()
    """The plausible code pages, best first, if they decode the file differently."""
    is_tie: bool = False


def detect_encoding(data: IO[bytes], code_page: str | None) -> DetectedEncoding:
    """Detect the encoding of `data`. `code_page` overrides the result unless `data` is Unicode."""
    import chardet

    sample = _read_sample(data)
    if sample.isascii() and b"\0" not in sample:
        return DetectedEncoding("utf-8")
    results = chardet.detect_all(
        sample, max_bytes=len(sample), include_encodings=_UNICODE_ENCODINGS + _CODE_PAGES, ignore_threshold=True
    )
    name, confidence = results[0]["encoding"], results[0]["confidence"]
    if name and name.lower() in _UNICODE_ENCODINGS:
        return DetectedEncoding("utf-8" if name == "ascii" else name)
    if name is None:
        return DetectedEncoding(code_page)
    readings: dict[str, tuple[str, float]] = {}
    for result in results[:_MAX_CANDIDATES]:
        if (encoding := result["encoding"]) and result["confidence"] >= confidence * _MIN_CANDIDATE_RATIO:
            readings.setdefault(sample.decode(encoding, "replace"), (encoding, result["confidence"]))
    if len(readings) < 2:
        return DetectedEncoding(code_page or name)
    best_text, *other_texts = readings
    offset = next((i for i, pair in enumerate(zip(best_text, other_texts[0], strict=False)) if pair[0] != pair[1]), 0)
    candidates = tuple(EncodingCandidate(readings[text][0].lower(), _get_excerpt(text, offset)) for text in readings)
    return DetectedEncoding(code_page or name, candidates, readings[other_texts[0]][1] >= confidence * _MIN_TIE_RATIO)


def validate_encoding(name: str | None) -> None:
    try:
        b"\0\0\0\0".decode(name or "utf-8")
    except (LookupError, ValueError) as error:
        message = tr("“{name}” isn't an encoding that Companion knows.").format(name=name)
        raise InputError(message, tr("Name one such as windows-1252 or shift_jis.")) from error


def _read_sample(data: IO[bytes]) -> bytes:
    """Return the first chunk that is not plain ASCII, because ASCII is the same in all code pages."""
    sample = b""
    for _ in range(_MAX_SCANNED_BYTES // _SAMPLE_BYTES):
        sample = data.read(_SAMPLE_BYTES)
        if len(sample) < _SAMPLE_BYTES or not sample.isascii() or b"\0" in sample:
            break
    return sample


def _get_excerpt(text: str, offset: int) -> str:
    """Return the word at `offset`, up to `_EXCERPT_RADIUS` characters in each direction."""
    delimiter = r'[\s,;"|]'
    prefix = re.split(delimiter, text[max(0, offset - _EXCERPT_RADIUS) : offset])[-1]
    return prefix + text[offset] + re.split(delimiter, text[offset + 1 : offset + _EXCERPT_RADIUS])[0]

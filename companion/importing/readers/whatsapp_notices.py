"""Recognizes the text that WhatsApp writes in place of a message, by its structure where it has one."""

import re
import tomllib
import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from companion.core.patterns import lazy_compile
from companion.importing.readers.base import SkipKind
from companion.importing.readers.timestamps import strip_bidi_marks

APP_MARK = "\u200e"
"""iOS prefixes app-generated text with this character in every locale."""
_MAX_NOTICE_CHARACTERS = 300
_LABEL = lazy_compile(r"<\s?([^\W\d][^<>\d=]{1,80})>")
_MEDIA = lazy_compile(
    r"<\s?[^\W\d][^<>\d=/]{0,40}[:：]\s?[^<>]+\.\w{2,5}\s?>"
    r"|[A-Z]{3}-\d{8}-WA\d+\.\w* [(（][^()]+[)）]|[^:：]{1,30}[:：] ?https://maps\.google\.com/\?q=[-\d.,]+"
)
_ATTACHMENT = lazy_compile(r".+\.\w{2,5} \(([^()]+)\)")
_SUFFIX = lazy_compile(r"<([^<>\n]{1,60})>$")
_PREFIX = lazy_compile(r"\[([^\[\]\n]{1,40})\]\s*")
_POLL_FIELD = lazy_compile(r"([^:：]{1,30})[:：](.*)")
_VOTE_COUNT = lazy_compile(r"[(（]([^()]+)[)）]\.?$")
_ENCRYPTION_NOTICE = lazy_compile(r"Messages (?:and calls|to this \w+) are (?:now secured with )?end-to-end encrypt")


@cache
def _load_labels(kind: str) -> frozenset[str]:
    tables = tomllib.loads((files("resources") / "whatsapp.toml").read_text("utf-8"))
    return frozenset(_normalize_text(label) for labels in tables[kind].values() for label in labels)


def strip_placeholder(line: str) -> tuple[str, SkipKind | None]:
    """Return the caption in a message's first `line`, and the kind of generated text that was removed."""
    if line.startswith(APP_MARK) and not line.startswith(f"{APP_MARK}@"):
        return "", SkipKind.NOTICE
    caption, _, last = line.rpartition(APP_MARK)
    last = strip_bidi_marks(last).strip()
    if len(last) > _MAX_NOTICE_CHARACTERS or _is_edit_mark(last):
        return line, None
    attachment = last.endswith(")") and _ATTACHMENT.fullmatch(last)
    is_attachment = attachment and _normalize_text(attachment[1]) in _load_labels("attached")
    if is_attachment or (last[:1] == "<" and _is_media_label(last)) or _MEDIA.fullmatch(last):
        return caption + "\n", SkipKind.ATTACHMENT
    if _normalize_text(last) in _load_labels("notices") or _ENCRYPTION_NOTICE.match(last):
        return caption + "\n", SkipKind.NOTICE
    return line, None


def strip_edit_mark(text: str) -> str:
    suffix = text.endswith(">") and _SUFFIX.search(text)
    return text[: suffix.start()] if suffix and _is_edit_mark(suffix[0]) else text


def find_forward_mark(line: str) -> re.Match[str] | None:
    """Match the label at the start of `line`, which keeps its direction marks. After `APP_MARK`, any label counts."""
    if not (prefix := _PREFIX.match(strip_bidi_marks(line))):
        return None
    return (
        prefix if line.startswith(f"{APP_MARK}[") or _normalize_text(prefix[1]) in _load_labels("forwarded") else None
    )


def is_poll(lines: Sequence[str]) -> bool:
    """A poll is a label and a colon, a question, and options that share a label and usually end with a vote count."""
    lines = [text[:_MAX_NOTICE_CHARACTERS] for line in lines if (text := strip_bidi_marks(line).strip())]
    if len(lines) < 3 or not (title := _POLL_FIELD.fullmatch(lines[0])):
        return False
    options = [match for line in lines[-2:] if (match := _POLL_FIELD.fullmatch(line))]
    if len(options) < 2 or options[0][1] != options[1][1]:
        return False
    counts = [match[1] for option in options if (match := _VOTE_COUNT.search(option[2]))]
    if title[2]:
        return len(counts) == 2 and any(map(str.isdigit, "".join(counts)))
    # Some languages spell out small counts, and the labels are in upper case if the script has case.
    return len(counts) == 2 or (title[1] + options[0][1]).isupper()


def _is_edit_mark(text: str) -> bool:
    return text.startswith("<") and _has_stem(text, "edited")


def _is_media_label(text: str) -> bool:
    if not (label := _LABEL.fullmatch(text)):
        return False
    return _has_stem(text, "media") or _get_script(label[1]) not in map(_get_script, _load_labels("media"))


def _get_script(text: str) -> str:
    return unicodedata.name(text[0], "").partition(" ")[0]


def _has_stem(text: str, kind: str) -> bool:
    """Return whether a word starts with a stem of `kind`. A script without letter case may have no spaces either."""
    text = _normalize_text(text)
    word_starts = re.sub(r"\W", " ", f" {text}")
    return any(stem in text if stem == stem.upper() else f" {stem}" in word_starts for stem in _load_labels(kind))


def _normalize_text(text: str) -> str:
    return text.rstrip(".。।").casefold()

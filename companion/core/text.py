"""Token estimation, phrase matching and escaping for text in any script."""

import re
import string
from collections.abc import Iterable

import regex

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""The scripts written without spaces between words, as the body of a regex character class."""

_SPACED_LETTER = rf"[\w--[{UNSPACED_SCRIPTS}]]"
_NON_SYMBOLS = bytes(code for code in range(256) if chr(code) not in f"{string.digits}{string.punctuation}\n")
_LETTER_MASK = bytes(ord("a" if chr(code) in string.ascii_letters else " ") for code in range(256))
_LETTERS_PER_TOKEN = 7
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def estimate_tokens(text: str) -> int:
    """Approximate the token count of common tokenizers, tending to overestimate."""
    data = text.encode()
    non_ascii_bytes = len(data) - len(text.encode("ascii", "ignore"))
    # A token starts at each word's first letter, and after every `_LETTERS_PER_TOKEN` more.
    mask = (b" " + data).translate(_LETTER_MASK)
    word_tails = mask.replace(b" a", b" ")
    letter_tokens = len(mask) - len(word_tails) + word_tails.count(b"a" * _LETTERS_PER_TOKEN)
    return letter_tokens + len(data.translate(None, _NON_SYMBOLS)) + (non_ascii_bytes + 1) // 2


def sanitize_text(text: str) -> str:
    """Replace NUL and lone surrogates, which SQLite and JSON can't store, with U+FFFD."""
    return _UNSTORABLE.sub("\ufffd", text)


def fold_case(text: str) -> str:
    """Casefold `text` and normalize typographic apostrophes."""
    return text.casefold().replace("’", "'")


def compile_phrase_pattern(phrases: Iterable[str]) -> regex.Pattern[str]:
    """Compile a case-insensitive pattern matching any of `phrases` as whole words ("Al", not "Also")."""
    longest_first = sorted(phrases, key=len, reverse=True)
    alternatives = [_build_bounded_pattern(phrase.split()) for phrase in longest_first if phrase.strip()]
    return regex.compile("|".join(alternatives) or "(?!)", regex.IGNORECASE | regex.VERSION1)


def _build_bounded_pattern(words: list[str]) -> str:
    lookbehind = f"(?<!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, words[0][0], regex.VERSION1) else ""
    lookahead = f"(?!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, words[-1][-1], regex.VERSION1) else ""
    return lookbehind + r"\s+".join(regex.sub("['’]", "['’]", regex.escape(word)) for word in words) + lookahead


def escape_for_prompt(text: str) -> str:
    """Collapse `text` to one line and replace angle brackets, so that it can't inject a tag or a line."""
    return " ".join(text.replace("<", "‹").replace(">", "›").split())


def truncate_text(text: str, max_length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= max_length else line[: max_length - 1].rstrip() + "…"

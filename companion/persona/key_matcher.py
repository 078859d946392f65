"""Matches lore keys against text. Keys come from untrusted files, so time and memory use are bounded."""

import math
import re
import time
from functools import cache, lru_cache

import regex

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import UNSPACED_SCRIPTS, compile_phrase_pattern, fold_case, truncate_text

MAX_KEY_CHARACTERS = 1000
MAX_EXPANDED_SIZE = 100_000
PATTERN_TIMEOUT_SECONDS = 0.05
TURN_TIMEOUT_SECONDS = 0.25

_WORD = regex.compile(rf"[\w--[{UNSPACED_SCRIPTS}]]+", regex.VERSION1)
_REGEX_LITERAL = re.compile(r"/(.+)/([dgimsuvy]*)", re.DOTALL)
_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL}
_MIN_REPEATS = re.compile(r"\{(\d+)")
_NOT_JAVASCRIPT = re.compile(r"(?<!\\)(?:\\\\)*\(\?[^:=!<]")


def validate_key(key: str) -> None:
    if _REGEX_LITERAL.fullmatch(key) and _compile_if_safe(key) is None:
        raise InputError(tr("The pattern {key} is faulty or too complex.").format(key=truncate_text(key, 60)))


class LoreKeyMatcher:
    """Matches keys for one turn. An invalid or timed-out pattern does not match."""

    def __init__(self) -> None:
        self._deadline = time.thread_time() + TURN_TIMEOUT_SECONDS
        self._fold_text = cache(fold_case)
        self._get_words = cache(lambda text: frozenset(_WORD.findall(text)))

    def matches_key(self, key: str, text: str, case_sensitive: bool, whole_word: bool) -> bool:
        if key.startswith("/") and _REGEX_LITERAL.fullmatch(key):
            return self._matches_pattern(key, text)
        if not case_sensitive:
            key, text = fold_case(key), self._fold_text(text)
        if key not in text:
            return False
        if not whole_word:
            return True
        # Compiling a regex for each of thousands of keys is slow, so only multi-word keys use one.
        words = _WORD.findall(key)
        has_words = self._get_words(text).issuperset(words)
        return has_words and (len(words) < 2 or bool(compile_phrase_pattern([key]).search(text)))

    def _matches_pattern(self, key: str, text: str) -> bool:
        if time.thread_time() > self._deadline or (pattern := _compile_if_safe(key)) is None:
            return False
        try:
            return pattern.search(text, timeout=PATTERN_TIMEOUT_SECONDS, concurrent=True) is not None
        except TimeoutError:
            return False


def _compile_if_safe(key: str) -> regex.Pattern[str] | None:
    if len(key) > MAX_KEY_CHARACTERS or _NOT_JAVASCRIPT.search(key):
        return None
    # The compiler unrolls each repeat (minimum count + 1) times, so nested repeats multiply.
    size = len(key) * math.prod(int(count) + 1 for count in _MIN_REPEATS.findall(key)) * 2 ** key.count(")+")
    if size > MAX_EXPANDED_SIZE:
        return None
    return _compile_cached(key) if size <= MAX_KEY_CHARACTERS else _compile_pattern(key)


def _compile_pattern(key: str) -> regex.Pattern[str] | None:
    pattern, _, flag_letters = key[1:].rpartition("/")
    flags = sum({_FLAGS.get(letter, 0) for letter in flag_letters})
    try:
        return regex.compile(pattern.replace("[^]", r"[\s\S]"), flags, cache_pattern=False)
    except (regex.error, RecursionError):
        return None


_compile_cached = lru_cache(maxsize=1024)(_compile_pattern)

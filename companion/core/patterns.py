"""Lazily compiled regular expressions. There are hundreds, and most commands use none."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import regex

_COMPILERS: list[Callable[[], object]] = []


class _LazyPattern:
    def __init__(self, compile_pattern: Callable[[], object]) -> None:
        self._compile = cache(compile_pattern)
        _COMPILERS.append(self._compile)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._compile(), name)
        setattr(self, name, value)
        return value


def lazy_compile(pattern: str, flags: int = 0) -> re.Pattern[str]:
    return cast("re.Pattern[str]", _LazyPattern(lambda: re.compile(pattern, flags)))


def lazy_compile_regex(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    return cast("regex.Pattern[str]", _LazyPattern(lambda: regex.compile(pattern, flags)))


def compile_all_patterns() -> None:
    """Compile every lazy pattern (blocking). Called after startup so that no turn pays the compilation cost."""
    for compile_pattern in _COMPILERS:
        compile_pattern()

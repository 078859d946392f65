"""Parsing of English and numeric date expressions."""

from companion.memory.dates.parser import Period, find_period, is_past_tense

__all__ = ["Period", "find_period", "is_past_tense"]

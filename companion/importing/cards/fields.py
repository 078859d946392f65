"""Typed access to a card's JSON fields, tolerant of the variations between the tools that write them."""

import math
from collections.abc import Mapping
from typing import Any

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.personas import split_lore_keys


class CardFieldReader:
    """Each `pop_*` method removes all `names` from `remaining` and converts the first non-empty value."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.remaining = dict(values)

    def pop_text(self, *names: str) -> str:
        name, value = self._pop_first(names)
        if isinstance(value, list):
            return "\n".join(_to_text(name, line) for line in value)
        return _to_text(name, value)

    def pop_texts(self, *names: str) -> tuple[str, ...]:
        name, value = self._pop_first(names)
        return tuple(filter(None, (_to_text(name, item) for item in (value if isinstance(value, list) else [value]))))

    def pop_keys(self, *names: str) -> tuple[str, ...]:
        is_list = any(isinstance(self.remaining.get(name), list) for name in names)
        return self.pop_texts(*names) if is_list else split_lore_keys(self.pop_text(*names))

    def pop_bool(self, *names: str, default: bool) -> bool:
        name, value = self._pop_first(names)
        if value is None:
            return default
        if str(value).lower() not in ("true", "false", "1", "0"):
            raise _build_type_error(name, tr("true or false"))
        return str(value).lower() in ("true", "1")

    def pop_number(self, *names: str, default: float) -> float:
        name, value = self._pop_first(names)
        try:
            number = default if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise _build_type_error(name, tr("a number"))
        return number

    def pop_count(self, *names: str) -> int | None:
        number = self.pop_number(*names, default=-1)
        return None if number < 0 else int(min(number, 10**6))

    def pop_object(self, name: str) -> "CardFieldReader":
        _, value = self._pop_first((name,))
        if value and not isinstance(value, dict):
            raise _build_type_error(name, tr("a group of fields"))
        return CardFieldReader(value or {})

    def _pop_first(self, names: tuple[str, ...]) -> tuple[str, Any]:
        candidates = [(name, self.remaining.pop(name, None)) for name in names]
        return next(((name, value) for name, value in candidates if value not in (None, "")), (names[0], None))


def _to_text(name: str, value: Any) -> str:
    if isinstance(value, dict | list):
        raise _build_type_error(name, tr("text"))
    return "" if value is None else str(value)


def _build_type_error(name: str, expected: str) -> InputError:
    return InputError(tr("Its field “{name}” should be {expected}.").format(name=name, expected=expected))

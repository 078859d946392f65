"""Infers the field order of a file's numeric dates."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from companion.importing.readers import locales

_BUDDHIST_ERA_OFFSET = 543
_FIRST_BUDDHIST_YEAR = 2552
"""2009, before which no supported messenger wrote two-digit years."""
_DECISIVE_DATE_COUNT = 3
_SUSPICIOUS_GAP = timedelta(days=4 * 365)


class DateOrder(Enum):
    """The values are the indices of the year, month and day fields."""

    DAY_FIRST = (2, 1, 0)
    MONTH_FIRST = (2, 0, 1)
    YEAR_FIRST = (0, 1, 2)


class NumericDate(NamedTuple):
    text: str
    fields: tuple[str, ...]

    def to_date(self, order: DateOrder, today: date) -> date | None:
        """Return None if the fields are not a valid date in `order`."""
        year_text, month, day = (self.fields[index] for index in order.value)
        year = int(year_text)
        # Thai locales use the Buddhist calendar.
        if len(year_text) == 2 and _FIRST_BUDDHIST_YEAR <= year + 2500 <= min(today.year, 2050) + _BUDDHIST_ERA_OFFSET:
            year += 2500
        elif len(year_text) == 2:
            year += 2000 if year < 70 else 1900
        with suppress(ValueError):
            if len(year_text) in (2, 4):
                return date(year - _BUDDHIST_ERA_OFFSET if year > 2500 else year, int(month), int(day))
        return None


def infer_date_orders(dates: Sequence[NumericDate], languages: Collection[str], today: date) -> list[DateOrder]:
    """Return the orders that fit a file's distinct `dates`, most likely first. Several mean that it is ambiguous."""
    readings = {order: [day for item in dates if (day := item.to_date(order, today))] for order in DateOrder}
    fitting = [order for order in DateOrder if len(readings[order]) == max(map(len, readings.values()))]
    orders: list[DateOrder] = [order for order in fitting if order is not DateOrder.YEAR_FIRST]
    year_first_days = readings[DateOrder.YEAR_FIRST]
    if DateOrder.YEAR_FIRST not in fitting or not year_first_days or not orders:
        return orders or fitting
    days, tomorrow = readings[orders[0]], today + timedelta(days=1)
    if max(year_first_days) > tomorrow or _count_reversals(year_first_days) > _count_reversals(days):
        return orders
    year_first_languages = locales.find_year_first_languages([item.text for item in dates])
    if not year_first_languages or (languages and year_first_languages.isdisjoint(languages)):
        return orders
    is_compact = (max(year_first_days) - min(year_first_days)) * 10 < max(days) - min(days)
    if languages or max(days) > tomorrow or (is_compact and len(days) >= _DECISIVE_DATE_COUNT):
        return [DateOrder.YEAR_FIRST]
    is_more_recent = max(year_first_days) - max(days) > _SUSPICIOUS_GAP
    return [*orders, DateOrder.YEAR_FIRST] if is_compact or is_more_recent or " " in dates[0].text else orders


def _count_reversals(days: Sequence[date]) -> int:
    return sum(later < earlier for earlier, later in pairwise(days))

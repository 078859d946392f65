"""Calendar ranges in wall-clock time: adding a day preserves the hour across DST transitions."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

DAY = timedelta(days=1)
SATURDAY = 5
UNIT_STEPS = {
    "day": relativedelta(days=1),
    "night": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "weekend": relativedelta(weeks=1),
    "fortnight": relativedelta(weeks=2),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
    "decade": relativedelta(years=10),
}


class DateRange(NamedTuple):
    start: datetime
    end: datetime


@dataclass(frozen=True)
class DateContext:
    """The reference time and tense against which a relative date is resolved."""

    now: datetime
    """In the user's time zone."""
    prefer_future: bool

    def select_range(self, ranges: Iterable[DateRange], qualifier: str | None = None) -> DateRange:
        """Select from chronologically ordered `ranges` by `qualifier` ("last", "next"), or else by tense."""
        candidates = list(ranges)
        if qualifier in ("last", "past", "previous", "this past"):
            return [item for item in candidates if item.end <= self.now][-1]
        if qualifier in ("next", "coming", "this coming"):
            return next(item for item in candidates if item.start > self.now)
        if self.prefer_future:
            return next(item for item in candidates if item.end > self.now)
        return [item for item in candidates if item.start <= self.now][-1]

    def list_years(self) -> range:
        """Return enough years on each side of `now` to include a leap year."""
        return range(self.now.year - 4, self.now.year + 5)

    def get_month_range(self, year: int, first_month: int, month_count: int = 1) -> DateRange:
        start = datetime(year, first_month, 1, tzinfo=self.now.tzinfo)
        return DateRange(start, start + relativedelta(months=month_count))

    def get_day_range(self, year: int, month: int, day: int) -> DateRange:
        return get_unit_range(datetime(year, month, day, tzinfo=self.now.tzinfo), "day")


def get_unit_range(moment: datetime, unit: str) -> DateRange:
    """Return the day, week (from Monday), weekend, month or year that contains `moment`."""
    start = moment.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    match unit:
        case "week" | "fortnight":
            start -= start.weekday() * DAY
            return DateRange(start, start + 7 * DAY)
        case "weekend":
            start += (SATURDAY - start.weekday()) * DAY
            return DateRange(start, start + 2 * DAY)
        case "month":
            return DateRange(start.replace(day=1), start + relativedelta(day=1, months=1))
        case "year" | "decade":
            return DateRange(start.replace(month=1, day=1), start + relativedelta(month=1, day=1, years=1))
    return DateRange(start, start + DAY)

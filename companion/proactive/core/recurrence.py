"""Computes the occurrences of a repetition rule."""

from datetime import UTC, datetime, timedelta, tzinfo

from dateutil import rrule

from companion.core.types.proactive import Frequency, Recurrence

SHORTEST_MONTH_DAYS = 28


def get_next_occurrence(recurrence: Recurrence, after: datetime, zone: tzinfo) -> datetime | None:
    """Return the first occurrence later than `after`, in UTC, or None if the rule has ended.

    A local time that DST skips occurs an hour later, and one that DST repeats occurs once.
    """
    earliest = after.astimezone(zone).replace(tzinfo=None) - timedelta(days=1)
    occurrences = (local.replace(tzinfo=zone).astimezone(UTC) for local in _build_rule(recurrence).xafter(earliest))
    return next((occurrence for occurrence in occurrences if occurrence > after), None)


def _build_rule(recurrence: Recurrence) -> rrule.rrule:
    day = recurrence.month_day
    return rrule.rrule(
        getattr(rrule, recurrence.frequency.name),
        dtstart=recurrence.start,
        interval=recurrence.interval,
        until=recurrence.until,
        wkst=rrule.MO,
        byweekday=recurrence.weekdays or None,
        bymonth=recurrence.start.month if recurrence.frequency is Frequency.YEARLY else None,
        # The last of these days that exists in the month.
        bymonthday=range(min(day, SHORTEST_MONTH_DAYS), day + 1) if day else None,
        bysetpos=-1 if day else recurrence.week_number,
    )

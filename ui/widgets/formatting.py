"""Formats dates, times and numbers in the user's time zone and locale."""

from datetime import UTC, date, datetime, timedelta

from PySide6.QtCore import QDate, QLocale, QTime

from companion.core.clock import Clock
from companion.core.i18n import tr, trn


def format_date(time: datetime, clock: Clock) -> str:
    """Format `time` as "3 Feb 2026"."""
    return _format_pattern(time, clock, tr("d MMM yyyy"))


def format_short_date(day: date) -> str:
    """Format `day` as "3 Feb"."""
    return QLocale().toString(QDate(day.year, day.month, day.day), tr("d MMM"))


def format_day(time: datetime, clock: Clock) -> str:
    """Format `time` relative to today: "Today", "Yesterday", "Tomorrow", "Wednesday", "12 Dec" or "3 Feb 2025"."""
    local_day, today = (value.astimezone(clock.get_timezone()).date() for value in (time, clock.now()))
    days_ago = (today - local_day).days
    if relative_name := {-1: tr("Tomorrow"), 0: tr("Today"), 1: tr("Yesterday")}.get(days_ago):
        return relative_name
    if 0 < days_ago < 7:
        return _format_pattern(time, clock, "dddd")
    return format_short_date(local_day) if local_day.year == today.year else format_date(time, clock)


def format_time(time: datetime, clock: Clock) -> str:
    local_time = time.astimezone(clock.get_timezone())
    pattern = QLocale().timeFormat(QLocale.FormatType.ShortFormat).replace(":ss", "")
    return QLocale().toString(QTime(local_time.hour, local_time.minute), pattern)


def format_time_or_day(time: datetime, clock: Clock) -> str:
    """Format `time` as a time of day if it is today, and otherwise as a day."""
    name = format_day(time, clock)
    return format_time(time, clock) if name == tr("Today") else name


def format_duration(span: timedelta) -> str:
    """Format `span` as "5 minutes", "9 hours" or "2 days"."""
    minutes = max(1, round(span / timedelta(minutes=1)))
    if minutes < 60:
        return trn("{count} minute", "{count} minutes", minutes).format(count=minutes)
    if (hours := round(minutes / 60)) < 48:
        return trn("{count} hour", "{count} hours", hours).format(count=hours)
    days = round(hours / 24)
    return trn("{count} day", "{count} days", days).format(count=days)


def format_number(value: int) -> str:
    """Format `value` with group separators, as in "1,284"."""
    locale = QLocale()
    locale.setNumberOptions(QLocale.NumberOption.DefaultNumberOptions)
    return locale.toString(value)


def to_qdate(time: datetime, clock: Clock) -> QDate:
    local_time = time.astimezone(clock.get_timezone())
    return QDate(local_time.year, local_time.month, local_time.day)


def from_qdate(day: QDate, clock: Clock, time_source: datetime | None = None) -> datetime:
    """Return the UTC datetime of `day` at local midnight, or at the local time of day of `time_source`."""
    midnight = datetime(day.year(), day.month(), day.day(), tzinfo=clock.get_timezone())
    local_time = time_source.astimezone(clock.get_timezone()) if time_source else midnight
    return datetime.combine(midnight, local_time.timetz()).astimezone(UTC)


def _format_pattern(time: datetime, clock: Clock, pattern: str) -> str:
    return QLocale().toString(to_qdate(time, clock), pattern)

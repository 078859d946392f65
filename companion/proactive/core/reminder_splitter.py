"""Splits a sentence that asks for several reminders, such as "at 5 to call Mum and at 7 to feed the cat"."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

from companion.core.patterns import lazy_compile
from companion.memory.dates import find_period
from companion.proactive.core.reminder_parser import (
    REQUEST_PATTERN,
    SUBJECT_MARKER,
    ReminderRequest,
    parse_reminder_request,
)
from companion.proactive.core.schedule_parser import (
    Schedule,
    has_repetition,
    is_clock_time,
    move_schedule,
    parse_schedules,
    remove_schedule,
)

MAX_SEPARATORS = 8
"""Bounds the splits that are tried, each of which parses the sentence again."""
_SEPARATOR = lazy_compile(r"[,;]? (?P<conjunction>and(?: then| also)?|then) |[,;] ", re.IGNORECASE)


@dataclass(frozen=True)
class ReminderSplitter:
    now: datetime
    zone: tzinfo

    def parse_reminders(self, sentence: str, previous: Schedule | None = None) -> list[ReminderRequest]:
        """Return each reminder in `sentence`. `previous` is the schedule of the reminder that precedes `sentence`."""
        if (whole := self._parse_single(sentence, previous)) is None:
            return []
        separators = list(_SEPARATOR.finditer(sentence))[:MAX_SEPARATORS]
        for index, separator in enumerate(separators):
            head, tail = sentence[: separator.start()], sentence[separator.end() :]
            if (first := self._parse_single(head, previous)) is None:
                continue
            if first.subject:
                ends = [later.start() for later in separators[index + 1 :]]
                part = sentence[separator.end() : min(ends, default=len(sentence))]
                if others := self._parse_following(first, head, tail, part):
                    return [first, *others]
            if separator["conjunction"] and (schedules := self._list_shared_schedules(whole, first, head, tail)):
                return [replace(whole, subject=first.subject or whole.subject, schedules=schedules)]
        return [whole]

    def _parse_following(self, first: ReminderRequest, head: str, tail: str, part: str) -> list[ReminderRequest]:
        """Return the reminders in `tail`, or none if it continues `first.subject`. `part` is its first clause."""
        request = REQUEST_PATTERN.search(part)
        if request and (request.start() == 0 or self._is_only_time(part[: request.start("verb")])):
            text = tail
        else:
            marker = SUBJECT_MARKER.search(part)
            has_marker = marker is not None and self._is_only_time(part[: marker.start()])
            # In "at 5 to call Mum and book a table for Friday", the second time is part of the subject.
            if not first.schedules or (not has_marker and head.endswith(first.subject)):
                return []
            text = f"remind me {'' if has_marker else 'to '}{tail}"
            following = self._parse_single(text)
            if not (following and following.subject and following.schedules) or self._is_only_time(part):
                return []
        return self.parse_reminders(text, first.schedules[-1] if first.schedules else None)

    def _inherit_day(self, previous: Schedule, following: ReminderRequest, part: str) -> ReminderRequest:
        """Give `following` the day or repetition of `previous` if its text `part` names only a time of day."""
        period = find_period(part, self.now, self.zone, prefer_future=True)
        if not (period and len(following.schedules) == 1) or has_repetition(part):
            return following
        clock = part[slice(*period.span)]
        remainder = part[: period.span[0]] + part[period.span[1] :]
        if not is_clock_time(clock) or parse_schedules(remainder, self.now, self.zone):
            return following
        # Parsing from the previous reminder reads "at 3" after "at 8am" as 15:00.
        for later in parse_schedules(clock, previous.due_at, self.zone):
            local_due = later.due_at.astimezone(self.zone)
            clock = f"{local_due.hour % 12 or 12}:{local_due.minute:02}{'am' if local_due.hour < 12 else 'pm'}"
        schedule = move_schedule(previous, clock, self.now, self.zone)
        return replace(following, schedules=[schedule]) if schedule else following

    def _list_shared_schedules(
        self, whole: ReminderRequest, first: ReminderRequest, head: str, tail: str
    ) -> list[Schedule]:
        """Return both schedules of one subject with two dates: "on Monday and Friday at 9 to water the plants"."""
        if len(whole.schedules) != 1 or whole.schedules[0].recurrence or len(first.schedules) != 1:
            return []
        marker = None if first.subject else SUBJECT_MARKER.search(tail)
        time_text = tail[: marker.start()] if marker else tail
        second = move_schedule(first.schedules[0], time_text, self.now, self.zone)
        if second is None or not self._is_only_time(time_text):
            return []
        # A time of day that is given once holds for both dates.
        earlier = move_schedule(second, head, self.now, self.zone) or first.schedules[0]
        return list(dict.fromkeys([earlier, second]))

    def _parse_single(self, text: str, previous: Schedule | None = None) -> ReminderRequest | None:
        request = parse_reminder_request(text, self.now, self.zone)
        return self._inherit_day(previous, request, text) if request and previous else request

    def _is_only_time(self, text: str) -> bool:
        return not any(map(str.isalnum, remove_schedule(text, self.now, self.zone)))

"""User-facing descriptions of schedules and request results, shared by the window and the command line."""

import calendar
from datetime import datetime, tzinfo

from companion.core.i18n import tr, trn
from companion.core.text import truncate_text
from companion.core.types.proactive import Frequency, Recurrence
from companion.core.types.requests import REMINDER_KINDS, RequestKind, RequestResult, RequestStatus

MAX_QUOTE_LENGTH = 120
_WORKING_DAYS = (0, 1, 2, 3, 4)


def describe_schedule(due_at: datetime, recurrence: Recurrence | None, zone: tzinfo) -> str:
    """Return the exact time, such as "Thursday 11 June 2026 at 15:00, then every day at 15:00"."""
    local = due_at.astimezone(zone)
    due_text = tr("{time:%A} {time.day} {time:%B %Y} at {time:%H:%M}").format(time=local)
    if recurrence is None:
        return due_text
    text = tr("{due}, then {rule}").format(due=due_text, rule=_describe_recurrence(recurrence))
    if recurrence.frequency is not Frequency.HOURLY and recurrence.start.time() != local.time():
        text = tr("{schedule} at {time:%H:%M}").format(schedule=text, time=recurrence.start)
    if recurrence.until:
        text = tr("{schedule} until {end.day} {end:%B %Y}").format(schedule=text, end=recurrence.until)
    return text


def describe_result(result: RequestResult, zone: tzinfo) -> str:
    kind = RequestKind.CORRECT if result.replaced_text else result.kind
    return _get_template(kind, result.status).format(
        text=truncate_text(result.text, MAX_QUOTE_LENGTH),
        replaced=truncate_text(result.replaced_text, MAX_QUOTE_LENGTH),
        schedule=describe_schedule(result.due_at, result.recurrence, zone) if result.due_at else "",
    )


def _get_template(kind: RequestKind, status: RequestStatus) -> str:
    is_reminder = kind in REMINDER_KINDS
    match status:
        case RequestStatus.DONE:
            return {
                RequestKind.REMEMBER: tr("Remembered: “{text}”"),
                RequestKind.FORGET: tr("Forgotten and moved to the trash: “{text}”"),
                RequestKind.CORRECT: tr("Corrected: “{replaced}” is now “{text}”"),
                RequestKind.REMIND: tr("Reminder set for {schedule}: “{text}”"),
                RequestKind.MOVE: tr("Reminder moved to {schedule}: “{text}”"),
                RequestKind.CANCEL: tr("Reminder cancelled: “{text}”"),
            }[kind]
        case RequestStatus.UNDONE | RequestStatus.SUSPENDED:
            return {
                RequestKind.REMEMBER: tr("Undone. This is not remembered."),
                RequestKind.FORGET: tr("Undone. Remembered again: “{text}”"),
                RequestKind.CORRECT: tr("Undone. The correction is not kept."),
                RequestKind.REMIND: tr("This reminder is no longer set."),
                RequestKind.MOVE: tr("Undone. The reminder was not moved: “{text}”"),
                RequestKind.CANCEL: tr("Undone. The reminder is set again: “{text}”"),
            }[kind]
        case RequestStatus.REDUNDANT:
            return tr("Already set for {schedule}: “{text}”") if is_reminder else tr("Already remembered: “{text}”")
        case RequestStatus.NEEDS_TIME:
            return tr("No reminder was set or moved yet. When should it come? Say a day or a time still to come.")
        case RequestStatus.OFFERED:
            return {
                RequestKind.FORGET: tr("Not forgotten yet. Do you mean “{text}”?"),
                RequestKind.CORRECT: tr("Not corrected yet. Do you mean “{text}”?"),
                RequestKind.MOVE: tr("Not moved yet. Do you mean “{text}”, to {schedule}?"),
                RequestKind.CANCEL: tr("Not cancelled yet. Do you mean “{text}”, {schedule}?"),
            }[kind]
        case RequestStatus.NOT_FOUND if is_reminder:
            return tr("No waiting reminder matches that, so none was changed.")
        case RequestStatus.NOT_FOUND:
            return tr("No memory was changed: none clearly matches. Which one do you mean?")
        case RequestStatus.UNREAD if is_reminder:
            return tr(
                "No reminder was set or changed: the model couldn't read this as a request. "
                "Plain English always works, such as “Remind me tomorrow at 9 to call Mum”."
            )
        case RequestStatus.UNREAD:
            return tr(
                "Nothing was forgotten or corrected: the model couldn't read this as a request. "
                "Use the Memory pane, or plain English, such as “Forget that I live in Lisbon”."
            )
        case RequestStatus.OFF_RECORD:
            return tr("Off the record, no memory or reminder is saved or changed. Leave it, then ask again.")
        case RequestStatus.FALSE_CLAIM:
            return tr("Correction: no reminder was set here, whatever this reply says.")


def _describe_recurrence(recurrence: Recurrence) -> str:
    count = recurrence.interval
    period = {
        Frequency.HOURLY: trn("every hour", "every {count} hours", count),
        Frequency.DAILY: trn("every day", "every {count} days", count),
        Frequency.WEEKLY: trn("every week", "every {count} weeks", count),
        Frequency.MONTHLY: trn("every month", "every {count} months", count),
        Frequency.YEARLY: trn("every year", "every {count} years", count),
    }[recurrence.frequency].format(count=count)
    days = ", ".join(calendar.day_name[weekday] for weekday in recurrence.weekdays)
    if number := recurrence.week_number:
        ordinal = (tr("first"), tr("second"), tr("third"), tr("fourth"))[number - 1] if number > 0 else tr("last")
        return tr("{period} on the {ordinal} {days}").format(period=period, ordinal=ordinal, days=days)
    if recurrence.weekdays == _WORKING_DAYS and count == 1:
        return tr("every weekday")
    if recurrence.frequency is Frequency.MONTHLY:
        return tr("{period} on day {day}").format(period=period, day=recurrence.month_day)
    return tr("{period} on {days}").format(period=period, days=days) if days else period

"""Value types for proactive messages: triggers, decisions and reminders."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class TriggerKind(StrEnum):
    """The cause of a proactive message. Members are in descending order of priority."""

    REMINDER = "reminder"
    PROMISE = "promise"
    PLAN = "plan"
    EXPECTATION = "expectation"
    MOMENT = "moment"
    SILENCE = "silence"


class DecisionOutcome(StrEnum):
    SENT = "spoke"
    NO_TRIGGER = "no reason"
    ALREADY_DISCUSSED = "already told"
    PAUSED = "paused"
    QUIET_HOURS = "quiet hours"
    GOODBYE = "goodbye"
    SPACE_REQUESTED = "space"
    UNANSWERED = "unanswered"
    DAILY_LIMIT = "enough"
    COOLDOWN = "too soon"
    BUSY = "busy"
    NO_MODEL = "no model"
    REPLY_REJECTED = "unfit"


@dataclass(frozen=True, kw_only=True)
class ProactiveDecision:
    """One decision, or `repeats` consecutive identical ones. Field names match the `decision` table."""

    verdict: DecisionOutcome
    motive: TriggerKind | None
    about: str
    """The text of the triggering memory, or empty if that memory is no longer live."""
    first_at: datetime
    last_at: datetime
    repeats: int


class Frequency(StrEnum):
    HOURLY = "hour"
    DAILY = "day"
    WEEKLY = "week"
    MONTHLY = "month"
    YEARLY = "year"


@dataclass(frozen=True, kw_only=True)
class Recurrence:
    """A repetition rule. Its datetimes are naive local times, so it follows DST and time zone changes."""

    frequency: Frequency
    start: datetime
    """The earliest occurrence. It supplies the time of day, and the day unless another field does."""
    interval: int = 1
    weekdays: tuple[int, ...] = ()
    """Monday is 0."""
    month_day: int | None = None
    """Shorter months use their last day."""
    week_number: int | None = None
    """For a monthly rule with `weekdays`, which of them in the month: 1 is the first, -1 the last."""
    until: datetime | None = None


@dataclass(frozen=True)
class Reminder:
    memory_id: int
    text: str
    due: datetime
    recurrence: Recurrence | None = None


@dataclass(frozen=True)
class ProactiveMessageSent:
    persona_id: int
    message_id: int
    text: str

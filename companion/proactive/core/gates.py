"""Gates that block a proactive message, regardless of its trigger."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

from companion.core.patterns import lazy_compile
from companion.core.settings.sections import ProactiveSettings
from companion.core.types.proactive import DecisionOutcome

MAX_UNANSWERED = 2
GOODBYE_COOLDOWN = timedelta(hours=12)
MIN_MESSAGE_INTERVAL = timedelta(hours=3)
"""Prevents a burst when several triggers became due during system sleep, or after a time zone change."""
CHAT_COOLDOWN = timedelta(minutes=30)

_GOODBYE_PATTERN = lazy_compile(
    r"\b(?:good ?(?:night|nite|bye)|g'?night|nighty|night night|gn|bye+|ttyl|g2g|gtg|cya|sleep well|sweet dreams"
    r"|(?:see|talk to|catch|speak to) (?:you|ya|u)\b|talk (?:later|soon|tomorrow)"
    r"|(?:off|going|heading) to (?:bed|sleep)|(?:gotta|got to|have to|need to) (?:go|run|sleep)\W*$|signing off"
    r"|gute nacht|bonne nuit|buenas noches|boa noite|buona ?notte|welterusten|tschüss|au revoir|adiós|tchau"
    r"|спокойной ночи)\b|^\W*night\b|晚安|再见|おやすみ|잘 ?자",
    re.IGNORECASE,
)
_DO_NOT_DISTURB_PATTERN = lazy_compile(
    r"\b(?:leave me (?:alone|be)|(?:need|want|give me|like) (?:some |a little |a bit of |more )?(?:space|alone time"
    r"|time (?:alone|to myself)|a break)|(?:do ?n[o']?t|stop|quit|no more) (?:\w+ )?(?:messag|text|writ|contact|bother"
    r"|disturb|ping|check)\w* (?:to |on |in on |up on )?me|do not disturb|(?:want|need) to be alone|go away"
    r"|do ?n[o']?t (?:want to|wanna|feel like) talk\w*"
    r"|i'?ll (?:write|message|text|reach out|come back)(?: you)? when)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class GateContext:
    now: datetime
    zone: tzinfo
    paused_until: datetime | None
    last_user_texts: Sequence[str]
    """The user's final messages of their last conversation."""
    last_user_time: datetime | None
    unanswered_count: int
    sent_times: Sequence[datetime]
    """Times of all personas' proactive messages since 24 hours ago, and up to a day ahead after a clock change."""
    is_busy: bool


def find_closed_gate(context: GateContext, settings: ProactiveSettings) -> DecisionOutcome | None:
    now = context.now
    idle_time = abs(now - context.last_user_time) if context.last_user_time else timedelta.max
    texts = [text.replace("’", "'") for text in context.last_user_texts]
    quiet_offset = _count_minutes_between(settings.quiet_from, now.astimezone(context.zone).time())
    gates = {
        DecisionOutcome.PAUSED: context.paused_until is not None and now < context.paused_until,
        DecisionOutcome.QUIET_HOURS: quiet_offset < _count_minutes_between(settings.quiet_from, settings.quiet_until),
        DecisionOutcome.SPACE_REQUESTED: any(map(_DO_NOT_DISTURB_PATTERN.search, texts)),
        DecisionOutcome.GOODBYE: idle_time < GOODBYE_COOLDOWN and any(map(_GOODBYE_PATTERN.search, texts)),
        DecisionOutcome.UNANSWERED: context.unanswered_count >= MAX_UNANSWERED,
        DecisionOutcome.DAILY_LIMIT: len(context.sent_times) >= settings.per_day,
        DecisionOutcome.COOLDOWN: any(now - sent_at < MIN_MESSAGE_INTERVAL for sent_at in context.sent_times),
        DecisionOutcome.BUSY: context.is_busy or idle_time < CHAT_COOLDOWN,
    }
    return next((outcome for outcome, is_closed in gates.items() if is_closed), None)


def _count_minutes_between(start: time, end: time) -> int:
    return ((end.hour - start.hour) * 60 + end.minute - start.minute) % (24 * 60)

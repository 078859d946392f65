"""Formats counts, date ranges and cost estimates for the import dialogs."""

from datetime import datetime

from companion.core.clock import Clock
from companion.core.i18n import tr, trn
from companion.core.types.locality import Locality
from ui.context import UiContext
from ui.widgets.formatting import format_date, format_number


def format_message_count(count: int) -> str:
    return trn("{count} message", "{count} messages", count).format(count=format_number(count))


def format_date_range(first: datetime, last: datetime, clock: Clock) -> str:
    start, end = format_date(first, clock), format_date(last, clock)
    return start if start == end else tr("{start} to {end}").format(start=start, end=end)


def format_consolidation_cost(context: UiContext, session_count: int, token_count: int) -> str:
    """Describe the size of the consolidation job and whether a local or a remote model would run it."""
    rounded_tokens = round(token_count, min(0, 2 - len(str(token_count))))
    size = trn(
        "The chat model would read {count} conversation, about {tokens} tokens,",
        "The chat model would read {count} conversations, about {tokens} tokens, newest first,",
        session_count,
    ).format(count=format_number(session_count), tokens=format_number(rounded_tokens))
    if context.app.models.locality is Locality.LOCAL:
        return tr("{reading} on this computer.").format(reading=size)
    return tr("{reading} at the service that you chose, which may charge for it.").format(reading=size)

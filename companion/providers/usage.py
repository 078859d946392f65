"""Token usage and cost per day and purpose, and the daily cap on background requests."""

from datetime import date

from sqlmodel import col, select

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.i18n import tr
from companion.core.ports import StreamEnd
from companion.core.settings.models import BackgroundSettings, ModelSettings
from companion.core.types.models import DailyUsage
from companion.store.tables.usage import UsageRow
from companion.store.transaction import Snapshot, Transaction

CACHE_DISCOUNT = 0.9
"""A cached prompt token counts as a tenth toward the daily cap, which is about what hosted services charge for it."""


def record_usage(
    tx: Transaction, day: date, purpose: str, background: bool, usage: StreamEnd, prices: ModelSettings
) -> None:
    query = select(UsageRow).filter_by(day=day, purpose=purpose, background=background)
    row = tx.exec(query).first() or UsageRow(day=day, purpose=purpose, background=background)
    row.requests += 1
    row.prompt_tokens += usage.prompt_tokens
    row.cached_tokens += usage.cached_tokens
    row.reply_tokens += usage.reply_tokens
    if prices.prompt_price is not None or prices.reply_price is not None:
        micro_cost = usage.prompt_tokens * (prices.prompt_price or 0) + usage.reply_tokens * (prices.reply_price or 0)
        row.cost = (row.cost or 0) + micro_cost / 1e6
    tx.add(row)


def list_usage_since(db: Snapshot, first_day: date) -> list[DailyUsage]:
    """Return the usage from `first_day` on, latest day first."""
    query = select(UsageRow).where(UsageRow.day >= first_day).order_by(col(UsageRow.day).desc(), col(UsageRow.purpose))
    return [row.to_value(DailyUsage) for row in db.exec(query)]


def has_spent_share(db: Snapshot, today: date, caps: BackgroundSettings, share: float) -> bool:
    """Return whether background work has used `share` of either of today's `caps`."""
    entries = [usage for usage in list_usage_since(db, today) if usage.background and usage.day == today]
    over_cost = caps.daily_cost is not None and sum(usage.cost or 0 for usage in entries) >= share * caps.daily_cost
    token_count = sum(usage.total_tokens - CACHE_DISCOUNT * usage.cached_tokens for usage in entries)
    return over_cost or token_count >= share * caps.daily_tokens


def check_daily_cap(db: Snapshot, today: date, caps: BackgroundSettings) -> None:
    if has_spent_share(db, today, caps, 1):
        raise ModelError(
            tr("Background work has reached today's cap."),
            tr("It goes on tomorrow, or when you raise the cap in Settings."),
            ModelErrorKind.CAP_REACHED,
        )

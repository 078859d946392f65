"""Tier thresholds, and value types for tier moves and statistics."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from companion.core.i18n import tr
from companion.core.types.memories import Memory, Tier

USES_TO_PROMOTE = 5
DEMOTION_DELAY = {Tier.HOT: timedelta(hours=24), Tier.WARM: timedelta(days=30)}
HIGHER_TIER = {Tier.COLD: Tier.WARM, Tier.WARM: Tier.HOT}
LOWER_TIER = {Tier.HOT: Tier.WARM, Tier.WARM: Tier.COLD}


class MoveCause(StrEnum):
    NEW = "new"
    USED = "used"
    PINNED = "pinned"
    MANUAL = "by hand"
    UNUSED = "unused"
    OVER_BUDGET = "no room"


class MoveDirection(StrEnum):
    PROMOTED = "promoted"
    DEMOTED = "demoted"
    EVICTED = "evicted"


class TierMove(NamedTuple):
    memory_id: int
    before: Tier | None
    """None for a new memory that starts in the hot tier."""
    after: Tier
    cause: MoveCause

    @property
    def direction(self) -> MoveDirection:
        if self.cause is MoveCause.OVER_BUDGET:
            return MoveDirection.EVICTED
        return MoveDirection.PROMOTED if self.after is Tier.HOT or self.before is Tier.COLD else MoveDirection.DEMOTED

    @property
    def reason(self) -> str:
        return {
            MoveCause.NEW: tr("New and important"),
            MoveCause.USED: tr("Used {count} times").format(count=USES_TO_PROMOTE),
            MoveCause.PINNED: tr("Pinned"),
            MoveCause.MANUAL: tr("Moved by you"),
            MoveCause.UNUSED: tr("Unused for a day") if self.before is Tier.HOT else tr("Unused for 30 days"),
            MoveCause.OVER_BUDGET: tr("Made room in the hot tier"),
        }[self.cause]


@dataclass(frozen=True)
class TiersChanged:
    """Event listing moves between tiers in chronological order."""

    moves: tuple[TierMove, ...]


@dataclass(frozen=True)
class TierMoveRecord:
    move: TierMove
    text: str
    time: datetime


@dataclass(frozen=True)
class TierProgress:
    """A memory and its progress toward the next promotion or demotion."""

    memory: Memory
    demotes_at: datetime | None
    """The time of demotion if the memory stays unused. None if it is pinned or cold."""


@dataclass(frozen=True)
class TierOverview:
    counts: Mapping[Tier, int]
    hot_tokens: int
    budget: int


@dataclass(frozen=True)
class DailyTierCounts:
    day: date
    hot: int
    warm: int
    cold: int


@dataclass(frozen=True)
class MaintenanceReport:
    expired: int = 0
    lapsed: int = 0
    decayed: int = 0
    demoted: int = 0
    purged: int = 0

    @property
    def summary(self) -> str:
        parts = [
            (self.expired, tr("Notes that ran out: {count}.")),
            (self.lapsed, tr("Promises and expectations that lapsed: {count}.")),
            (self.decayed, tr("Faded a little: {count}.")),
            (self.demoted, tr("Moved to a cooler tier: {count}.")),
            (self.purged, tr("Emptied from the trash: {count}.")),
        ]
        return " ".join(line.format(count=count) for count, line in parts if count) or tr("Nothing needed tidying.")

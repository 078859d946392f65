"""Caches the ranking behind the compact profile, which otherwise scans every profile memory in each turn."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from companion.core.events import EventBus
from companion.core.types.memories import ProfileSection
from companion.memory.profile.sections import RankedMemory, rank_section
from companion.store.transaction import Snapshot, Transaction

RANKING_COLUMNS = (
    *("section", "section_source", "status", "subject", "persona_id", "kind", "salience", "importance", "impact"),
    *("safety", "by_user", "said_at", "ends_at", "tokens", "fingerprint"),
)
"""The columns that `rank_section` reads. Recall's use counts and tier moves are not among them."""
CANDIDATES_PER_SECTION = 25
MAX_AGE = timedelta(hours=1)
"""Ranks also depend on the current time."""


@dataclass(frozen=True)
class RankingChanged:
    """A transaction inserted or deleted a memory, or wrote one of `RANKING_COLUMNS`."""


@dataclass(frozen=True)
class SectionRankings:
    """The top memories of each section, by persona id, for one state of the memory table."""

    _entries: dict[int, tuple[datetime, list[list[RankedMemory]]]] = field(default_factory=dict)

    def get_rankings(self, db: Snapshot, persona_id: int) -> list[list[RankedMemory]]:
        entry = self._entries.get(persona_id)
        if entry is None or abs(db.now - entry[0]) > MAX_AGE:
            rankings = [rank_section(db, persona_id, section, CANDIDATES_PER_SECTION) for section in ProfileSection]
            entry = self._entries[persona_id] = db.now, rankings
        return entry[1]


class RankingCache:
    def __init__(self, events: EventBus) -> None:
        self.current = SectionRankings()
        """Read it before opening the snapshot, so that a snapshot older than a write fills a discarded instance."""
        events.subscribe(RankingChanged, self._discard_rankings)

    def _discard_rankings(self, _: RankingChanged) -> None:
        self.current = SectionRankings()


def publish_ranking_change(tx: Transaction, _: frozenset[int]) -> None:
    tx.publish(RankingChanged())

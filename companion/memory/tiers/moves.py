"""Moves memories between tiers and records the moves."""

from collections.abc import Sequence

from sqlalchemy import insert

from companion.core.types.memories import Tier
from companion.core.types.tiers import MoveCause, TierMove, TiersChanged
from companion.store.tables.memories import MemoryRow, TierMoveRow
from companion.store.transaction import Transaction

MAX_RECORDED_MOVES = 50
_INSERT_MOVE = insert(TierMoveRow)


def move_to_tier(tx: Transaction, row: MemoryRow, tier: Tier, cause: MoveCause) -> None:
    if row.tier is not tier:
        publish_moves(tx, [TierMove(row.id, None if cause is MoveCause.NEW else row.tier, tier, cause)])
        row.tier, row.uses, row.moved_at = tier, 0, tx.now


def publish_moves(tx: Transaction, moves: Sequence[TierMove]) -> None:
    """Publish all `moves` and store the last `MAX_RECORDED_MOVES`, since no more are ever listed."""
    tx.publish(TiersChanged(tuple(moves)))
    tx.connection().execute(_INSERT_MOVE, [move._asdict() | {"time": tx.now} for move in moves[-MAX_RECORDED_MOVES:]])

"""Repairs the timestamps that maintenance ages memories by, after the wall clock was wrong."""

from companion.core.clock import FUTURE_TOLERANCE
from companion.core.trusted_clock import ClockCorrection
from companion.store.sql import execute_sql
from companion.store.transaction import Transaction

_AGE_COLUMNS = ("changed_at", "moved_at", "used_at", "decayed_at", "retracted_at")


def apply_clock_correction(tx: Transaction, correction: ClockCorrection) -> None:
    """Shift what was recorded while the clock was behind, which would otherwise expire as soon as it is corrected."""
    shift = "UPDATE memory SET {0} = {0} + ?3 WHERE {0} BETWEEN ?1 AND ?2"
    execute_sql(tx, shift.format("said_at") + " AND changed_at BETWEEN ?1 AND ?2 AND import_id IS NULL", *correction)
    for column in _AGE_COLUMNS:
        execute_sql(tx, shift.format(column), *correction)
    execute_sql(tx, "UPDATE tombstone SET time = time + ?3 WHERE time BETWEEN ?1 AND ?2", *correction)


def clamp_future_deletions(tx: Transaction) -> None:
    """Redate the trash and tombstones made while the clock was ahead, which would otherwise apply for years."""
    for statement in (
        "UPDATE memory SET retracted_at = ? WHERE status = 'retracted' AND retracted_at > ?",
        "UPDATE tombstone SET time = ? WHERE time > ?",
    ):
        execute_sql(tx, statement, tx.now.timestamp(), (tx.now + FUTURE_TOLERANCE).timestamp())

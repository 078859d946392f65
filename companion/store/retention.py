"""Selects the backups to delete. A pure function of their order, their dates and the trusted time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from companion.core.types.backups import Backup, BackupReason

RETENTION_BY_PERIOD = {"%Y-%j": 4, "%G-%V": 3, "%Y-%m": 4}
"""For days, weeks and months: how many of the latest periods with a backup retain their last one."""
MIN_RETAINED = 2
"""The number of newest backups retained regardless of age, and retained for each non-automatic reason."""
MAX_AGE = timedelta(days=100)
MAX_MISDATED_AGE = timedelta(days=60)
"""A backup dated in the future is deleted once a backup made after it has reached this age."""


def select_expired(backups: Sequence[Backup], now: datetime) -> set[Backup]:
    """Return those of `backups`, given newest first, that are not retained."""
    past, future, is_outlived = list[Backup](), list[Backup](), False
    for backup in backups:
        if backup.time <= now:
            past.append(backup)
            is_outlived = is_outlived or now - backup.time >= MAX_MISDATED_AGE
        elif not is_outlived:
            future.append(backup)
    # Either group may be the one with the wrong dates, so neither displaces the other.
    return set(backups[MIN_RETAINED:]) - _select_retained(past, now) - _select_retained(future, now)


def _select_retained(backups: list[Backup], now: datetime) -> set[Backup]:
    recent = [backup for backup in backups if now - backup.time <= MAX_AGE]
    retained = set(backups[:MIN_RETAINED])
    for period, count in RETENTION_BY_PERIOD.items():
        last_by_period: dict[str, Backup] = {}
        for backup in recent:
            last_by_period.setdefault(backup.time.strftime(period), backup)
        retained.update(list(last_by_period.values())[:count])
    for reason in set(BackupReason) - {BackupReason.AUTOMATIC}:
        retained.update([backup for backup in recent if backup.reason is reason][:MIN_RETAINED])
    return retained

"""Builds a sound store from a damaged one and the newest intact backup. Every function blocks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from companion.core.files import translate_write_errors
from companion.core.paths import AppPaths
from companion.core.types.backups import Backup
from companion.core.types.salvage import SalvageReport
from companion.memory.maintenance.derived_data import invalidate_derived_data
from companion.memory.suppression.tombstones import copy_tombstones
from companion.store import backups
from companion.store.engine import open_connection
from companion.store.integrity import is_restorable
from companion.store.lifecycle import prepare_restore_copy
from companion.store.salvage.builder import salvage_database
from companion.store.temp_directories import create_temp_directory


def find_intact_backup(paths: AppPaths, now: datetime) -> Backup | None:
    """Return the newest backup that passes the integrity check."""
    return next((backup for backup in backups.list_restorable(paths, now) if is_restorable(backup.path)), None)


@contextmanager
def build_sound_store(
    paths: AppPaths, damaged_path: Path, backup: Backup | None, now: datetime
) -> Iterator[tuple[Path, SalvageReport]]:
    """Yield a temporary database whose derived data is marked for rebuilding. `damaged_path` is only read."""
    with translate_write_errors(paths.data), create_temp_directory(paths.data) as directory:
        sound_path = directory / paths.database.name
        report = salvage_database(damaged_path, sound_path, partial(_open_backup_copy, backup) if backup else None, now)
        if backup:
            # Gaps are filled by id, but an erasure gives its tombstones other ids in a backup than in the store.
            copy_tombstones(backup.path, sound_path)
        with open_connection(sound_path) as connection:
            invalidate_derived_data(connection)
        yield sound_path, replace(report, backup_time=backup.time if backup else None)


@contextmanager
def _open_backup_copy(backup: Backup) -> Iterator[Path]:
    copy_path = prepare_restore_copy(backup)
    try:
        yield copy_path
    finally:
        backups.delete_database(copy_path)

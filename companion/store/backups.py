"""Creates, lists and prunes backups. Every function blocks."""

import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from companion.core.clock import FUTURE_TOLERANCE
from companion.core.errors import InputError, StorageError
from companion.core.files import RANDOM_NAME_PATTERN, replace_atomically, translate_write_errors
from companion.core.i18n import tr
from companion.core.paths import OWNER_ONLY_MODE, AppPaths
from companion.core.types.backups import Backup, BackupReason
from companion.store.integrity import FILE_HEADER
from companion.store.retention import select_expired
from companion.store.snapshots import copy_database

RESERVED_BYTES = 500_000_000
"""The disk space that an automatic backup must leave free."""

_TIME_FORMAT = "%Y-%m-%d_%H%M%S"
_STEM = rf"(\d{{4}}-\d\d-\d\d_\d{{6}})_({'|'.join(BackupReason)})(?:_(\d+))?"
"""The time, the reason and the sequence number, which release 0.1.0 did not write."""
_FILE_NAME = re.compile(rf"{_STEM}\.db")
_PARTIAL_NAME = re.compile(rf"{_STEM}(\.(db|db-wal|part)\.{RANDOM_NAME_PATTERN})?\.part(-wal|-shm|-journal)?")
_ANONYMOUS_PARTIAL_NAME = re.compile(rf"tmp{RANDOM_NAME_PATTERN}\.part")
"""How release 0.1.0 named a partial copy. Other programs do too, so the content must also match."""


def list_backups(paths: AppPaths, now: datetime | None = None) -> list[Backup]:
    """Return all backups, newest first by sequence number. Those without one follow, with dates after `now` last."""
    backups, present = [], now or datetime.now(UTC)
    for path in paths.backups.glob("*.db"):
        if match := _FILE_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError, ValueError):
                time = datetime.strptime(match[1], _TIME_FORMAT).replace(tzinfo=UTC)
                backups.append(Backup(path, time, BackupReason(match[2]), path.stat().st_size, int(match[3] or 0)))
    return sorted(
        backups, key=lambda item: (item.sequence, item.time <= present + FUTURE_TOLERANCE, item.time), reverse=True
    )


def list_restorable(paths: AppPaths, now: datetime | None = None) -> list[Backup]:
    return [backup for backup in list_backups(paths, now) if backup.reason is not BackupReason.DAMAGED]


def list_damaged(paths: AppPaths) -> list[Backup]:
    """Return the damaged copies. Each may hold the only copy of a message, so only the user may delete it."""
    return [backup for backup in list_backups(paths) if backup.reason is BackupReason.DAMAGED]


def delete_damaged_copy(paths: AppPaths, name: str) -> None:
    """Delete the damaged copy with the file name `name`, to which the user must have agreed."""
    if name not in [backup.path.name for backup in list_damaged(paths)]:
        raise InputError(tr("There is no damaged copy called “{name}”.").format(name=name))
    delete_database(paths.backups / name)


def is_current(paths: AppPaths, backup: Backup) -> bool:
    """Compare mtimes. A backup gets its database's last write time, which survives restarts and crashes."""
    return backup.path.stat().st_mtime_ns == _get_last_write_ns(paths.database)


def create_backup(
    paths: AppPaths, now: datetime, reason: BackupReason, stop_event: threading.Event | None = None
) -> None:
    with _use_backup_directory(paths):
        _require_free_space(paths, RESERVED_BYTES if reason is BackupReason.AUTOMATIC else 0)
        mtime_ns, path = _get_last_write_ns(paths.database), _build_next_path(paths, now, reason)
        copy_database(paths.database, path, stop_event)
        os.utime(path, ns=(mtime_ns, mtime_ns))


def compact_backup(
    backup_path: Path, stop_event: threading.Event, copy: Callable[[Path, Path, threading.Event], None] | None = None
) -> None:
    """Rewrite the backup without deleted bytes, with `copy` if given. An in-place VACUUM would write it twice."""
    temp_path = backup_path.with_suffix(".part")
    (copy or copy_database)(backup_path, temp_path, stop_event)
    with translate_write_errors(backup_path.parent):
        for sidecar in _list_files(backup_path)[1:]:
            sidecar.unlink(missing_ok=True)
        temp_path.replace(backup_path)


def copy_damaged_database(paths: AppPaths, now: datetime) -> Path:
    """Copy the raw files of an open database that SQLite can't copy. The caller must prevent writes."""
    with _use_backup_directory(paths):
        _require_free_space(paths, 0)
        copy_path = _build_next_path(paths, now, BackupReason.DAMAGED)
        for source, target in zip(_list_files(paths.database)[:2], _list_files(copy_path), strict=False):
            with replace_atomically(target) as temp_path:
                shutil.copyfile(source, temp_path)
    return copy_path


def quarantine_database(paths: AppPaths, database_path: Path, now: datetime) -> Path:
    """Move a database into the backup directory, which erasure covers."""
    with _use_backup_directory(paths):
        quarantine_path = _build_next_path(paths, now, BackupReason.DAMAGED)
        quarantine_path.touch()
        # Move the WAL first, so that a new database can't replay it.
        for source, target in reversed(
            list(zip(_list_files(database_path), _list_files(quarantine_path), strict=True))
        ):
            if source.exists():
                source.replace(target)
    return quarantine_path


def prune_backups(paths: AppPaths, now: datetime) -> None:
    """Delete the backups that retention doesn't keep at `now`, which must come from a `TrustedClock`."""
    for backup in select_expired(list_restorable(paths, now), now):
        delete_database(backup.path)


def delete_database(database_path: Path) -> None:
    with translate_write_errors(database_path.parent):
        for path in reversed(_list_files(database_path)):
            path.unlink(missing_ok=True)


def delete_partial_files(paths: AppPaths) -> None:
    """Delete partial copies left by a crash, which use disk space and contain user text."""
    with translate_write_errors(paths.backups):
        for path in filter(_is_partial_copy, list(paths.backups.glob("*.part*"))):
            path.unlink()


def get_database_size(paths: AppPaths) -> int:
    return sum(path.stat().st_size for path in _list_files(paths.database) if path.exists())


def has_database_files(database_path: Path) -> bool:
    return any(path.exists() for path in _list_files(database_path))


def _list_files(database_path: Path) -> list[Path]:
    return [database_path.with_name(database_path.name + suffix) for suffix in ("", "-wal", "-shm", "-journal")]


def _get_last_write_ns(database_path: Path) -> int:
    """Return the latest mtime of the database and its WAL, ignoring the empty WAL that opening creates."""
    stats = [path.stat() for path in _list_files(database_path)[:2] if path.exists()]
    return max(stat.st_mtime_ns for stat in stats if stat.st_size)


def _build_next_path(paths: AppPaths, time: datetime, reason: BackupReason) -> Path:
    sequence = max((backup.sequence for backup in list_backups(paths)), default=0) + 1
    return paths.backups / f"{time:{_TIME_FORMAT}}_{reason}_{sequence}.db"


def _is_partial_copy(path: Path) -> bool:
    if _ANONYMOUS_PARTIAL_NAME.fullmatch(path.name) and path.is_file():
        with path.open("rb") as file:
            # SQLite writes the first page of a copy last.
            return file.read(len(FILE_HEADER)) in (FILE_HEADER, bytes(len(FILE_HEADER)))
    return bool(_PARTIAL_NAME.fullmatch(path.name))


def _require_free_space(paths: AppPaths, reserved_bytes: int) -> None:
    if (missing_bytes := get_database_size(paths) + reserved_bytes - shutil.disk_usage(paths.backups).free) > 0:
        raise StorageError(
            tr("The disk is too full for a backup."),
            tr("Free {size:,} MB or more.").format(size=missing_bytes // 1_000_000 + 1),
        )


@contextmanager
def _use_backup_directory(paths: AppPaths) -> Iterator[None]:
    with translate_write_errors(paths.backups):
        paths.backups.mkdir(OWNER_ONLY_MODE, exist_ok=True)
        yield

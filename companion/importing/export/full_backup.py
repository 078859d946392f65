"""Exports the database and settings as a zip, and restores it into an empty store. API keys are excluded."""

import asyncio
import json
import re
import shutil
import sqlite3
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from pydantic import BaseModel, ValidationError

from companion.core.clock import Clock
from companion.core.errors import InputError, StorageError
from companion.core.events import EventBus
from companion.core.i18n import tr
from companion.core.paths import AppPaths
from companion.core.settings.file import SettingsFile
from companion.importing.export.output import create_scratch_directory, open_output
from companion.importing.files import translate_read_errors
from companion.memory.index import keywords
from companion.persona import removal, repository
from companion.persona.validation import validate_profile
from companion.store.concurrency import run_cancellable
from companion.store.database import Database
from companion.store.engine import get_raw_connection
from companion.store.snapshots import copy_database, replace_content
from companion.store.temp_directories import create_temp_directory
from companion.store.transaction import Snapshot, Transaction

MANIFEST_NAME = "companion-backup.json"
_DATABASE_NAME = "companion.db"
_VERSION = 1
_MAX_MANIFEST_BYTES = 1 << 20
_HAS_USER_DATA_SQL = """
    SELECT EXISTS (SELECT 1 FROM message WHERE role = 'user' OR chat_id) OR EXISTS (SELECT 1 FROM memory)
        OR EXISTS (SELECT 1 FROM source) OR EXISTS (SELECT 1 FROM folder) OR EXISTS (SELECT 1 FROM lore)
        OR EXISTS (SELECT 1 FROM tombstone)
"""


class _BackupManifest(BaseModel):
    version: int
    settings: dict[str, dict[str, Any]]


async def write_full_backup(path: Path, paths: AppPaths, clock: Clock) -> None:
    """Write the backup to `path`. If the data directory can't hold the database copy, it is made beside `path`."""
    with ExitStack() as exit_stack:
        try:
            with ExitStack() as attempt_stack:
                db_copy = attempt_stack.enter_context(create_temp_directory(paths.data)) / _DATABASE_NAME
                await _prepare_copy(paths, db_copy, clock)
                exit_stack.push(attempt_stack.pop_all())
        except (OSError, StorageError):
            db_copy = exit_stack.enter_context(create_scratch_directory(path)) / _DATABASE_NAME
            await _prepare_copy(paths, db_copy, clock)
        await asyncio.to_thread(_write_archive, path, db_copy, paths)


async def _prepare_copy(paths: AppPaths, db_copy: Path, clock: Clock) -> None:
    await run_cancellable(partial(copy_database, paths.database, db_copy))
    db = await Database.open(db_copy, clock, EventBus())
    try:
        if await db.write(_drop_deleted_personas):
            # `secure_delete` misses the copies left when SQLite moves a row between pages.
            await db.run_outside_transaction(lambda writer: writer.execute("VACUUM").close())
    finally:
        await db.close()


async def restore_full_backup(path: Path, db: Database, paths: AppPaths, settings: SettingsFile) -> tuple[str, ...]:
    """Restore the backup at `path` and return the settings errors. The caller must rebuild the index."""
    await db.read(require_empty_store)
    with create_temp_directory(paths.data) as directory:
        db_copy = directory / _DATABASE_NAME
        sections = await asyncio.to_thread(_extract_archive, path, db_copy)
        await replace_content(db, db_copy, _require_no_user_data)
    problems = []
    for section, values in sections.items():
        try:
            settings.update_section(section, **values)
        except InputError as error:
            problems.append(str(error))
    return tuple(problems)


def require_empty_store(db: Snapshot) -> None:
    """Raise `InputError` if the store has user data. Unmodified, unused starter personas don't count."""
    _require_no_user_data(get_raw_connection(db.connection()))
    starter_profiles = [validate_profile(profile) for profile in repository.load_starters()]
    if any(persona.profile not in starter_profiles for persona in repository.list_personas(db)):
        raise _build_not_empty_error()


def _require_no_user_data(connection: sqlite3.Connection) -> None:
    if connection.execute(_HAS_USER_DATA_SQL).fetchone()[0]:
        raise _build_not_empty_error()


def _build_not_empty_error() -> InputError:
    return InputError(
        tr("This is a backup of everything, and restoring it would replace what is here now."),
        tr("Restore it where Companion is new. To add its chats here, export a transcript from there and import that."),
    )


def _drop_deleted_personas(tx: Transaction) -> bool:
    """Return whether there were any."""
    if purgeable := removal.mark_for_purge(tx):
        removal.purge_personas(tx, purgeable)
        tx.flush()
    # The index also holds the terms of deleted messages, and of an erasure that a crash interrupted.
    keywords.merge_index_segments(tx)
    return bool(purgeable)


def _write_archive(path: Path, db_copy: Path, paths: AppPaths) -> None:
    with open_output(path) as output, ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        raw_settings = json.loads(paths.settings.read_text("utf-8-sig")) if paths.settings.exists() else {}
        sections = {
            section: {name: _strip_url_secrets(value) for name, value in values.items()}
            for section, values in raw_settings.items()
        }
        archive.writestr(MANIFEST_NAME, json.dumps({"version": _VERSION, "settings": sections}, indent=2))
        archive.write(db_copy, _DATABASE_NAME)


def _strip_url_secrets(value: object) -> object:
    """Remove the credentials and the query string, which may hold an API key, if `value` is a URL."""
    if not (isinstance(value, str) and "://" in value):
        return value
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", value)


def _extract_archive(path: Path, db_copy: Path) -> dict[str, dict[str, Any]]:
    with translate_read_errors(), ZipFile(path) as archive:
        try:
            with archive.open(MANIFEST_NAME) as manifest_file:
                manifest = _BackupManifest.model_validate_json(manifest_file.read(_MAX_MANIFEST_BYTES))
            if manifest.version > _VERSION:
                raise InputError(tr("The backup is from a newer version of Companion."), tr("Update Companion first."))
            with archive.open(_DATABASE_NAME) as source, db_copy.open("wb") as target:
                shutil.copyfileobj(source, target)
        except (KeyError, ValidationError) as error:
            raise InputError(tr("The backup is damaged."), tr("Nothing was changed.")) from error
    return manifest.settings

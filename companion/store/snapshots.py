"""Copies a database while it is in use, and replaces its content from a copy."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sqlmodel import select

from companion.core.errors import InputError
from companion.core.events import ChangeTopic, RowsChanged
from companion.core.files import replace_atomically
from companion.core.i18n import tr
from companion.core.types.backups import StoreReplaced
from companion.store import schema
from companion.store.database import Database
from companion.store.engine import (
    DamagedStoreError,
    get_raw_connection,
    open_connection,
    open_engine,
    translate_sqlite_errors,
)
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Transaction


def copy_database(source_path: Path, copy_path: Path, stop_event: threading.Event | None = None) -> None:
    """Write a consistent single-file copy without deleted data. Blocks the caller but not writers."""
    with open_connection(source_path, stop_event) as connection, replace_atomically(copy_path) as temp_path:
        connection.execute("VACUUM INTO ?", [str(temp_path)])


async def replace_content(
    db: Database, copy_path: Path, precondition: Callable[[sqlite3.Connection], None] | None = None
) -> None:
    """Atomically replace the content of `db`. `precondition` runs just before, and may raise to abort.

    The file at `copy_path` is migrated in place. The caller must rebuild the index afterwards.
    """
    await asyncio.to_thread(validate_and_upgrade, copy_path)

    def check_and_overwrite(connection: sqlite3.Connection) -> None:
        if precondition:
            precondition(connection)
        overwrite_database(connection, copy_path)

    await db.run_outside_transaction(check_and_overwrite)
    await announce_replacement(db)


def overwrite_database(connection: sqlite3.Connection, copy_path: Path) -> None:
    """Replace every page in one transaction. The caller must then await `announce_replacement`."""
    with closing(sqlite3.connect(copy_path)) as source:
        source.backup(connection)
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


async def announce_replacement(db: Database) -> None:
    await db.clear_undo_history()
    await db.write(_publish_replacement)


def _publish_replacement(tx: Transaction) -> None:
    persona_ids = frozenset(tx.exec(select(PersonaRow.id)))
    tx.publish(StoreReplaced())
    tx.publish(RowsChanged(dict.fromkeys(ChangeTopic, frozenset[int]()) | {ChangeTopic.PERSONA: persona_ids}))


def validate_and_upgrade(copy_path: Path) -> None:
    engine = open_engine(copy_path)
    try:
        with translate_sqlite_errors(copy_path), engine.connect() as connection:
            is_intact = get_raw_connection(connection).execute("PRAGMA quick_check").fetchall() == [("ok",)]
            if not is_intact or schema.get_revision(get_raw_connection(connection)) is None:
                raise DamagedStoreError(str(copy_path))
            schema.upgrade_schema(connection)
    except DamagedStoreError as error:
        raise InputError(tr("The backup is damaged."), tr("Nothing was changed.")) from error
    finally:
        engine.dispose()

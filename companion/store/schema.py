"""Migrates a database to the current schema."""

import pkgutil
import sqlite3
from pathlib import Path

from sqlalchemy import Connection

from companion.core.errors import StorageError
from companion.core.i18n import tr
from companion.store.engine import get_raw_connection
from companion.store.migrations import versions

REVISIONS = sorted(module.name.split("_")[0] for module in pkgutil.iter_modules(versions.__path__))
"""Parsed from the file names, because importing Alembic would slow every startup."""


def get_revision(connection: sqlite3.Connection) -> str | None:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
        return None
    revision: str | None = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
    return revision


def upgrade_schema(connection: Connection, target_revision: str | None = None) -> None:
    """Migrate to `target_revision`, which defaults to the latest."""
    raw_connection = get_raw_connection(connection)
    revision = get_revision(raw_connection)
    if not {revision, target_revision} <= {None, *REVISIONS}:
        raise StorageError(
            tr("Your memories were saved by a newer version of Companion."),
            tr("Update Companion to open them. Nothing was changed."),
        )
    raw_connection.execute("PRAGMA journal_mode = WAL")
    if revision == REVISIONS[-1]:
        return

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(versions.__file__).parent.parent).replace("%", "%%"))
    # SQLite alters a table by copying and dropping it, and the drop would cascade.
    raw_connection.execute("PRAGMA foreign_keys = OFF")
    with connection.begin():
        command.upgrade(config, target_revision or "head")
    raw_connection.execute("PRAGMA foreign_keys = ON")

"""Builds a sound database from a damaged file, and fills its gaps from a backup."""

import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from itertools import groupby
from pathlib import Path

from sqlalchemy import Connection

from companion.core.clock import from_epoch_seconds
from companion.core.types.salvage import MessageGap, SalvageReport, TableLoss
from companion.store import schema
from companion.store.engine import get_raw_connection, open_engine, translate_sqlite_errors
from companion.store.salvage.extraction import RowExtractor, TableDamage
from companion.store.salvage.pages import MAX_ROWID, open_pages
from companion.store.salvage.references import repair_references
from companion.store.sql import IN_JSON, to_json_array
from companion.store.transaction import Transaction

BackupOpener = Callable[[], AbstractContextManager[Path]]
"""Provides a copy of a backup at the current schema revision. It is called only if rows are missing."""
_DERIVED_TABLES = ("segment", "vector", "vector_index")
"""Readable rows are kept, because embedding is slow. The rest are rebuilt."""


def salvage_database(
    source_path: Path, target_path: Path, open_backup: BackupOpener | None, now: datetime
) -> SalvageReport:
    """Write a new database to `target_path`. The caller must then rebuild its segments, keywords and claim keys."""
    with open_pages(source_path) as pages, _open_target(target_path) as connection:
        extractor, target = RowExtractor(pages), get_raw_connection(connection)
        schema.upgrade_schema(connection, extractor.read_revision())
        with _begin_unchecked(connection):
            damage = {name: item for name, item in extractor.copy_rows(target).items() if name not in _DERIVED_TABLES}
        schema.upgrade_schema(connection)
        sequences = extractor.read_sequences()
        gaps = [_TableGap(target, name, item, sequences) for name, item in damage.items()]
        read_count = target.execute("SELECT count(*) FROM message").fetchone()[0]
        if open_backup and any(gap.get_loss() for gap in gaps):
            with open_backup() as backup_path:
                target.execute("ATTACH ? AS backup", [str(backup_path)])
                with _begin_unchecked(connection):
                    for gap in gaps:
                        gap.fill_from_backup()
                target.execute("DETACH backup")
        losses = tuple(filter(None, (gap.get_loss() for gap in gaps)))
        lost_message_ids = next((gap.list_missing_ids() for gap in gaps if gap.table_name == "message"), [])
        with _begin_unchecked(connection), Transaction(connection, now) as tx:
            repair_references(tx)
            _reset_vector_index(target)
            _restore_sequences(target, sequences or {})
        return SalvageReport(read_count, losses, tuple(_group_message_gaps(target, lost_message_ids)))


class _TableGap:
    """The rows that are missing from one table: known ids if an index survived, and otherwise ranges of ids."""

    def __init__(
        self, target: sqlite3.Connection, table_name: str, damage: TableDamage, sequences: dict[str, int] | None
    ) -> None:
        self.table_name = table_name
        self._target = target
        self._indexed_ids = damage.indexed_ids
        last_id = MAX_ROWID if sequences is None else sequences.get(table_name, 0)
        self._ranges = [(leaf.after_id, min(leaf.last_id, last_id)) for leaf in damage.bad_leaves]
        self._restored_count = 0

    def list_missing_ids(self) -> list[int]:
        query = f'SELECT value FROM json_each(?) EXCEPT SELECT id FROM main."{self.table_name}" ORDER BY 1'
        return [row_id for (row_id,) in self._target.execute(query, [to_json_array(self._indexed_ids or ())])]

    def fill_from_backup(self) -> None:
        """With an index, a row that was deleted after the backup stays deleted."""
        names = self._target.execute("SELECT name FROM pragma_table_info(?)", [self.table_name])
        columns = ", ".join(f'"{name}"' for (name,) in names)
        table = f'"{self.table_name}"'
        insert = f"INSERT OR IGNORE INTO main.{table} ({columns}) SELECT {columns} FROM backup.{table}"
        if self._indexed_ids is None:
            cursor = self._target.executemany(f"{insert} WHERE id > ? AND id <= ?", self._ranges)
        else:
            cursor = self._target.execute(f"{insert} WHERE id {IN_JSON}", [to_json_array(self.list_missing_ids())])
        self._restored_count = cursor.rowcount
        query = "SELECT coalesce(max(seq), 0) FROM backup.sqlite_sequence WHERE name = ?"
        (backup_last_id,) = self._target.execute(query, [self.table_name]).fetchone()
        self._ranges = [(max(after_id, backup_last_id), last_id) for after_id, last_id in self._ranges]

    def get_loss(self) -> TableLoss | None:
        lost_count: int | None = len(self.list_missing_ids())
        if self._indexed_ids is None and not all(self._is_range_full(*bounds) for bounds in self._ranges):
            lost_count = None
        return (
            TableLoss(self.table_name, self._restored_count, lost_count)
            if self._restored_count or lost_count != 0
            else None
        )

    def _is_range_full(self, after_id: int, last_id: int) -> bool:
        query = f'SELECT count(*) FROM main."{self.table_name}" WHERE id > ? AND id <= ?'
        return bool(self._target.execute(query, (after_id, last_id)).fetchone()[0] >= last_id - after_id)


@contextmanager
def _open_target(path: Path) -> Iterator[Connection]:
    engine = open_engine(path)
    try:
        with translate_sqlite_errors(path), engine.connect() as connection:
            yield connection
    finally:
        engine.dispose()


@contextmanager
def _begin_unchecked(connection: Connection) -> Iterator[None]:
    """Begin a transaction that doesn't enforce foreign keys."""
    get_raw_connection(connection).execute("PRAGMA foreign_keys = OFF")
    with connection.begin():
        yield


def _reset_vector_index(target: sqlite3.Connection) -> None:
    target.execute("UPDATE segment SET stage = stage > 0 AND id IN (SELECT id FROM vector)")
    target.execute("DELETE FROM dropped")
    target.execute("UPDATE vector_index SET folder = ?", [secrets.token_hex(8)])


def _restore_sequences(target: sqlite3.Connection, sequences: dict[str, int]) -> None:
    """Prevent reuse of the ids of lost and deleted rows, to which cursors and redactions may still refer."""
    for name, last_id in sequences.items():
        if not target.execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", (last_id, name)).rowcount:
            target.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (name, last_id))


def _group_message_gaps(target: sqlite3.Connection, lost_ids: list[int]) -> Iterator[MessageGap]:
    def find_neighbour(message_id: int, comparison: str, order: str) -> tuple[int, datetime | None]:
        query = f"SELECT id, time FROM message WHERE id {comparison} ? ORDER BY id {order} LIMIT 1"
        row = target.execute(query, [message_id]).fetchone()
        return (row[0], from_epoch_seconds(row[1])) if row else (0, None)

    for (_, after_time), group in groupby(lost_ids, lambda message_id: find_neighbour(message_id, "<", "DESC")):
        ids = list(group)
        yield MessageGap(len(ids), after_time, find_neighbour(ids[-1], ">", "ASC")[1])

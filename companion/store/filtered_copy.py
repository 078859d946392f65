"""Copies a database without some rows, with the result that deleting them under its foreign keys would have."""

import sqlite3
import threading
from collections.abc import Collection
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from companion.core.files import replace_atomically
from companion.store.engine import open_connection
from companion.store.sql import to_json_array

_SCHEMA = """
    SELECT type, name, sql FROM source.sqlite_master
    WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'keywords_*'
"""
_FOREIGN_KEYS = """
    SELECT link."from", link."table", link.on_delete = 'CASCADE', info."notnull"
    FROM pragma_foreign_key_list(?1, 'main') AS link JOIN pragma_table_info(?1, 'main') AS info ON name = link."from"
"""
_FINAL_STATEMENTS = (
    """INSERT INTO main.keywords (rowid, terms)
       SELECT segment.id, terms FROM main.segment CROSS JOIN source.keywords ON keywords.rowid = segment.id""",
    "DELETE FROM main.sqlite_sequence",
    "INSERT INTO main.sqlite_sequence SELECT * FROM source.sqlite_sequence",
    "ANALYZE main.sqlite_master",
    "INSERT INTO main.sqlite_stat1 SELECT * FROM source.sqlite_stat1",
)


class _ForeignKey(NamedTuple):
    column: str
    parent: str
    cascades: bool
    is_required: bool

    @property
    def is_satisfied_sql(self) -> str:
        condition = f'"{self.column}" IN (SELECT id FROM main."{self.parent}")'
        return condition if self.is_required else f'("{self.column}" IS NULL OR {condition})'


def copy_without_rows(
    source_path: Path, copy_path: Path, table: str, ids: Collection[int], stop_event: threading.Event | None = None
) -> None:
    """Write a copy without the rows `ids` of `table`. The cost depends on the rows that remain. Blocking."""
    with replace_atomically(copy_path) as temp_path, open_connection(temp_path, stop_event) as connection:
        # `replace_atomically` syncs the finished file and discards an unfinished one.
        for pragma in ("foreign_keys = OFF", "journal_mode = OFF", "synchronous = OFF"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute("ATTACH ? AS source", [str(source_path)])
        connection.execute("BEGIN")
        schema = connection.execute(_SCHEMA).fetchall()
        for statement in (sql for kind, _, sql in schema if kind == "table"):
            connection.execute(statement)
        table_names = [name for kind, name, _ in schema if kind == "table" and name != "keywords"]
        _copy_tables(connection, table_names, table, ids)
        for statement in (*_FINAL_STATEMENTS, *(sql for kind, _, sql in schema if kind != "table")):
            connection.execute(statement)
        connection.execute("COMMIT")


def _copy_tables(connection: sqlite3.Connection, names: list[str], filtered_table: str, ids: Collection[int]) -> None:
    links = {name: list(map(_ForeignKey._make, connection.execute(_FOREIGN_KEYS, [name]))) for name in names}
    parents = {name: [link.parent for link in links[name] if link.cascades] for name in names}
    for name in TopologicalSorter(parents).static_order():
        conditions = [link.is_satisfied_sql for link in links[name] if link.cascades]
        conditions.append("id NOT IN (SELECT value FROM json_each(:ids))" if name == filtered_table else "true")
        query = f'SELECT * FROM source."{name}" WHERE {" AND ".join(conditions)}'
        connection.execute(f'INSERT INTO main."{name}" {query}', {"ids": to_json_array(ids)})
    for name in names:
        for link in (link for link in links[name] if not link.cascades):
            connection.execute(f'UPDATE main."{name}" SET "{link.column}" = NULL WHERE NOT {link.is_satisfied_sql}')

"""The physical layout of each table, which tells a sound record from a damaged one or another table's."""

import json
import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Enum
from sqlmodel import SQLModel

import companion.store.tables  # noqa: F401  (registers every table in SQLModel.metadata)
from companion.store.salvage.pages import Record, Value

_MAX_ID = 2**40
_MAX_INTEGRAL_FLOAT = 2**52
"""SQLite stores a whole float below this as an integer."""


class ColumnLayout(NamedTuple):
    name: str
    sql_type: str
    is_required: bool
    has_default: bool
    is_foreign_key: bool
    choices: frozenset[str]

    def accepts_value(self, value: Value) -> bool:
        if value is None:
            return not self.is_required
        if self.is_foreign_key:
            return isinstance(value, int) and 0 < value < _MAX_ID
        match self.sql_type.partition("(")[0]:
            case "INTEGER" | "BIGINT":
                return isinstance(value, int | float)
            case "BOOLEAN":
                return value in (0, 1)
            case "FLOAT":
                return isinstance(value, float) or (isinstance(value, int) and abs(value) < _MAX_INTEGRAL_FLOAT)
            case "BLOB":
                return isinstance(value, bytes)
            case "JSON":
                return isinstance(value, int | float) or _is_json(value)
            case "VARCHAR" | "TEXT" | "DATE":
                return isinstance(value, str) and (not self.choices or value in self.choices)
        return True


@dataclass(frozen=True)
class TableLayout:
    name: str
    columns: list[ColumnLayout]
    index_names: list[str]
    """The indexes that have an entry for every row."""

    def accepts_record(self, record: Record) -> bool:
        """The id column is stored as NULL, and a record lacks the columns added since it was written."""
        values = record.values
        return (
            len(values) <= len(self.columns)
            and all(column.has_default or not column.is_required for column in self.columns[len(values) :])
            and all(
                value is None if column.name == "id" else column.accepts_value(value)
                for column, value in zip(self.columns, values, strict=False)
            )
        )


def read_layouts(connection: sqlite3.Connection) -> dict[str, TableLayout]:
    """Return the layouts of the row classes' tables in a sound database, keyed by table name."""
    names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {name: _read_layout(connection, name) for name in names if name in SQLModel.metadata.tables}


def _read_layout(connection: sqlite3.Connection, table_name: str) -> TableLayout:
    foreign_keys = {
        name for (name,) in connection.execute('SELECT "from" FROM pragma_foreign_key_list(?)', [table_name])
    }
    choices = {
        column.name: frozenset(column.type.enums)
        for column in SQLModel.metadata.tables[table_name].columns
        if isinstance(column.type, Enum)
    }
    query = 'SELECT name, type, "notnull", dflt_value IS NOT NULL FROM pragma_table_info(?)'
    columns = [
        ColumnLayout(name, sql_type, is_required, has_default, name in foreign_keys, choices.get(name, frozenset()))
        for name, sql_type, is_required, has_default in connection.execute(query, [table_name])
    ]
    indexes = connection.execute("SELECT name FROM pragma_index_list(?) WHERE NOT partial", [table_name])
    return TableLayout(table_name, columns, [name for (name,) in indexes])


def _is_json(value: str | bytes) -> bool:
    try:
        json.loads(value)
    except ValueError:
        return False
    return True

"""The ORM sessions passed to read and write callbacks."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import JSON, ColumnElement, Connection, bindparam, column, func, select
from sqlmodel import Session, col

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.store.tables.base import BaseRow

R = TypeVar("R", bound=BaseRow)
MAX_INLINE_PARAMETERS = 200
"""Up to this count, bound parameters cost SQLAlchemy far less than a subquery."""
IDS_SUBQUERY = func.json_each(bindparam("ids", type_=JSON)).table_valued("value").select()
"""Selects the list bound as "ids", so that a query can be built once; building costs more than executing."""


class Snapshot(Session):
    """A session with a consistent view of the database."""

    def __init__(self, connection: Connection, now: datetime) -> None:
        super().__init__(connection, expire_on_commit=False)
        self.now = now

    def require_row(self, table: type[R], row_id: int) -> R:
        row = self.get(table, row_id)
        if row is None:
            raise InputError(tr("That is no longer there."))
        return row


class Transaction(Snapshot):
    def __init__(self, connection: Connection, now: datetime) -> None:
        super().__init__(connection, now)
        self.events: list[object] = []

    def insert(self, row: R) -> R:
        """Add `row` and flush, so that it has its id."""
        self.add(row)
        self.flush()
        return row

    def publish(self, event: object) -> None:
        """Queue `event` for publication after the transaction commits."""
        self.events.append(event)


def is_in(field: Any, values: Iterable[int | str]) -> ColumnElement[bool]:
    """Build `field IN values` for any number of values, avoiding SQLite's parameter limit."""
    value_list = list(values)
    if len(value_list) <= MAX_INLINE_PARAMETERS:
        return col(field).in_(value_list)
    return col(field).in_(select(column("value")).select_from(func.json_each(json.dumps(value_list))))

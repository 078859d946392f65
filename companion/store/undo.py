"""Generic undo: SQLite triggers record each changed row, and undo restores the recorded values.

Steps are held only in memory, so that undone or erased text never remains in a file.
"""

import sqlite3
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from companion.core.events import UndoChanged
from companion.store.hooks import list_tracked_tables

MAX_UNDO_STEPS = 100


@dataclass(frozen=True)
class _RowChange:
    table: str
    before: dict[str, Any]
    """Empty for an insert."""
    after: dict[str, Any]
    """Empty for a delete."""


@dataclass(frozen=True)
class UndoStep:
    name: str
    edits: list[_RowChange] = field(default_factory=list)


class UndoJournal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.undo_stack: deque[UndoStep] = deque(maxlen=MAX_UNDO_STEPS)
        self.redo_stack: deque[UndoStep] = deque(maxlen=MAX_UNDO_STEPS)
        self._connection = connection
        self._step = UndoStep("")
        self._columns = {str(table.__tablename__): list(table.model_fields) for table in list_tracked_tables()}
        connection.create_function("journal", -1, self._record_change)
        connection.execute("CREATE TEMP TABLE recording (open INTEGER)")
        for table, columns in self._columns.items():
            for action, row_aliases in [("INSERT", "new"), ("DELETE", "old"), ("UPDATE", "old new")]:
                values = ", ".join(f'{alias}."{name}"' for alias in row_aliases.split() for name in columns)
                connection.execute(
                    f'CREATE TEMP TRIGGER journal_{table}_{action} AFTER {action} ON "{table}" '
                    f"WHEN EXISTS (SELECT 1 FROM recording) "
                    f"BEGIN SELECT journal('{table}', '{action}', {values}); END"
                )

    @property
    def state(self) -> UndoChanged:
        return UndoChanged(*(steps[-1].name if steps else None for steps in (self.undo_stack, self.redo_stack)))

    def list_texts(self) -> list[str]:
        """Return the strings that an undo or a redo could write."""
        edits = [edit for step in (*self.undo_stack, *self.redo_stack) for edit in step.edits]
        return [value for edit in edits for value in edit.before.values() if isinstance(value, str)]

    def start_recording(self, step: UndoStep) -> None:
        """Record changes into `step` until `stop_recording` is called or the transaction rolls back."""
        self._step = step
        self._connection.execute("INSERT INTO recording VALUES (1)")

    def stop_recording(self) -> None:
        self._step = UndoStep("")
        self._connection.execute("DELETE FROM recording")

    def revert_step(self, step: UndoStep) -> None:
        """Restore only the columns that `step` changed, preserving later changes to other columns."""
        self._connection.execute("PRAGMA defer_foreign_keys = ON")
        for edit in reversed(step.edits):
            if not edit.before:
                self._connection.execute(f'DELETE FROM "{edit.table}" WHERE id = :id', edit.after)
            elif not edit.after:
                names = ", ".join(f'"{name}"' for name in edit.before)
                values = ", ".join(f":{name}" for name in edit.before)
                self._connection.execute(f'INSERT INTO "{edit.table}" ({names}) VALUES ({values})', edit.before)
            else:
                changes = ", ".join(
                    f'"{name}" = :{name}' for name, old in edit.before.items() if old != edit.after[name]
                )
                self._connection.execute(f'UPDATE "{edit.table}" SET {changes} WHERE id = :id', edit.before)

    def _record_change(self, table: str, action: str, *values: Any) -> None:
        columns = self._columns[table]
        before = {} if action == "INSERT" else dict(zip(columns, values[: len(columns)], strict=True))
        after = {} if action == "DELETE" else dict(zip(columns, values[-len(columns) :], strict=True))
        if before != after:
            self._step.edits.append(_RowChange(table, before, after))

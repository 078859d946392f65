"""Pre-commit hooks and change events. SQLite triggers record changed rows, so that writers need not report them."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from companion.core.events import ChangeTopic, RowsChanged
from companion.store.tables.base import BaseRow
from companion.store.transaction import Transaction

MAX_ROUNDS = 100
"""The app's hooks finish in a few rounds, so reaching this cap means that hooks trigger each other forever."""


@dataclass(frozen=True)
class Hook:
    """Before each commit, including undo's, `callback` receives the `key` of each changed row of `table`."""

    name: str
    table: type[BaseRow]
    columns: Sequence[str]
    """An update counts only if it writes one of these columns. Inserts and deletes always count."""
    callback: Callable[[Transaction, frozenset[int]], object]
    key: str = "id"
    on_backups: bool = False
    """True if the hook also runs when erasure modifies a backup."""


class HookCycleError(RuntimeError):
    """Hooks were still writing after `MAX_ROUNDS` rounds, so the transaction was rolled back."""


def list_tracked_tables() -> list[type[BaseRow]]:
    return [table for table in BaseRow.__subclasses__() if table.change_topic]


class HookDispatcher:
    """Records changed ids with temporary SQL triggers, which avoids a Python call per row."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._targets: list[tuple[ChangeTopic | Hook, list[int]]] = []
        """Each target with its channels. Targets that watch the same event share a channel and its trigger."""
        self._channels: dict[tuple[str, str, str], int] = {}
        connection.execute("CREATE TEMP TABLE touched (channel INTEGER, id INTEGER)")
        for table in list_tracked_tables():
            assert table.change_topic
            topic, key = table.change_topic
            self._add_target(topic, table, (), key)

    def add_hooks(self, hooks: Sequence[Hook]) -> None:
        for hook in hooks:
            self._add_target(hook, hook.table, hook.columns, hook.key)

    def run_hooks(self, tx: Transaction) -> RowsChanged:
        """Run the triggered hooks in registration order, in rounds, until a round writes no watched column."""
        changed_ids: defaultdict[ChangeTopic, frozenset[int]] = defaultdict(frozenset)
        round_count = 0
        while changes := self._pop_changes(tx):
            round_count += 1
            if round_count > MAX_ROUNDS and (names := [hook.name for hook, _ in changes if isinstance(hook, Hook)]):
                raise HookCycleError(f"Hooks still firing after {MAX_ROUNDS} rounds: {', '.join(names)}")
            for target, ids in changes:
                if isinstance(target, ChangeTopic):
                    changed_ids[target] |= ids
                else:
                    # Bulk statements bypass loaded rows, and expiring those would empty the rows that the caller gets.
                    tx.expunge_all()
                    target.callback(tx, ids)
                    tx.flush()
        return RowsChanged(dict(changed_ids))

    def _add_target(self, target: ChangeTopic | Hook, table: type[BaseRow], columns: Sequence[str], key: str) -> None:
        update = "UPDATE OF " + ", ".join(f'"{name}"' for name in columns) if columns else "UPDATE"
        actions = [("INSERT", "new"), ("DELETE", "old"), (update, "old new")]
        channels = [self._ensure_channel(str(table.__tablename__), action, aliases, key) for action, aliases in actions]
        self._targets.append((target, channels))

    def _ensure_channel(self, table_name: str, action: str, aliases: str, key: str) -> int:
        if (table_name, action, key) not in self._channels:
            channel = self._channels[table_name, action, key] = len(self._channels)
            rows = " UNION ALL ".join(f"SELECT {channel}, {alias}.{key}" for alias in aliases.split())
            self._connection.execute(
                f'CREATE TEMP TRIGGER touch_{channel} AFTER {action} ON "{table_name}" '
                f"BEGIN INSERT INTO touched {rows}; END"
            )
        return self._channels[table_name, action, key]

    def _pop_changes(self, tx: Transaction) -> list[tuple[ChangeTopic | Hook, frozenset[int]]]:
        tx.flush()
        query = "SELECT channel, group_concat(id) FROM touched WHERE id IS NOT NULL GROUP BY channel"
        ids = {channel: frozenset(map(int, text.split(","))) for channel, text in self._connection.execute(query)}
        self._connection.execute("DELETE FROM touched")
        return [
            (target, reduce(or_, id_sets))
            for target, channels in (self._targets if ids else ())
            if (id_sets := [ids[channel] for channel in channels if channel in ids])
        ]

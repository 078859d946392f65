"""Copies the readable rows of a damaged file into an empty database, and records what is missing."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from companion.store.salvage.layouts import TableLayout, read_layouts
from companion.store.salvage.pages import Leaf, PageReader, Record

_SCHEMA_ROOT = 1
_SKIPPED_TABLES = ("claim", "dropped")
"""Derived tables that are cheap to rebuild, and whose records look like those of other tables."""


@dataclass
class TableDamage:
    bad_leaves: list[Leaf]
    """In order of id."""
    indexed_ids: set[int] | None
    """The ids of all the table's rows, readable or not, if one of its indexes is intact."""

    def is_missing(self, rowid: int) -> bool:
        """Return whether the table may have had a row `rowid` on one of `bad_leaves`."""
        index = bisect_left(self.bad_leaves, rowid, key=lambda leaf: leaf.last_id)
        is_in_gap = index < len(self.bad_leaves) and self.bad_leaves[index].after_id < rowid
        return is_in_gap and (self.indexed_ids is None or rowid in self.indexed_ids)


class RowExtractor:
    def __init__(self, pages: PageReader) -> None:
        self._pages = pages
        self._roots = self._read_roots()
        self._leaves = {name: pages.list_leaves(root) for (kind, name), root in self._roots.items() if kind == "table"}

    def read_revision(self) -> str | None:
        records, _ = self._read_table("alembic_version")
        return next((value for _, (value, *_) in records if isinstance(value, str) and value.isdecimal()), None)

    def read_sequences(self) -> dict[str, int] | None:
        """Return the highest id ever allocated in each table that has had a row, or None if that is unreadable."""
        records, is_complete = self._read_table("sqlite_sequence")
        sequences = {}
        for record in records:
            match record.values:
                case [str(name), int(last_id)]:
                    sequences[name] = last_id
        return sequences if is_complete else None

    def copy_rows(self, target: sqlite3.Connection) -> dict[str, TableDamage]:
        """Copy into `target`, which must have the file's schema revision. Return the damage by table name."""
        layouts = {name: layout for name, layout in read_layouts(target).items() if name not in _SKIPPED_TABLES}
        damage = {}
        for name, layout in layouts.items():
            if bad_leaves := list(self._copy_table(target, layout)):
                indexes = (self._roots.get(("index", index_name), 0) for index_name in layout.index_names)
                indexed_ids = next(
                    (ids for ids in map(self._pages.read_index_rowids, indexes) if ids is not None), None
                )
                damage[name] = TableDamage(bad_leaves, indexed_ids)
        for leaf in self._pages.list_orphaned_leaves() if damage else ():
            records, _ = self._pages.read_leaf(leaf)
            owners = [layouts[name] for name in damage if _can_own(layouts[name], damage[name], records)]
            if len(owners) > 1:
                owners = [owner for owner in owners if any(len(item.values) == len(owner.columns) for item in records)]
            if len(owners) == 1:
                _insert_records(target, owners[0], records)
        return damage

    def _copy_table(self, target: sqlite3.Connection, layout: TableLayout) -> Iterator[Leaf]:
        """Yield each leaf that is not wholly readable."""
        for leaf in self._leaves.get(layout.name, [Leaf(0)]):
            records, is_complete = self._pages.read_leaf(leaf)
            sound_records = list(filter(layout.accepts_record, records))
            _insert_records(target, layout, sound_records)
            if not is_complete or len(sound_records) < len(records):
                yield leaf

    def _read_roots(self) -> dict[tuple[str, str], int]:
        """Return the root page of each table and index, keyed by type and name."""
        records, is_complete = self._read_leaves(self._pages.list_leaves(_SCHEMA_ROOT))
        roots = dict(_parse_schema_records(records))
        for leaf in () if is_complete else self._pages.list_orphaned_leaves():
            roots = dict(_parse_schema_records(self._pages.read_leaf(leaf)[0])) | roots
        return roots

    def _read_table(self, name: str) -> tuple[list[Record], bool]:
        return self._read_leaves(self._leaves.get(name, [Leaf(0)]))

    def _read_leaves(self, leaves: Iterable[Leaf]) -> tuple[list[Record], bool]:
        results = list(map(self._pages.read_leaf, leaves))
        return [record for records, _ in results for record in records], all(is_complete for _, is_complete in results)


def _parse_schema_records(records: Iterable[Record]) -> Iterator[tuple[tuple[str, str], int]]:
    for record in records:
        match record.values:
            case [str("table" | "index" as kind), str(name), str(), int(root), _] if root:
                yield (kind, name), root


def _can_own(layout: TableLayout, damage: TableDamage, records: list[Record]) -> bool:
    """Return whether an orphaned leaf with `records` fits into a gap in the table."""
    return bool(records) and all(damage.is_missing(item.rowid) and layout.accepts_record(item) for item in records)


def _insert_records(target: sqlite3.Connection, layout: TableLayout, records: list[Record]) -> None:
    for count, group in groupby(records, lambda record: len(record.values)):
        names = [column.name for column in layout.columns[:count]]
        rows = [
            [rowid if name == "id" else value for name, value in zip(names, values, strict=True)]
            for rowid, values in group
        ]
        columns = ", ".join(f'"{name}"' for name in names)
        target.executemany(f'INSERT OR IGNORE INTO "{layout.name}" ({columns}) VALUES ({", ".join("?" * count)})', rows)

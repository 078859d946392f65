"""The FTS5 keyword index, and queries that return segment ids as NumPy arrays."""

import numpy as np
from numpy.typing import NDArray

from companion.store.sql import execute_sql
from companion.store.transaction import Snapshot, Transaction


def find_segments_with_term(db: Snapshot, term: str, *, prefix: bool = False) -> NDArray[np.int64]:
    """Return the ids of all segments, in any scope, that contain `term` (letters, digits or an emoji)."""
    query = f'"{term}"' + "*" * prefix
    return query_integers(db, "SELECT group_concat(rowid) FROM keywords WHERE keywords MATCH ?", query)


def purge_deleted_terms(tx: Transaction) -> None:
    """Rebuild the FTS5 index, in which a delete only marks terms as removed."""
    execute_sql(tx, "INSERT INTO keywords (keywords) VALUES ('rebuild')")


def merge_index_segments(tx: Transaction) -> None:
    """Drop the terms of deleted rows several times faster than a rebuild, which `purge_deleted_terms` is."""
    execute_sql(tx, "INSERT INTO keywords (keywords) VALUES ('optimize')")


def parse_integers(csv_text: str | None) -> NDArray[np.int64]:
    """Parse a `group_concat` result, which is much faster than fetching the rows."""
    return np.fromstring(csv_text or "", np.int64, sep=",")


def query_integers(db: Snapshot, query: str, *parameters: object) -> NDArray[np.int64]:
    return parse_integers(execute_sql(db, query, *parameters).fetchone()[0])

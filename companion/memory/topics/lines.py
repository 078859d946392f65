"""Per-line provenance: a page line is removed when its last supporting statement becomes invalid."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlmodel import col, delete, select

from companion.core.types.memories import MemoryStatus
from companion.memory.supersession import set_memory_text
from companion.memory.text.similarity import compute_digest
from companion.memory.topics.statements import extract_statements
from companion.store.sql import execute_sql, to_json_array
from companion.store.tables.memories import MemoryRow
from companion.store.tables.sources import LineSupportRow, SourceRow
from companion.store.transaction import Snapshot, Transaction, is_in

_HAS_LINES_SQL = (
    f"SELECT 1 FROM json_each(?) CROSS JOIN {LineSupportRow.__tablename__} ON basis_id = value OR page_id = value"
)


def hash_line(line: str) -> str:
    return compute_digest(line.strip())


def find_dependent_lines(db: Snapshot, memory_ids: Collection[int]) -> list[tuple[int, str]]:
    """Return `(page_id, line)` for each line that only `memory_ids` support."""
    supports = db.exec(select(LineSupportRow).where(is_in(LineSupportRow.basis_id, memory_ids))).all()
    return [
        (page.id, line)
        for page, lost_keys in _find_unsupported_keys(db, supports)
        for line in page.text.splitlines()
        if hash_line(line) in lost_keys
    ]


def detach_lines(tx: Transaction, memory_ids: Collection[int]) -> None:
    tx.add_all(
        LineSupportRow(page_id=page, line=hash_line(line), support="")
        for page, line in find_dependent_lines(tx, memory_ids)
    )


def sync_memory_lines(tx: Transaction, memory_ids: Collection[int]) -> None:
    if not execute_sql(tx, _HAS_LINES_SQL, to_json_array(memory_ids)).fetchone():
        return
    query = select(LineSupportRow, MemoryRow).join(MemoryRow, col(MemoryRow.id) == LineSupportRow.basis_id)
    rows = tx.exec(query.where(is_in(LineSupportRow.basis_id, memory_ids)))
    _delete_supports(tx, [row for row, basis in rows if not _is_support_valid(tx, row, basis)])
    _remove_unsupported_lines(tx, memory_ids)


def _is_support_valid(db: Snapshot, row: LineSupportRow, basis: MemoryRow) -> bool:
    page = db.get(MemoryRow, row.page_id) if row.page_id else None
    in_scope = page is None or page.persona_id is None or basis.persona_id in (None, page.persona_id)
    return basis.status is MemoryStatus.LIVE and compute_digest(basis.text) == row.support and in_scope


def sync_source_lines(tx: Transaction, source_ids: Collection[int]) -> None:
    rows_by_source = defaultdict(list)
    for row in tx.exec(select(LineSupportRow).where(is_in(LineSupportRow.source_id, source_ids))):
        rows_by_source[row.source_id].append(row)
    for source_id, rows in rows_by_source.items():
        valid_digests = {item.support for item in extract_statements(tx.require_row(SourceRow, source_id or 0))}
        _delete_supports(tx, [row for row in rows if row.support not in valid_digests])


def sync_orphaned_lines(tx: Transaction, row_ids: Collection[int]) -> None:
    conditions = (
        col(LineSupportRow.basis_id).is_(None),
        col(LineSupportRow.source_id).is_(None),
        col(LineSupportRow.support) != "",
    )
    _delete_supports(tx, tx.exec(select(LineSupportRow).where(is_in(LineSupportRow.id, row_ids), *conditions)).all())


def _remove_unsupported_lines(tx: Transaction, memory_ids: Collection[int]) -> None:
    """Remove page lines that have no support row. Undo restores a page's whole text, so it can reintroduce them."""
    keys = defaultdict(set)
    query = select(LineSupportRow.page_id, LineSupportRow.line).where(is_in(LineSupportRow.page_id, memory_ids))
    for page_id, key in tx.exec(query):
        keys[page_id].add(key)
    for page_id, valid_keys in keys.items():
        page = tx.require_row(MemoryRow, page_id or 0)
        if not page.by_user:
            _remove_lines(tx, page, {hash_line(line) for line in page.text.splitlines() if line.strip()} - valid_keys)


def _find_unsupported_keys(db: Snapshot, rows: Sequence[LineSupportRow]) -> Iterable[tuple[MemoryRow, set[str]]]:
    keys = defaultdict(set)
    for row in rows:
        keys[row.page_id].add(row.line)
    remaining_query = select(LineSupportRow.line).where(~is_in(LineSupportRow.id, [row.id for row in rows]))
    for page in db.exec(select(MemoryRow).where(is_in(MemoryRow.id, filter(None, keys)))).all():
        yield page, keys[page.id] - set(db.exec(remaining_query.where(LineSupportRow.page_id == page.id)))


def _delete_supports(tx: Transaction, rows: Sequence[LineSupportRow]) -> None:
    if rows:
        for page, lost_keys in list(_find_unsupported_keys(tx, rows)):
            _remove_lines(tx, page, lost_keys)
        tx.exec(delete(LineSupportRow).where(is_in(LineSupportRow.id, [row.id for row in rows])))


def _remove_lines(tx: Transaction, page: MemoryRow, keys: set[str]) -> None:
    if not keys:
        return
    set_memory_text(page, "\n".join(line for line in page.text.splitlines() if hash_line(line) not in keys))
    if not page.text:
        tx.delete(page)

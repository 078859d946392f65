"""Reads records from the pages of a SQLite file, because SQLite itself can't reach the pages below a damaged one.

The format is described at https://www.sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

from companion.store.integrity import FILE_HEADER

Value = None | int | float | str | bytes
MAX_ROWID = 2**63 - 1
_DEFAULT_PAGE_SIZE = 4096
_PAGE_SIZES = {2**exponent for exponent in range(9, 16)}
_DATABASE_HEADER_BYTES, _WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 100, 32, 24
_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_VALUE_SIZES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)
"""The size in bytes of each serial type below 10."""
_PARSE_ERRORS = (ValueError, IndexError, struct.error)


class Record(NamedTuple):
    rowid: int
    values: list[Value]


class Leaf(NamedTuple):
    """A page that should hold the rows with `after_id < rowid <= last_id`."""

    number: int
    after_id: int = 0
    last_id: int = MAX_ROWID


class PageReader:
    """Reads a database with the committed frames of its WAL applied. No input makes it raise or loop."""

    def __init__(self, database: BinaryIO, wal: BinaryIO) -> None:
        self._database, self._wal = database, wal
        header = database.read(_DATABASE_HEADER_BYTES)
        page_size = int.from_bytes(header[16:18]) if header.startswith(FILE_HEADER) else 0
        self._page_size = page_size if page_size in _PAGE_SIZES else _DEFAULT_PAGE_SIZE
        self._page_count = database.seek(0, 2) // self._page_size
        self._wal_offsets: dict[int, int] = {}
        self._visited_pages: set[int] = set()
        self._index_wal()

    def list_leaves(self, root: int) -> list[Leaf]:
        """Return the leaves of the table at page `root`. An unreadable subtree is one leaf with the number 0."""
        leaves, stack = [], [Leaf(root)]
        while stack:
            node = stack.pop()
            try:
                if children := self._list_children(node):
                    stack += children
                else:
                    leaves.append(node)
            except _PARSE_ERRORS:
                leaves.append(node._replace(number=0))
        return leaves

    def list_orphaned_leaves(self) -> list[Leaf]:
        """Return the leaves that `list_leaves` has not reached. `secure_delete` zeroes the free ones."""
        numbers = sorted({*range(1, self._page_count + 1), *self._wal_offsets} - self._visited_pages)
        return [Leaf(number) for number in numbers if self._read_page_type(number) == _TABLE_LEAF]

    def read_leaf(self, leaf: Leaf) -> tuple[list[Record], bool]:
        """Return the readable records of `leaf`, and whether those are all of them."""
        records = []
        try:
            _, page, offsets = self._parse_page(leaf.number, _TABLE_LEAF)
        except _PARSE_ERRORS:
            return [], False
        for offset in offsets:
            with suppress(*_PARSE_ERRORS):
                size, rowid_offset = _read_varint(page, offset)
                rowid, payload_offset = _read_varint(page, rowid_offset)
                if leaf.after_id < rowid <= leaf.last_id:
                    payload = self._read_payload(page, payload_offset, size, self._page_size - 35)
                    records.append(Record(rowid, _decode_record(payload)))
        return records, len(records) == len(offsets)

    def read_index_rowids(self, root: int) -> set[int] | None:
        """Return the rowids in the index at page `root`, or None if any part of it is unreadable."""
        rowids, stack, visited_pages = set(), [root], set()
        max_local_size = (self._page_size - 12) * 64 // 255 - 23
        try:
            while stack:
                if (number := stack.pop()) in visited_pages:
                    return None
                visited_pages.add(number)
                right_child, page, offsets = self._parse_page(number, _INDEX_INTERIOR, _INDEX_LEAF)
                if right_child is not None:
                    stack += [right_child, *(int.from_bytes(page[offset : offset + 4]) for offset in offsets)]
                for offset in offsets:
                    size, payload_offset = _read_varint(page, offset if right_child is None else offset + 4)
                    rowid = _decode_record(self._read_payload(page, payload_offset, size, max_local_size))[-1]
                    if not isinstance(rowid, int):
                        return None
                    rowids.add(rowid)
        except _PARSE_ERRORS:
            return None
        return rowids

    def _index_wal(self) -> None:
        """Index the committed frames. Checksums are ignored, so that one damaged frame doesn't hide all later ones."""
        salt, frame_size = self._wal.read(_WAL_HEADER_BYTES)[16:24], _FRAME_HEADER_BYTES + self._page_size
        uncommitted_offsets = {}
        for offset in range(_WAL_HEADER_BYTES, self._wal.seek(0, 2) - frame_size + 1, frame_size):
            self._wal.seek(offset)
            number, committed_page_count, frame_salt = struct.unpack(">II8s", self._wal.read(16))
            if frame_salt == salt:
                uncommitted_offsets[number] = offset + _FRAME_HEADER_BYTES
                if committed_page_count:
                    self._wal_offsets |= uncommitted_offsets
                    uncommitted_offsets = {}

    def _read_page(self, number: int) -> bytes:
        """Return the page, or no bytes if it is outside the file or on an unreadable sector."""
        file = self._wal if number in self._wal_offsets else self._database
        try:
            file.seek(self._wal_offsets.get(number, (number - 1) * self._page_size))
            return file.read(self._page_size)
        except (OSError, ValueError):
            return b""

    def _read_page_type(self, number: int) -> int:
        start = _DATABASE_HEADER_BYTES if number == 1 else 0
        return int.from_bytes(self._read_page(number)[start : start + 1])

    def _parse_page(self, number: int, *page_types: int) -> tuple[int | None, bytes, tuple[int, ...]]:
        """Return the page's rightmost child (None for a leaf), its bytes and the offsets of its cells."""
        page, start = self._read_page(number), _DATABASE_HEADER_BYTES if number == 1 else 0
        page_type, _, cell_count, content_start, _, right_child = struct.unpack_from(">BHHHBI", page, start)
        if page_type not in page_types or not 0 < content_start <= self._page_size:
            raise ValueError(f"Page {number} has an invalid header")
        is_interior = page_type in (_INDEX_INTERIOR, _TABLE_INTERIOR)
        offsets = struct.unpack_from(f">{cell_count}H", page, start + (12 if is_interior else 8))
        return right_child if is_interior else None, page, offsets

    def _list_children(self, node: Leaf) -> list[Leaf]:
        if node.number in self._visited_pages:
            raise ValueError(f"Page {node.number} has two parents")
        right_child, page, offsets = self._parse_page(node.number, _TABLE_INTERIOR, _TABLE_LEAF)
        self._visited_pages.add(node.number)
        if right_child is None:
            return []
        children, after_id = [], node.after_id
        for offset in offsets:
            last_id, _ = _read_varint(page, offset + 4)
            if not after_id < last_id <= node.last_id:
                raise ValueError(f"Page {node.number} has keys out of order")
            children.append(Leaf(int.from_bytes(page[offset : offset + 4]), after_id, last_id))
            after_id = last_id
        return [Leaf(right_child, after_id, node.last_id), *reversed(children)]

    def _read_payload(self, page: bytes, offset: int, size: int, max_local_size: int) -> bytes:
        if size <= max_local_size:
            return page[offset : offset + size]
        min_local_size, overflow_size = (self._page_size - 12) * 32 // 255 - 23, self._page_size - 4
        local_size = min_local_size + (size - min_local_size) % overflow_size
        local_size = local_size if local_size <= max_local_size else min_local_size
        chunks, pointer = {0: page[offset : offset + local_size]}, page[offset + local_size :]
        for _ in range(local_size, size, overflow_size):
            number = int.from_bytes(pointer[:4])
            pointer = self._read_page(number)
            if number in chunks or not any(pointer):
                raise ValueError(f"Overflow page {number} is unreadable")
            chunks[number] = pointer[4:]
        if any(pointer[:4]):
            raise ValueError("The last overflow page points to another")
        return b"".join(chunks.values())[:size]


@contextmanager
def open_pages(path: Path) -> Iterator[PageReader]:
    """A missing database or WAL reads as empty."""
    with ExitStack() as stack:
        database, wal = (
            stack.enter_context(file_path.open("rb")) if file_path.exists() else BytesIO()
            for file_path in (path, Path(f"{path}-wal"))
        )
        yield PageReader(database, wal)


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value at `offset`, and the offset after it."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return value << 8 | data[offset + 8], offset + 9


def _decode_record(payload: bytes) -> list[Value]:
    header_size, header_offset = _read_varint(payload, 0)
    values, offset = [], header_size
    while header_offset < header_size:
        serial_type, header_offset = _read_varint(payload, header_offset)
        end = offset + (_VALUE_SIZES[serial_type] if serial_type < 12 else (serial_type - 12) // 2)
        values.append(_decode_value(serial_type, payload[offset:end]))
        offset = end
    if offset != len(payload) or not values:
        raise ValueError(f"A record of {len(payload)} bytes declares {offset}")
    return values


def _decode_value(serial_type: int, data: bytes) -> Value:
    if serial_type >= 12:
        return data.decode() if serial_type % 2 else data
    if serial_type == 7:
        return float(struct.unpack(">d", data)[0])
    if serial_type > 7:
        return serial_type - 8
    return int.from_bytes(data, signed=True) if serial_type else None

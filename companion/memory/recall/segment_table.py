"""Metadata of all segments that a persona can recall, as column arrays. Contains no text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from companion.core.types.messages import Role
from companion.memory.index import queue
from companion.memory.index.collections import SHARED_SCOPE, SegmentOwner
from companion.memory.index.flags import GREETING, SegmentFlag
from companion.memory.index.keywords import parse_integers, query_integers
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.transaction import Snapshot

IndexArray = NDArray[np.int64]
"""Row indices into a SegmentTable, or segment ids."""

MAX_GREETINGS = 200
MIN_NICKNAME_GREETINGS = 3

_COLUMNS = ("id", "owner", "owner_id", "session", "time", "flags", "length")
_ARRAYS = (*_COLUMNS, "author")
_IS_NEW = "segment.id > ? AND scope IN (?, ?)"
_MESSAGE_SEGMENTS = f"""
    SELECT role, speaker, group_concat(format(
        '%d,0,%d,%d,%d,%d,%d', segment.id, message_id, session_id, time, traits, length))
    FROM segment CROSS JOIN message ON message.id = message_id WHERE {_IS_NEW} GROUP BY role, speaker
"""
_OTHER_SEGMENTS = f"""
    SELECT CASE subject WHEN 'persona' THEN 'persona' ELSE 'user' END AS role, '', group_concat(format(
        '%d,%d,%d,0,%d,%d,%d', segment.id, shelf % 3, coalesce(memory_id, source_id), said_at, traits, length))
    FROM segment LEFT JOIN memory ON memory.id = memory_id WHERE {_IS_NEW} AND message_id IS NULL GROUP BY role
"""


class Author(NamedTuple):
    role: Role
    name: str


@dataclass(frozen=True)
class SegmentTable:
    """Rows are memories and sources, then messages in chronological order. May include deleted segments."""

    persona_id: int
    generation: str
    """Changes whenever segment ids may have been reassigned."""
    max_id: int
    authors: tuple[Author, ...]
    id: NDArray[np.int64]
    owner: NDArray[np.int64]
    owner_id: NDArray[np.int64]
    session: NDArray[np.int64]
    """0 for memories and sources."""
    time: NDArray[np.int64]
    flags: NDArray[np.int64]
    length: NDArray[np.int64]
    author: NDArray[np.int64]
    """Index into `authors`."""
    nicknames: tuple[Author, ...] = ()

    @classmethod
    def load_current(cls, db: Snapshot, persona_id: int, cached: Self | None, ignored_ids: Sequence[int] = ()) -> Self:
        """Return `cached`, extended with new segments unless all of those are in `ignored_ids`."""
        generation, max_id = queue.get_index_state(db).directory, queue.get_max_segment_id(db)
        if not cached or cached.generation != generation or cached.max_id > max_id:
            empty_columns: dict[str, Any] = dict.fromkeys(_ARRAYS, np.empty(0, np.int64))
            cached = cls(persona_id, generation, 0, (), **empty_columns)
        missing_count = max_id - cached.max_id - sum(key > cached.max_id for key in ignored_ids)
        return cached._append_new_segments(db, max_id) if missing_count else cached

    def drop_deleted(self, db: Snapshot) -> Self:
        existing_ids = query_integers(db, "SELECT group_concat(id) FROM segment")
        mask = np.isin(self.id, existing_ids)
        return replace(self, **{name: getattr(self, name)[mask] for name in _ARRAYS})

    def get_indices(self, ids: NDArray[np.int64]) -> IndexArray:
        """Return the row indices of `ids`, omitting those that are not in the table."""
        indices = self._index_by_id[ids[(ids > 0) & (ids <= self.max_id)]]
        return indices[indices >= 0]

    def has_flag(self, flag: SegmentFlag, indices: IndexArray) -> NDArray[np.bool]:
        return np.asarray(self.flags[indices] & flag > 0)

    @cached_property
    def is_message(self) -> NDArray[np.bool]:
        return np.asarray(self.owner == SegmentOwner.MESSAGE)

    @cached_property
    def _index_by_id(self) -> IndexArray:
        indices = np.full(self.max_id + 1, -1)
        indices[self.id] = np.arange(len(self.id))
        return indices

    def _append_new_segments(self, db: Snapshot, max_id: int) -> Self:
        authors = list(self.authors)
        parts = {name: [getattr(self, name)] for name in _ARRAYS}
        for query in (_MESSAGE_SEGMENTS, _OTHER_SEGMENTS):
            for role, name, csv_text in execute_sql(db, query, self.max_id, self.persona_id, SHARED_SCOPE):
                if (author := Author(Role(role), name)) not in authors:
                    authors.append(author)
                rows = parse_integers(csv_text).reshape(-1, len(_COLUMNS))
                for column, values in zip(_COLUMNS, rows.T, strict=True):
                    parts[column].append(values)
                parts["author"].append(np.full(len(rows), authors.index(author)))
        columns = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        order = np.argsort(columns["session"] << 32 | columns["owner_id"], kind="stable")
        sorted_columns: dict[str, Any] = {name: values[order] for name, values in columns.items()}
        table = replace(self, max_id=max_id, authors=tuple(authors), **sorted_columns)
        return replace(table, nicknames=table._infer_nicknames(db))

    def _infer_nicknames(self, db: Snapshot) -> tuple[Author, ...]:
        """Infer the nicknames of the user and the persona from how each is greeted."""
        indices = np.flatnonzero(self.flags & SegmentFlag.GREETS_BY_NAME)[-MAX_GREETINGS:]
        greeters = dict(zip(self.id[indices].tolist(), self.author[indices].tolist(), strict=True))
        counts: Counter[Author] = Counter()
        query = f"SELECT id, text FROM segment WHERE id {IN_JSON}"
        for segment_id, text in execute_sql(db, query, to_json_array(greeters)):
            greeter = self.authors[greeters[segment_id]].role
            if greeter is not Role.OTHER and (greeting := GREETING.match(text)):
                counts[Author(Role.USER if greeter is Role.PERSONA else Role.PERSONA, greeting[1])] += 1
        return tuple(author for author, count in counts.items() if count >= MIN_NICKNAME_GREETINGS)

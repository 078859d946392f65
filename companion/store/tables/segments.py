"""Search index tables. They hold derived data, and only the index writes them."""

from enum import IntEnum

from sqlalchemy import Index, text

from companion.store.tables.base import BaseRow, build_table_args, declare_foreign_key


class IndexStage(IntEnum):
    NEW = 0
    EMBEDDED = 1
    INDEXED = 2


class SegmentRow(BaseRow, table=True):
    """A chunk of one message, memory or source. A changed chunk gets a new row. `traits` holds SegmentFlag bits."""

    __tablename__ = "segment"
    __table_args__ = build_table_args(
        Index(None, "stage", sqlite_where=text("stage < 2")),
        *(
            Index(None, f"{owner}_id", sqlite_where=text(f"{owner}_id IS NOT NULL"))
            for owner in ("message", "memory", "source")
        ),
    )

    scope: int
    """The persona id, or 0 for shared content."""
    message_id: int | None = declare_foreign_key("message", index=False, default=None)
    memory_id: int | None = declare_foreign_key("memory", index=False, default=None)
    source_id: int | None = declare_foreign_key("source", index=False, default=None)
    shelf: int
    """The id of the Chroma collection that holds the vector."""
    track: str | None = None
    stage: int = IndexStage.NEW
    length: int
    """The number of keyword terms."""
    traits: int
    text: str


class VectorRow(BaseRow, table=True):
    """A segment's text embedding (`meaning`) and word vectors (`words`). Invalid while its stage is NEW."""

    __tablename__ = "vector"
    __table_args__ = ()

    id: int = declare_foreign_key("segment", index=False, primary_key=True)
    meaning: bytes
    words: bytes


class DeletedSegmentRow(BaseRow, table=True):
    """A deleted segment whose vector may still be in the Chroma collection `shelf`."""

    __tablename__ = "dropped"
    __table_args__ = ()

    shelf: int


class VectorIndexRow(BaseRow, table=True):
    """A single row with the embedder that produced the vectors, and the name of Chroma's directory."""

    __tablename__ = "vector_index"

    embedder: str
    folder: str

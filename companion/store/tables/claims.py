from sqlalchemy import BigInteger
from sqlmodel import Field

from companion.store.tables.base import BaseRow, declare_foreign_key


class ClaimRow(BaseRow, table=True):
    """Maps a hashed claim key to a memory that a new statement may duplicate or contradict. Derived data."""

    __tablename__ = "claim"

    memory_id: int = declare_foreign_key("memory")
    key: int = Field(sa_type=BigInteger, index=True)

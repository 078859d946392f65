"""The base row class, column types and field declarations."""

from dataclasses import fields
from datetime import datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from sqlalchemy import JSON, Dialect, Enum, Float, TypeDecorator
from sqlmodel import Field, SQLModel

from companion.core.clock import EPOCH, from_epoch_seconds
from companion.core.events import ChangeTopic

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

ValueT = TypeVar("ValueT", bound="DataclassInstance")

# Migrations can only alter constraints that have names.
SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


class EpochDateTime(TypeDecorator[datetime]):
    """A timezone-aware datetime, stored as seconds since the Unix epoch."""

    impl = Float
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> float | None:
        return None if value is None else (value - EPOCH).total_seconds()

    def process_result_value(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else from_epoch_seconds(value)


class SecondsDuration(TypeDecorator[timedelta]):
    impl = Float
    cache_ok = True

    def process_bind_param(self, value: timedelta | None, dialect: Dialect) -> float | None:
        return None if value is None else value.total_seconds()

    def process_result_value(self, value: float | None, dialect: Dialect) -> timedelta | None:
        return None if value is None else timedelta(seconds=value)


def declare_datetime(**options: Any) -> Any:
    return Field(sa_type=EpochDateTime, **options)


def declare_duration(**options: Any) -> Any:
    return Field(sa_type=SecondsDuration, **options)


def declare_enum(enum_type: type[StrEnum], **options: Any) -> Any:
    column: Any = Enum(enum_type, native_enum=False, values_callable=lambda members: [m.value for m in members])
    return Field(sa_type=column, **options)


def declare_json(**options: Any) -> Any:
    """Declare a JSON column. In-place mutations are not detected, so assign a new value."""
    column: Any = JSON(none_as_null=True)
    return Field(sa_type=column, **options)


def declare_foreign_key(
    table_name: str, on_delete: Literal["CASCADE", "SET NULL"] = "CASCADE", index: bool = True, **options: Any
) -> Any:
    return Field(foreign_key=f"{table_name}.id", ondelete=on_delete, index=index, **options)


def build_table_args(*constraints: Any) -> tuple[Any, ...]:
    """Return `__table_args__` with AUTOINCREMENT, so that a stale id never refers to a different row."""
    return (*constraints, {"sqlite_autoincrement": True})


class BaseRow(SQLModel):
    __table_args__ = build_table_args()

    change_topic: ClassVar[tuple[ChangeTopic, str] | None] = None
    """The topic of this table's change events, and the column whose value they report.

    None for tables of derived or transient data, which undo ignores.
    """

    id: int = Field(default=None, primary_key=True)

    def to_value(self, cls: type[ValueT], **overrides: Any) -> ValueT:
        """Build the dataclass `cls` from the columns with matching names, plus `overrides`."""
        columns = type(self).model_fields
        return cls(**{f.name: getattr(self, f.name) for f in fields(cls) if f.name in columns} | overrides)

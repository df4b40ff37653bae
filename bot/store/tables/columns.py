"""The column types, and the shorthands with which the tables are defined."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)


class Time(TypeDecorator[datetime]):
    """A time, stored as seconds since 1970, which mean the same in every database and time zone."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> float | None:
        return value.timestamp() if value else None

    def process_result_value(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


class Json(TypeDecorator[Any]):
    """One of our frozen values, as JSON text."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else msgspec.json.decode(value, type=self.kind)


metadata = MetaData()


def serial() -> Column[int]:
    """Define a primary key that counts up, so that rows can be read in the order in which they were made."""
    return Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def required(name: str, kind: Any = Text) -> Column[Any]:
    """Define a column that cannot be null."""
    return Column(name, kind, nullable=False)


def pull_table(name: str, *columns: Any) -> Table:
    """Define a table of rows that belong to one pull request, in the order in which they were made."""
    keys = (required("repo_id", BigInteger), required("pull", Integer), required("id"))
    return Table(name, metadata, serial(), *keys, *columns, UniqueConstraint("repo_id", "pull", "id"))

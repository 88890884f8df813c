"""The pieces that the tables are made of."""

import json
from typing import Any

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Dialect,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

# 64 bits on both engines. SQLite numbers the rows only for a key that is spelled INTEGER.
Id = BigInteger().with_variant(Integer, "sqlite")
Key = String(32).with_variant(String(32, collation="C"), "postgresql")


class Json(TypeDecorator[Any]):
    """Kept as text: PostgreSQL's own JSON refuses NaN and cannot be compared."""

    impl = Text
    cache_ok = True
    python_type = object

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


def required(name: str, kind: Any, *rules: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *rules, nullable=False, **options)


def link(name: str, table: str, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, Id, ForeignKey(f"{table}.id"), nullable=nullable, **options)


def keyed(name: str, *columns: Any) -> Table:
    """A table whose rows have a row number, and a key that is the same in every store."""
    return Table(
        name,
        metadata,
        Column("id", Id, primary_key=True),
        required("key", Key, unique=True),
        *columns,
    )


def one_of(column: str, values: tuple[str, ...]) -> CheckConstraint:
    """Spelled with OR: for IN, SQLite builds a scratch table per row, which doubles the time of an insert."""
    return CheckConstraint(" OR ".join(f"{column} = {value!r}" for value in values), name=column)


def geometry() -> list[Column[Any]]:
    return [required(name, LargeBinary) for name in ("numbers", "positions", "cell")]

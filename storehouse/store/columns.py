"""The pieces that the tables are made of."""

from typing import Any

from sqlalchemy import CheckConstraint, Column, ForeignKey, Integer, LargeBinary, MetaData, String, Table

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


def required(name: str, kind: Any, *rules: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *rules, nullable=False, **options)


def link(name: str, table: str, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, Integer, ForeignKey(f"{table}.id"), nullable=nullable, **options)


def keyed(name: str, *columns: Any) -> Table:
    """A table whose rows have a row number, and a key that is the same in every store."""
    return Table(
        name,
        metadata,
        Column("id", Integer, primary_key=True),
        required("key", String(32), unique=True),
        *columns,
    )


def one_of(column: str, values: tuple[str, ...]) -> CheckConstraint:
    """Spelled with OR: for IN, SQLite builds a scratch table per row, which doubles the time of an insert."""
    return CheckConstraint(" OR ".join(f"{column} = {value!r}" for value in values), name=column)


def geometry() -> list[Column[Any]]:
    return [required(name, LargeBinary) for name in ("numbers", "positions", "cell")]

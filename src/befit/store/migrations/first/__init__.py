"""The tables of format 0001. Times are microseconds since 1970, and truths are 0 or 1.

A column that holds a person's id is called `person`: that is how export and erasure find it.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

# Bytewise order on PostgreSQL too: it is faster, and the order in which batches are sorted.
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INT = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
REAL: sa.Double[float] = sa.Double()
BLOB = sa.LargeBinary()


def table(
    name: str, key: str, /, *, optional: str = "", rowid: bool = False, **columns: Any
) -> None:
    """`key` and `optional` list column names. The key "id" counts up by itself.

    In SQLite a table is stored in key order, unless it asks for a `rowid`, as wide rows should.
    """
    serial = key == "id" and "id" not in columns
    op.create_table(
        name,
        *([sa.Column("id", INT, autoincrement=True)] if serial else []),
        *(
            sa.Column(column, kind, nullable=column in optional.split(), autoincrement=False)
            for column, kind in columns.items()
        ),
        sa.PrimaryKeyConstraint(*key.split()),
        sqlite_with_rowid=serial or rowid,
    )


def index(table: str, columns: str, *, unique: bool = False, where: str | None = None) -> None:
    only = sa.text(where) if where else None
    name = "_".join([table, "by", *columns.split()])
    op.create_index(
        name, table, columns.split(), unique=unique, sqlite_where=only, postgresql_where=only
    )

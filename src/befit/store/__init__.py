"""All SQL, on SQLite or PostgreSQL."""

from collections.abc import Callable
from datetime import datetime
from os import PathLike, fspath

from befit.errors import BefitError
from befit.store.database import Database
from befit.store.schema import prepare

__all__ = ["Database", "connect"]


def connect(
    where: str | PathLike[str], clock: Callable[[], datetime] | None = None, seed: int | None = None
) -> Database:
    """Opens a database, creating or upgrading its tables if need be."""
    where = fspath(where)
    scheme, is_url, rest = where.partition("://")
    db: Database
    if not is_url or scheme == "sqlite":
        from befit.store.sqlite import Sqlite

        db = Sqlite(rest.removeprefix("/") if is_url else where, clock)
    elif scheme.partition("+")[0] in ("postgresql", "postgres"):
        try:
            from befit.store.postgres import Postgres
        except ImportError:
            raise BefitError("PostgreSQL needs befit's `postgres` extra to be installed.") from None
        db = Postgres(f"postgresql://{rest}", clock)
    else:
        raise BefitError(f"befit stores data in SQLite or PostgreSQL, not in '{scheme}'.")
    try:
        db.seed = prepare(db, seed)
    except BaseException:
        db.close()
        raise
    return db

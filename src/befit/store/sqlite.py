"""SQLite in WAL mode, synced at every commit."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from befit.errors import BefitError, UnavailableError
from befit.store.database import Database, Row

_ROWS_PER_STATEMENT = 200
_ROWS_AT_ONCE = 25_000


class Sqlite(Database):
    _outages = (sqlite3.OperationalError,)

    def __init__(self, path: str, clock: Callable[[], datetime] | None) -> None:
        super().__init__(clock)
        self.path = Path(path).expanduser().absolute()
        if path in ("", ":memory:") or self.path.is_dir() or not self.path.parent.is_dir():
            raise BefitError(f"'{path}' must name a database file in a folder that exists.")
        self.where = str(self.path)
        self.url = "sqlite://"
        self._writer = threading.Lock()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, self.patience, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA cache_size = -65536;"
                "PRAGMA journal_size_limit = 67108864"
            )
        except sqlite3.DatabaseError as error:
            connection.close()
            if isinstance(error, sqlite3.OperationalError):
                raise
            raise BefitError(f"{self.path} is not a befit database: {error}.") from None
        return connection

    @staticmethod
    @lru_cache(maxsize=512)
    def _dialect(sql: str) -> str:
        return sql.replace("IN ??", "IN (SELECT value FROM json_each(?))")

    @contextmanager
    def _one_writer(self) -> Iterator[None]:
        # Threads queue here, because SQLite's own wait is a sleep that grows.
        if not self._writer.acquire(timeout=self.patience):
            raise UnavailableError("The database is busy with another write.")
        try:
            yield
        finally:
            self._writer.release()

    def _begin(self) -> None:
        self.run("BEGIN IMMEDIATE")

    def lock(self, name: str | None) -> None:
        """SQLite has one writer anyway."""

    def many(self, values: pl.Series | Sequence[Any]) -> str:
        return orjson.dumps(values.to_list() if isinstance(values, pl.Series) else values).decode()

    def insert(
        self,
        table: str,
        rows: pl.DataFrame,
        same: Mapping[str, Any] | None = None,
        *,
        on_conflict: str = "",
    ) -> int:
        shared, width, added = list((same or {}).values()), rows.width, 0
        names = (*(same or {}), *rows.columns)
        for block in rows.iter_slices(_ROWS_AT_ONCE):
            cells: list[Any] = [None] * (block.height * width)
            for j, column in enumerate(block):
                cells[j::width] = column.to_list()
            for start in range(0, len(cells), _ROWS_PER_STATEMENT * width):
                some = cells[start : start + _ROWS_PER_STATEMENT * width]
                sql = _insertion(table, names, len(shared), len(some) // width, on_conflict)
                added += self.run(sql, *shared, *some).rowcount
        return added

    def columns(self) -> list[Row]:
        return self.rows(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%'"
        )

    def scrub(self) -> None:
        # secure_delete is not enough: pages keep stale copies of the rows that were moved off them.
        with self._one_writer():
            self.run("VACUUM")
            if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                raise UnavailableError(
                    "The rows are deleted, but a long read in another process keeps a copy in the "
                    "write-ahead log. Do this again when that has finished."
                )


@lru_cache(maxsize=256)
def _insertion(table: str, names: tuple[str, ...], shared: int, rows: int, on_conflict: str) -> str:
    """Many rows in one statement: about twice as fast as executemany."""
    width = len(names) - shared
    values = ",".join([f"({','.join('?' * width)})"] * rows)
    return (
        f"INSERT INTO {table} ({', '.join(names)}) SELECT {'?, ' * shared}* FROM (VALUES {values})"
        + (f" WHERE true ON CONFLICT {on_conflict}" if on_conflict else "")
    )

"""PostgreSQL, with advisory locks for what SQLite's single writer gives for free."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import polars as pl
import psycopg

from befit.errors import BefitError
from befit.store.database import EVERYTHING, Database, Row

_KEY = "hashtextextended(current_schema() || '/befit/' || ?, 0)"


class Postgres(Database):
    _outages = (psycopg.OperationalError, psycopg.InterfaceError)

    def __init__(self, url: str, clock: Callable[[], datetime] | None) -> None:
        super().__init__(clock)
        self.where = url
        self.url = "postgresql+psycopg://"

    def _connect(self) -> psycopg.Connection[Row]:
        try:
            connection = psycopg.connect(self.where, autocommit=True, connect_timeout=3)
        except psycopg.ProgrammingError:  # its message would repeat the password
            raise BefitError("The URL should read postgresql://user:password@host/name.") from None
        connection.execute(
            "SELECT set_config('lock_timeout', %s, false), "
            "set_config('synchronous_commit', "
            "replace(current_setting('synchronous_commit'), 'off', 'on'), false)",
            [str(int(self.patience * 1000))],
        )
        return connection

    @staticmethod
    @lru_cache(maxsize=512)
    def _dialect(sql: str) -> str:
        return sql.replace("%", "%%").replace("IN ??", "= ANY(?)").replace("?", "%s")

    def _begin(self) -> None:
        self.run("BEGIN")

    def lock(self, name: str | None) -> None:
        if name != EVERYTHING:
            self.run(f"SELECT pg_advisory_xact_lock_shared({_KEY})", EVERYTHING)
        if name:
            self.run(f"SELECT pg_advisory_xact_lock({_KEY})", name)

    def many(self, values: pl.Series | Sequence[Any]) -> list[Any]:
        return values.to_list() if isinstance(values, pl.Series) else list(values)

    def insert(
        self,
        table: str,
        rows: pl.DataFrame,
        same: Mapping[str, Any] | None = None,
        *,
        on_conflict: str = "",
    ) -> int:
        rows = rows.with_columns(**{name: pl.lit(value) for name, value in (same or {}).items()})
        names = ", ".join(rows.columns)
        if not on_conflict:
            self._copy(table, rows)
            return rows.height
        self.run(f"CREATE TEMPORARY TABLE incoming AS SELECT {names} FROM {table} WITH NO DATA")
        self._copy("incoming", rows)
        added: int = self.run(
            f"INSERT INTO {table} ({names}) SELECT * FROM incoming ON CONFLICT {on_conflict}"
        ).rowcount
        self.run("DROP TABLE incoming")
        return added

    def _copy(self, table: str, rows: pl.DataFrame) -> None:
        hexed = [("\\x" + c.bin.encode("hex")).alias(c.name) for c in rows if c.dtype == pl.Binary]
        sql = f"COPY {table} ({', '.join(rows.columns)}) FROM STDIN (FORMAT csv)"
        try:
            with self.connection().cursor().copy(sql) as copy:
                for block in rows.with_columns(hexed).iter_slices(50_000):
                    copy.write(block.write_csv(include_header=False, quote_style="non_numeric"))
        except self._outages as error:
            raise self._outage(error) from error

    def columns(self) -> list[Row]:
        return self.rows(
            "SELECT table_name, column_name FROM information_schema.columns "
            "WHERE table_schema = current_schema() ORDER BY table_name, ordinal_position"
        )

    def scrub(self) -> None:
        """Autovacuum reclaims deleted rows; the server's log and backups are its owner's."""

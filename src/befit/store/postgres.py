"""PostgreSQL, with advisory locks for what SQLite's single writer gives for free."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import polars as pl
import psycopg

from befit.errors import BefitError, UnavailableError
from befit.store.database import EVERYTHING, Database, Row

_KEY = "hashtextextended(current_schema() || '/befit/' || ?, 0)"
# Unless the URL says otherwise. Without them, a server that vanishes holds a caller for minutes.
_TIMEOUTS = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}


class Postgres(Database):
    writers = 4
    _begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    _outages = (
        psycopg.OperationalError,
        psycopg.InterfaceError,
        psycopg.errors.ReadOnlySqlTransaction,  # a primary that has become a standby
    )

    def __init__(self, url: str, clock: Callable[[], datetime] | None) -> None:
        super().__init__(clock)
        self.where = url
        self.url = "postgresql+psycopg://"

    def _connect(self) -> psycopg.Connection[Row]:
        try:
            options = _TIMEOUTS | psycopg.conninfo.conninfo_to_dict(self.where)
            connection = psycopg.connect(autocommit=True, **options)  # type: ignore[arg-type]
        except psycopg.ProgrammingError:  # its message would repeat the password
            raise BefitError("The URL should read postgresql://user:password@host/name.") from None
        # A plan is kept, so one that scans a table while it is small would go on when it is large.
        # What avoiding scans adds to a plan's cost would set off the compiler.
        connection.execute(
            "SELECT set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false), "
            "set_config('lock_timeout', %s, false), "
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

    def run(self, sql: str, *parameters: Any) -> Any:
        """A connection that the server dropped while it was idle is replaced unnoticed."""
        session = self._session()
        try:
            return super().run(sql, *parameters)
        except UnavailableError:
            starts = sql == "BEGIN" and session.depth == 1
            if not (starts or (sql[:6] == "SELECT" and not session.depth)):
                raise
            if starts:
                with self._reporting_outages():
                    session.replace(self._connect())
            return super().run(sql, *parameters)

    def run_both(self, first: tuple[str, Row], second: tuple[str, Row]) -> None:
        """As one statement, since most of a small write's time is the way to the server."""
        self.run(f"WITH first AS ({first[0]}) {second[0]}", *first[1], *second[1])

    def lock(self, name: str | None) -> None:
        held = self._session().locks
        if name != EVERYTHING and None not in held:
            self.run(f"SELECT pg_advisory_xact_lock_shared({_KEY})", EVERYTHING)
            held.add(None)
        if name and name not in held:
            self.run(f"SELECT pg_advisory_xact_lock({_KEY})", name)
            held.add(name)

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
        hexed = [("\\x" + c.bin.encode("hex")).alias(c.name) for c in rows if c.dtype == pl.Binary]
        names, blocks = ", ".join(rows.columns), rows.with_columns(hexed).iter_slices(50_000)
        if on_conflict:  # which COPY cannot handle
            sql = (
                f"INSERT INTO {table} ({names}) SELECT {names} "
                f"FROM json_populate_recordset(NULL::{table}, ?) ON CONFLICT {on_conflict}"
            )
            return sum(self.run(sql, block.write_json()).rowcount for block in blocks)
        self._session().changes += 1
        sql = f"COPY {table} ({names}) FROM STDIN (FORMAT csv)"
        with self._reporting_outages(), self.connection().cursor().copy(sql) as copy:
            for block in blocks:
                copy.write(block.write_csv(include_header=False, quote_style="non_numeric"))
        return rows.height

    def scan(self, table: str, columns: Sequence[str]) -> Iterator[Row]:
        with self._reporting_outages(), self.connection().cursor("scan", binary=True) as cursor:
            cursor.execute(f"SELECT {', '.join(columns)} FROM {table}")
            size = 1
            while rows := cursor.fetchmany(size):
                yield from rows
                size = 16 if any(isinstance(cell, bytes) for cell in rows[0]) else 5_000

    def fill(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> int:
        sql, cursor = f"COPY {table} ({', '.join(columns)}) FROM STDIN", self.connection().cursor()
        with self._reporting_outages(), cursor.copy(sql) as copy:
            for row in rows:
                copy.write_row(row)
        if "id" in columns and (ids := self.value("SELECT pg_get_serial_sequence(?, 'id')", table)):
            self.run(f"SELECT setval(?, max(id)) FROM {table}", ids)
        return int(cursor.rowcount)

    def columns(self) -> list[Row]:
        return self.rows(
            "SELECT table_name, column_name FROM information_schema.columns "
            "WHERE table_schema = current_schema() ORDER BY table_name, ordinal_position"
        )

    def scrub(self) -> None:
        """Autovacuum reclaims deleted rows; the server's log and backups are its owner's."""

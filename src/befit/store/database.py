"""What SQLite and PostgreSQL have in common: a connection for each thread, and transactions.

SQL is written once for both. `?` is a parameter, and `IN ??` takes a list given by `many`.
"""

import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from typing import Any

import polars as pl

from befit.errors import BefitError, UnavailableError
from befit.spec.time import to_micros

EVERYTHING = "everything"  # the lock that shuts out all other writers

Row = tuple[Any, ...]


class _Session:
    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.depth = 0
        self.close = weakref.finalize(self, connection.close)


class Database(ABC):
    """Also holds the engine's clock and its stored seed. Threads may share it."""

    seed: int
    url: str  # for SQLAlchemy
    where: str  # for `connect`, in another process
    patience = 60.0  # seconds to wait for another writer; read when a thread connects
    _outages: tuple[type[Exception], ...]
    _one_writer: Any = nullcontext

    def __init__(self, clock: Callable[[], datetime] | None) -> None:
        self._clock = clock
        self._local = threading.local()
        self._sessions: weakref.WeakSet[_Session] = weakref.WeakSet()
        self._closed = False

    def now(self) -> int:
        return to_micros(self._clock()) if self._clock else time.time_ns() // 1000

    @abstractmethod
    def _connect(self) -> Any: ...

    @staticmethod
    @abstractmethod
    def _dialect(sql: str) -> str: ...

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def lock(self, name: str | None) -> None:
        """Inside `write`: holds back other writers that ask for this lock, until the commit."""

    @abstractmethod
    def many(self, values: pl.Series | Sequence[Any]) -> Any:
        """The parameter for `IN ??`."""

    @abstractmethod
    def insert(
        self,
        table: str,
        rows: pl.DataFrame,
        same: Mapping[str, Any] | None = None,
        *,
        on_conflict: str = "",
    ) -> int:
        """Inside `write`: adds rows, with the columns in `same` alike in all. Returns how many.

        `on_conflict` is what follows ON CONFLICT, such as "DO NOTHING".
        """

    @abstractmethod
    def columns(self) -> list[Row]:
        """(table, column) for all of befit's tables."""

    @abstractmethod
    def scrub(self) -> None:
        """Outside `write`: drops what deleted rows left behind in the files."""

    def _session(self) -> _Session:
        session: _Session | None = getattr(self._local, "session", None)
        if session is None:
            if self._closed:
                raise BefitError("This engine is closed. Open it again with befit.open.")
            try:
                session = self._local.session = _Session(self._connect())
            except self._outages as error:
                raise UnavailableError(f"The database cannot be opened: {error}") from error
            self._sessions.add(session)
        return session

    def connection(self) -> Any:
        """This thread's connection, as the driver gives it."""
        return self._session().connection

    def _outage(self, error: Exception) -> UnavailableError:
        if not self._session().depth:
            self._disconnect()
        return UnavailableError(f"The database cannot be used: {error}")

    def _disconnect(self) -> None:
        """The next call connects afresh."""
        self._session().close()
        self._local.session = None

    def run(self, sql: str, *parameters: Any) -> Any:
        """Executes one statement and returns its cursor."""
        try:
            return self._session().connection.execute(self._dialect(sql), parameters)
        except self._outages as error:
            raise self._outage(error) from error

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        rows: list[Row] = self.run(sql, *parameters).fetchall()
        return rows

    def row(self, sql: str, *parameters: Any) -> Row | None:
        rows = self.run(sql, *parameters).fetchall()
        return rows[0] if rows else None

    def value(self, sql: str, *parameters: Any) -> Any:
        rows = self.run(sql, *parameters).fetchall()
        return rows[0][0] if rows else None

    def frame(self, schema: Mapping[str, Any], sql: str, *parameters: Any) -> pl.DataFrame:
        cursor, frames = self.run(sql, *parameters), []
        while rows := cursor.fetchmany(20_000):
            frames.append(pl.DataFrame(rows, schema, orient="row"))
        return pl.concat(frames, rechunk=True) if frames else pl.DataFrame(schema=schema)

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[None]:
        """All or nothing, and on disk when the outermost one ends. An inner one can fail alone."""
        session = self._session()
        inner = session.depth > 0
        with nullcontext() if inner else self._one_writer():
            session.depth += 1
            try:
                if inner:
                    self.run("SAVEPOINT part")
                else:
                    self._begin()
                self.lock(lock)
                yield
                self.run("RELEASE SAVEPOINT part" if inner else "COMMIT")
            except BaseException:
                self._undo(inner)
                raise
            finally:
                session.depth -= 1

    def _undo(self, inner: bool) -> None:
        if inner:
            # If this fails the whole transaction is gone, and the outer write must not go on.
            self.run("ROLLBACK TO SAVEPOINT part")
            self.run("RELEASE SAVEPOINT part")
            return
        try:
            self.run("ROLLBACK")
        except UnavailableError:
            with suppress(*self._outages):
                self._disconnect()

    def close(self) -> None:
        self._closed = True
        self._local = threading.local()
        for session in list(self._sessions):
            session.close()

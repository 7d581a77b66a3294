"""Bytes by key, in a table of an SQLite file."""

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

K = TypeVar("K", int, bytes)

FAILURES = (OSError, sqlite3.Error)  # What any method may raise.
_WAIT_SECONDS = 60


class Store:
    """Threads and processes may share it. It is opened when first used, and pickled by its path.

    Args:
        path: without one, the file is temporary: it has no name, and goes with this object.
        setup: SQL that makes `table`, with the columns `key` and `data`, unless it exists.
    """

    def __init__(self, path: Path | None, table: str, setup: str) -> None:
        self.path, self._table, self._setup = path, table, setup
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path, self._table, self._setup)

    def get(self, keys: Iterable[K]) -> dict[K, bytes]:
        """Return the values of those keys that have one."""
        query = f"SELECT data FROM {self._table} WHERE key = ?"
        with self.transaction() as database:
            return {key: row[0] for key in keys for row in database.execute(query, [key])}

    def put(self, values: Mapping[K, bytes]) -> None:
        query = f"INSERT OR REPLACE INTO {self._table} (key, data) VALUES (?, ?)"
        with self.transaction() as database:
            database.executemany(query, values.items())

    def n_bytes(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        with self.transaction() as database:
            return database.execute(query).fetchone()[0]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            self._connection = self._connection or self._connect()
            with self._connection:
                yield self._connection

    def _connect(self) -> sqlite3.Connection:
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path or "", _WAIT_SECONDS, check_same_thread=False)
        weakref.finalize(self, connection.close)
        connection.executescript(self._setup)
        return connection

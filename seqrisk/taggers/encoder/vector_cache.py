"""Keep an encoder's vectors on disk, sentence by sentence, so that no text is encoded twice."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.types import Floats32

MAX_BYTES = 16 << 30  # A cache of this size is still read, but no longer grows.

Halves: TypeAlias = NDArray[np.float16]


class VectorCache:
    """One SQLite file per encoder. A cache that cannot be used merely saves no time."""

    def __init__(self, fingerprint: str) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        folder = Path(os.environ.get("SEQRISK_CACHE") or home / "seqrisk")
        self.path = folder / f"vectors-2-{fingerprint}.sqlite"

    def get(self, keys: Iterable[int]) -> dict[int, Halves]:
        """Return the vectors of those sentences that are stored."""
        found = {}
        with suppress(OSError, sqlite3.Error), self._open() as database:
            for key in keys:
                row = database.execute("SELECT data FROM vectors WHERE key = ?", (key,)).fetchone()
                if row:
                    found[key] = np.frombuffer(row[0], np.float16)
        return found

    def put(self, vectors: Mapping[int, Halves]) -> None:
        with suppress(OSError, sqlite3.Error), self._open() as database:
            if self.path.stat().st_size < MAX_BYTES:
                rows = ((key, values.tobytes()) for key, values in vectors.items())
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def kept(self, digest: str, compute: Callable[[], Floats32]) -> Floats32:
        """Return something that is derived from the vectors, computing it only once."""
        key = int(digest[:15], 16)
        if (found := self.get([key]).get(key)) is not None:
            return found.view(np.float32)
        self.put({key: (values := compute()).view(np.float16)})
        return values

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key INTEGER PRIMARY KEY, data)")
            yield database

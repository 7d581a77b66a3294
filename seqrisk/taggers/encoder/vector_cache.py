"""Keep an encoder's vectors on disk, sentence by sentence, so that no text is encoded twice."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.store import FAILURES, Store
from seqrisk._base.types import Floats32

MAX_BYTES = 16 << 30  # A cache of this size is still read, but no longer grows.
_TEMPORARY_BYTES = 1 << 30  # About 200,000 tokens, for an encoder of the usual width.
_SETUP = "CREATE TABLE IF NOT EXISTS vectors (key INTEGER PRIMARY KEY, data)"

Halves: TypeAlias = NDArray[np.float16]


class VectorCache:
    """One SQLite file per encoder. A cache that cannot be used merely saves no time."""

    def __init__(self, fingerprint: str, folder: Path | None = None) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        folder = folder or Path(os.environ.get("SEQRISK_CACHE") or home / "seqrisk")
        with suppress(OSError):
            folder.mkdir(0o700, parents=True)  # Words can be worked out from their vectors.
        self._stores = [Store(folder / f"vectors-2-{fingerprint}.sqlite", "vectors", _SETUP)]

    def get(self, keys: Iterable[int]) -> dict[int, Halves]:
        """Return the vectors of those sentences that are stored."""
        keys, found = list(keys), dict[int, bytes]()
        with suppress(*FAILURES):
            for store in self._stores:
                found |= store.get(keys)
        return {key: np.frombuffer(data, np.float16) for key, data in found.items()}

    def put(self, vectors: Mapping[int, Halves]) -> None:
        with suppress(*FAILURES):
            if store := self._store_with_room():
                store.put({key: values.tobytes() for key, values in vectors.items()})

    def kept(self, digest: str, compute: Callable[[], Floats32]) -> Floats32:
        """Return something that is derived from the vectors, computing it only once."""
        key = int(digest[:15], 16)
        if (found := self.get([key]).get(key)) is not None:
            return found.view(np.float32)
        self.put({key: (values := compute()).view(np.float16)})
        return values

    def _store_with_room(self) -> Store | None:
        return self._stores[0] if self._stores[0].n_bytes() < MAX_BYTES else None


class RecentVectors(VectorCache):
    """The latest vectors, in two temporary files. When the newer is full, the older is dropped."""

    def __init__(self) -> None:
        self._stores = [Store(None, "vectors", _SETUP)]

    def _store_with_room(self) -> Store:
        if self._stores[0].n_bytes() >= _TEMPORARY_BYTES:
            self._stores = [Store(None, "vectors", _SETUP), self._stores[0]]
        return self._stores[0]

"""What a model has answered, kept so that it is asked nothing twice."""

import hashlib
import io
import json
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import FilePath
from seqrisk.corpus import document
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.adapters.foreign import digest
from seqrisk.taggers.protocol import PlainTagging

FILE_NAME = "answers-1.sqlite"  # The number is the format's version.
_WAIT_SECONDS = 60
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer BLOB);
    CREATE TABLE IF NOT EXISTS aliases (fingerprint TEXT PRIMARY KEY, original TEXT);
"""


class Answers:
    """One model's answers: in a folder, or else in a temporary file that goes with this object."""

    def __init__(self, fingerprint: str, folder: FilePath | None = None) -> None:
        self.fingerprint = fingerprint
        self.folder = None if folder is None else Path(folder).absolute()
        self._lock = threading.RLock()
        with self._using():
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
            path = self.folder / FILE_NAME if self.folder else ""
            self._db = sqlite3.connect(path, _WAIT_SECONDS, check_same_thread=False)
            weakref.finalize(self, self._db.close)
            self._db.executescript(_SCHEMA)
            query = "SELECT original FROM aliases WHERE fingerprint = ?"
            (self.fingerprint,) = self._db.execute(query, [fingerprint]).fetchone() or [fingerprint]

    def __reduce__(self) -> tuple[Any, ...]:
        return Answers, (self.fingerprint, self.folder)

    def get(self, question: str, ask: Callable[[], bytes]) -> bytes:
        """Return the kept answer, or ask for it. It is on disk before the next one is asked for."""
        key = hashlib.sha256(json.dumps([self.fingerprint, question]).encode()).digest()[:16]
        with self._lock:
            with self._using():
                row = self._db.execute("SELECT answer FROM answers WHERE key = ?", [key]).fetchone()
            if row:
                return row[0]
            answer = ask()
            with self._using(), self._db:
                self._db.execute("INSERT OR IGNORE INTO answers VALUES (?, ?)", [key, answer])
            return answer

    def alias(self, fingerprint: str) -> None:
        """Record that this is the same model, as a function is that only counts its calls."""
        with self._using(), self._db:
            row = fingerprint, self.fingerprint
            self._db.execute("INSERT OR IGNORE INTO aliases VALUES (?, ?)", row)

    def tagging(self, batch: Corpus, run: Callable[[Corpus], PlainTagging]) -> PlainTagging:
        """Return a whole batch's output, for a model that is cheap enough to lose one batch."""
        texts = [d and [d.text, d.is_raw] for d in dict.fromkeys(batch.documents or ())]
        columns = (batch.word_ids, batch.offsets, batch.spaces, batch.bounds)
        arrays = (np.ascontiguousarray(c if c is not None else [], np.int64) for c in columns)
        question = digest([json.dumps([batch.vocabulary, texts]), *arrays])
        return _unpacked(self.get(question, lambda: _packed(run(batch))))

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"{self.folder or 'the temporary folder'}: cannot keep the model's answers there "
                f"({error}); name a folder that can be written, or delete a damaged {FILE_NAME}."
            ) from error


def _packed(tagging: PlainTagging) -> bytes:
    spans = None if tagging.spans is None else list(tagging.spans.items())
    arrays: dict[str, Any] = {"best": tagging.best}
    arrays["spans"] = np.frombuffer(json.dumps([spans, tagging.document_spans]).encode(), np.uint8)
    if tagging.probabilities is not None:
        arrays["probabilities"] = tagging.probabilities
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def _unpacked(answer: bytes) -> PlainTagging:
    arrays = np.load(io.BytesIO(answer))
    scored, rows = json.loads(arrays["spans"].tobytes())
    return PlainTagging(
        arrays["best"],
        arrays.get("probabilities"),
        None if scored is None else {tuple(span): share for span, share in scored},
        None if rows is None else [[document.Span(*span) for span in row] for row in rows],
    )

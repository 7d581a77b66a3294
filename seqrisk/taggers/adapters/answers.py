"""What a model has answered, kept so that it is asked nothing twice."""

import hashlib
import io
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk._base.interrupts import holding
from seqrisk._base.store import FAILURES, Store
from seqrisk._base.types import FilePath
from seqrisk.corpus import document
from seqrisk.corpus.corpus import Corpus
from seqrisk.migrations.answers import version_1_to_2
from seqrisk.taggers.adapters.foreign import digest
from seqrisk.taggers.protocol import PlainTagging

FILE_NAME = "answers-2.sqlite"  # The number is the format's version.
_CHECKSUM_BYTES = 8
_SETUP = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, data BLOB);
    CREATE TABLE IF NOT EXISTS aliases (fingerprint TEXT PRIMARY KEY, original TEXT);
    CREATE TABLE IF NOT EXISTS models (fingerprint TEXT PRIMARY KEY, name TEXT, answers INTEGER);
"""
_COUNT = """
    INSERT INTO models VALUES (?1, ?2, 1)
    ON CONFLICT (fingerprint) DO UPDATE SET name = ?2, answers = answers + 1
"""


class Answers:
    """One model's answers: in a folder, or else in a temporary file that goes with this object.

    Args:
        name: by which a later version of the model finds this one's answers.
    """

    def __init__(self, fingerprint: str, folder: FilePath | None = None, name: str = "") -> None:
        self.folder = None if folder is None else Path(folder).absolute()
        self._name, self._turn = name, RLock()
        self._store = Store(self.folder and self.folder / FILE_NAME, "answers", _SETUP)
        with self._using() as database:
            if self.folder and not database.execute("PRAGMA user_version").fetchone()[0]:
                version_1_to_2(self.folder, database, _sealed)
                database.execute("PRAGMA user_version = 2")
        self.fingerprint = self.original(fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        return Answers, (self.fingerprint, self.folder, self._name)

    def turn(self) -> Any:
        """Return the context in which one thread looks for answers, and asks for the rest."""
        return holding(self._turn)

    def get(self, questions: Iterable[str]) -> dict[str, bytes]:
        """Return those answers that are kept."""
        keys = {self._key(question): question for question in questions}
        with self._using():
            stored = self._store.get(keys)
        sound = {
            keys[key]: answer
            for key, data in stored.items()
            if isinstance(data, bytes) and data == _sealed(key, answer := data[_CHECKSUM_BYTES:])
        }
        if damaged := len(stored) - len(sound):
            warn(f"{self.folder}: {damaged:,} cached answers are damaged, and are asked for again.")
        return sound

    def put(self, question: str, answer: bytes) -> bytes:
        key = self._key(question)
        with self._using() as database:
            database.execute(_COUNT, [self.fingerprint, self._name])
            self._store.put({key: _sealed(key, answer)})
        return answer

    def original(self, fingerprint: str) -> str:
        """Return the fingerprint under which the answers of this one are kept."""
        with self._using() as database:
            query = "SELECT original FROM aliases WHERE fingerprint = ?"
            return (database.execute(query, [fingerprint]).fetchone() or [fingerprint])[0]

    def alias(self, fingerprint: str) -> None:
        """Record that this is the same model, as a function is that only counts its calls."""
        with self._using() as database:
            row = fingerprint, self.fingerprint
            database.execute("INSERT OR IGNORE INTO aliases VALUES (?, ?)", row)

    def earlier_versions(self) -> dict[str, int]:
        """If this model has no answers yet, count those of its namesakes, the latest first."""
        query = """
            SELECT fingerprint, answers FROM models
            WHERE fingerprint = ? OR coalesce(name = ?, true) ORDER BY name IS NULL, rowid DESC
        """
        with self._using() as database:
            counts = dict(database.execute(query, [self.fingerprint, self._name]))
        return {} if self.fingerprint in counts else counts

    def tagging(self, batch: Corpus, run: Callable[[Corpus], PlainTagging]) -> PlainTagging:
        """Return a whole batch's output, for a model that is cheap enough to lose one batch."""
        texts = [d and [d.text, d.is_raw] for d in dict.fromkeys(batch.documents or ())]
        columns = (batch.word_ids, batch.offsets, batch.spaces, batch.bounds)
        arrays = (np.ascontiguousarray(c if c is not None else [], np.int64) for c in columns)
        question = digest([json.dumps([batch.vocabulary, texts]), *arrays])
        with self.turn():
            kept = self.get([question]).get(question)
            return _unpacked(kept or self.put(question, _packed(run(batch))))

    def _key(self, question: str) -> bytes:
        return hashlib.sha256(json.dumps([self.fingerprint, question]).encode()).digest()[:16]

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._store.transaction() as database:
                yield database
        except FAILURES as error:
            raise InputError(
                f"{self.folder or 'the temporary folder'}: cannot keep the model's answers there "
                f"({error}); name a folder that can be written, or delete a damaged file in it."
            ) from error


def _sealed(key: bytes, answer: bytes) -> bytes:
    """Return the answer behind a checksum of it and its key."""
    return hashlib.sha256(key + answer).digest()[:_CHECKSUM_BYTES] + answer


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

"""Run a slow tagger once, and replay its output in later benchmark runs."""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.files import replacing
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.protocol import PlainTagging, Tagger


@dataclass(frozen=True, eq=False)
class Replay(Tagger):
    """Each recorded sentence's key leads to its tags, probabilities and scored spans."""

    tags: tuple[str, ...]
    fingerprint: str
    sentences: dict

    def run(self, batch: Corpus) -> PlainTagging:
        if not self.sentences.keys() >= set(batch.keys.tolist()):
            raise InputError("some of these sentences were not recorded.")
        best, rows, found = zip(*(self.sentences[key] for key in batch.keys.tolist()), strict=True)
        if rows[0] is not None:
            return PlainTagging(np.concatenate(best), np.concatenate(rows, dtype=float))
        if found[0] is None:
            return PlainTagging(np.concatenate(best))
        spans = {
            (offset + start, offset + end, type): probability
            for offset, sentence in zip(batch.offsets.tolist(), found, strict=False)
            for (start, end, type), probability in sentence.items()
        }
        return PlainTagging(np.concatenate(best), spans=spans)


def replay(load: Callable[[], Tagger], texts: Iterable[Corpus], folder: Path) -> Replay:
    """Return the tagger's output on these texts, loading it only if some are not in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    sentences = {}
    for text in texts:
        path = folder / f"{int(text.keys.sum()):016x}.pickle"
        if not path.exists():
            recording = _record(load(), text.without_tags())
            with replacing(path) as stream:
                pickle.dump(recording, stream)
        tags, fingerprint, recorded = pickle.loads(path.read_bytes())
        sentences.update(recorded)
    return Replay(tags, fingerprint, sentences)


def _record(tagger: Tagger, text: Corpus) -> tuple:
    tagging = tagger.run(text)
    spans = [None if tagging.spans is None else {} for _ in range(len(text))]
    for (start, end, type), probability in (tagging.spans or {}).items():
        sentence = np.searchsorted(text.offsets, start, side="right") - 1
        offset = int(text.offsets[sentence])
        spans[sentence][start - offset, end - offset, type] = probability
    rows = [None] * len(text)
    if tagging.probabilities is not None:
        rows = text.split(
            tagging.probabilities.astype(np.float16 if len(tagger.tags) > 96 else np.float32)
        )
    outputs = zip(text.split(tagging.best), rows, spans, strict=True)
    return tagger.tags, tagger.fingerprint, dict(zip(text.keys.tolist(), outputs, strict=True))

"""The work behind the spaCy component: the judge's confidence in what is already on a `Doc`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.sources import Source
from seqrisk.estimation.fitted import fit
from seqrisk.estimation.judge import JudgeEstimator
from seqrisk.estimation.options import Inputs
from seqrisk.estimation.saved import Saved, save
from seqrisk.integrations.docs import as_batch
from seqrisk.taggers.adapters.spacy import SpacyTagger, from_spacy
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import PlainTagging


def fit_estimator(nlp: Any, component: str | None, dev: Source, options: Any) -> bytes:
    """Return the file that `estimate --method judge --save-estimator` would write."""
    if options.get("judges"):
        raise InputError("a pipeline cannot hold other taggers; leave out `judges`.")
    dev = list(dev) if isinstance(dev, Iterator) else dev
    inputs = Inputs(from_spacy(nlp, component), options | {"dev": dev})
    with scratch_file() as path:
        save(path, fit(inputs.evidence(dev), "judge"), inputs)
        return path.read_bytes()


@dataclass(frozen=True, slots=True, eq=False)
class Rater:
    tagger: SpacyTagger
    saved: Saved
    judge: JudgeEstimator

    @classmethod
    def open(cls, estimator: bytes, nlp: Any, component: str | None) -> "Rater":
        with scratch_file() as path:
            path.write_bytes(estimator)
            saved = Saved.open(path)
        if not isinstance(saved.estimator, JudgeEstimator):
            raise InputError(
                "the seqrisk component needs an estimator saved with the method judge."
            )
        tagger = from_spacy(nlp, component)
        if tagger.fingerprint != saved.fingerprint:
            raise InputError(
                f"the seqrisk component was not fitted for this pipeline's {tagger.component}, or "
                "that has changed since; call fit again."
            )
        return cls(tagger, saved, saved.estimator)

    def rate(self, doc: Any) -> Iterator[tuple[Any, float]]:
        """Yield the tokens and entities that have a confidence, each with it.

        The judge reads all that it is given, so one `Doc` at a time keeps batching out of it.
        """
        if (given := as_batch(doc)) is None:
            return
        tokens, batch = given
        own, conventions = np.array(self.tagger.read(tokens)), self.saved.conventions
        tags, table = conventions.map_tagset(self.tagger.tags)
        # The scores come from each sentence alone, as on dev, but the tags rated are the Doc's.
        alone = mapped(self.tagger, conventions).run(batch)
        best = np.where(own < 0, alone.best, table[own])
        posterior = self.judge.posterior(
            batch, PlainTagging(best, alone.probabilities, alone.spans)
        )
        covered, has_entities = (
            (own >= 0) & ~conventions.ignored(tags)[best],
            is_entity_tagset(tags),
        )
        if has_entities:  # The labels say nothing about a type that is mapped to O.
            covered &= [
                tags[b] != "O" or not t.ent_type_ for b, t in zip(best, tokens, strict=True)
            ]
        rated = {tokens[t]: float(posterior.confidence[t]) for t in np.flatnonzero(covered)}
        yield from rated.items()
        for entity in doc.ents if has_entities else ():
            if found := [rated[token] for token in entity if token in rated]:
                yield entity, min(found)


@contextmanager
def scratch_file() -> Iterator[Path]:
    with TemporaryDirectory(prefix="seqrisk-") as folder:
        yield Path(folder, "estimator")

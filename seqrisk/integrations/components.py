"""The work behind the spaCy components: rate what is on a `Doc`, or tag it with our model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.api.inputs import open_inputs, open_models
from seqrisk.api.saved import Saved, save
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.corpus.tokenizer import LONGEST_SENTENCE
from seqrisk.io.sources import Source
from seqrisk.judge import JudgeEstimator
from seqrisk.methods import fit
from seqrisk.taggers.adapters.spacy import SpacyTagger, from_spacy
from seqrisk.taggers.loading import as_tagger
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import PlainTagging, Tagger


def as_batch(doc: Any) -> tuple[list[Any], Corpus] | None:
    """Return the tokens that are not white space, and the same as a corpus, if there are any."""
    if not (sentences := list(_sentences(doc))):
        return None
    tokens = [token for sentence in sentences for token in sentence]
    batch = Corpus.from_sentences([[token.text for token in sentence] for sentence in sentences])
    return tokens, replace(batch, spaces=np.array([_space_follows(token) for token in tokens]))


def _sentences(doc: Any) -> Iterator[list[Any]]:
    for sentence in doc.sents if doc.has_annotation("SENT_START") else [doc]:
        words = [token for token in sentence if not token.is_space]
        yield from (words[i : i + LONGEST_SENTENCE] for i in range(0, len(words), LONGEST_SENTENCE))


def _space_follows(token: Any) -> bool:
    return bool(token.whitespace_) or token.i + 1 == len(token.doc) or token.nbor().is_space


def fit_estimator(nlp: Any, component: str | None, dev: Source, options: Any) -> bytes:
    """Return the file that `estimate --method judge --save-estimator` would write."""
    if options.get("judges"):
        raise InputError("a pipeline cannot hold other taggers; leave out `judges`.")
    dev = list(dev) if isinstance(dev, Iterator) else dev
    evidence = open_inputs(
        open_models(from_spacy(nlp, component), options), dev, options | {"dev": dev}
    )
    with scratch_file() as path:
        save(path, fit(evidence, "judge"), evidence)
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
        if saved.estimator is None or saved.header.kind != "judge":
            raise InputError(
                "the seqrisk component needs an estimator saved with the method judge."
            )
        tagger = cast(SpacyTagger, from_spacy(nlp, component).over_tags(saved.header.tags))
        if not tagger.has_fingerprint(saved.header.tagger):
            raise InputError(
                f"the seqrisk component was not fitted for this pipeline's {tagger.component}, or "
                "that has changed since; call fit again."
            )
        return cls(tagger, saved, cast(JudgeEstimator, saved.estimator))

    def rate(self, doc: Any) -> Iterator[tuple[Any, float]]:
        """Yield the tokens and entities that have a confidence, each with it.

        The judge reads all that it is given, so one `Doc` at a time keeps batching out of it.
        """
        if (given := as_batch(doc)) is None:
            return
        tokens, batch = given
        own, conventions = np.array(self.tagger.read(tokens)), self.saved.header.conventions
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


def open_model(data: bytes) -> Tagger:
    with scratch_file() as path:
        path.write_bytes(data)
        return as_tagger(path)


def annotate(model: Tagger, doc: Any) -> None:
    """Set the entities, or else each token's `tag_`, and `pos_` for a Universal tag."""
    from spacy.parts_of_speech import IDS
    from spacy.tokens import Span

    if (found := as_batch(doc)) is None:
        return
    tokens, batch = found
    best = model.run(batch).best
    if is_entity_tagset(model.tags):
        marked = entities(model.tags, best, batch.offsets).tolist()
        doc.ents = [Span(doc, tokens[a].i, tokens[b - 1].i + 1, type) for a, b, type in marked]
        return
    is_universal = set(model.tags) <= set(IDS)
    for token, tag in zip(tokens, best.tolist(), strict=True):
        token.tag_ = model.tags[tag]
        if is_universal:
            token.pos_ = model.tags[tag]

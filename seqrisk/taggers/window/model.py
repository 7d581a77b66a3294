"""The window tagger: networks over five words, each described by labels and by how it is used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from seqrisk._base.archive import Archive
from seqrisk._base.progress import task
from seqrisk._base.types import Floats32, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.parallel import shared_out
from seqrisk.taggers.encoder.encoding import Encoding
from seqrisk.taggers.protocol import Tagging
from seqrisk.taggers.window import inputs, training
from seqrisk.taggers.window._kernels import Words
from seqrisk.taggers.window.augmentation import AugmentedText, tag_counts
from seqrisk.taggers.window.contexts import (
    ContextClasses,
    ContextCounts,
    casing,
    context_vectors,
    principal_directions,
)
from seqrisk.taggers.window.lexicon import Lexicon, shares
from seqrisk.taggers.window.network import Network, mean_tagging
from seqrisk.taggers.window.spelling import Feature, Spelling, caseless, without_shouting
from seqrisk.taggers.window.tally import Tally

AUGMENTED_TOKENS = 100_000  # The most that the networks learn from; the lexicon reads the rest too.
TRAINING_TOKENS = 250_000  # The most that a network is shown, counting repeats.
_LEAST_TRAINING_TOKENS = 10_000


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """What has been counted in new text."""

    sentences: Keys
    contexts: ContextCounts
    casing: Tally


@dataclass(frozen=True, slots=True, eq=False)
class WindowTagger:
    """Only `reading` depends on the new text, so one training serves any number of texts."""

    tags: tuple[str, ...]
    lexicon: Lexicon
    classes: ContextClasses
    directions: Floats32
    contexts: ContextCounts  # In the labelled text.
    encoding: Encoding | None = None  # Only in estimators of format version 1.
    networks: Sequence[Network] = ()
    word_dropout: bool = False  # Whether it treats every word as one that it has no labels for.
    fold: Callable[[str], str] = caseless  # How words lost their case before they were counted.
    reading: Reading | None = None

    @classmethod
    def train(
        cls,
        text: Corpus,
        seed: int = 0,
        threads: int = 1,
        networks: int = 2,
        epochs: int = 12,
    ) -> "WindowTagger":
        """Learn `text.tagset` from a text in which every token has a tag."""
        text, rng = without_shouting(text), np.random.default_rng(seed)
        stride = -(-text.n_tokens // AUGMENTED_TOKENS)
        keys = Spelling.of(text.vocabulary).keys
        lexicon = Lexicon.of(keys, tag_counts(text))
        classes = ContextClasses.of(keys, np.bincount(text.word_ids, minlength=len(keys)))
        counts = ContextCounts.of(text, keys, classes, lexicon)
        tagger = cls(text.tagset, lexicon, classes, principal_directions(counts), counts)

        def contexts_of(cased: Corpus, spelling: Spelling) -> Floats32:
            return tagger._contexts(spelling.keys, [], [casing(cased, spelling)])

        data = AugmentedText.of(text, stride, classes.shapes, contexts_of, rng)
        tokens = min(TRAINING_TOKENS, max(epochs * text.n_tokens, _LEAST_TRAINING_TOKENS))
        with threadpool_limits(1), task("Training the judge", networks * tokens) as advance:
            train = partial(training.train, data, tokens, advance=advance)
            return replace(tagger, networks=shared_out(train, rng.spawn(networks), threads))

    @property
    def fingerprint(self) -> str:
        outputs = {str(n): network.output for n, network in enumerate(self.networks)}
        return Archive({"tags": self.tags, "word_dropout": self.word_dropout}, outputs).digest()

    @property
    def lineage(self) -> Mapping[str, Any]:
        return {}

    def spelling(self, text: Corpus) -> Spelling:
        return Spelling.of(text.vocabulary, self.fold)

    def having_read(self, text: Corpus) -> "WindowTagger":
        """Return the tagger that knows how this text, and no earlier one, uses its words."""
        text = without_shouting(text)
        return replace(self, reading=self._read(text, self.spelling(text)))

    def run(self, batch: Corpus) -> Tagging:
        """Sentences that it has not read are read first."""
        batch = without_shouting(batch)
        spelling = self.spelling(batch)
        readings = self._readings(batch, spelling)
        contexts = self._contexts(
            spelling.keys, [r.contexts for r in readings], [r.casing for r in readings]
        )
        runs = inputs.runs(len(contexts), self.lexicon)
        table = inputs.table([self._described(spelling.keys[r], contexts[r]) for r in runs])
        style = inputs.sentence_style(batch, spelling)
        if self.encoding is not None:
            style = np.hstack([style, self.encoding.vectors(batch)], dtype=np.float32)
        own = inputs.token_table(style)
        return mean_tagging(self.networks, table, inputs.windows(batch), own, batch.offsets)

    def _described(self, keys: Keys, contexts: Floats32) -> Words:
        words = inputs.describe(keys, self.lexicon, self.classes.shapes, contexts)
        return (inputs.drop_out(words, keys, self.lexicon) if self.word_dropout else words).sparse()

    def _readings(self, batch: Corpus, spelling: Spelling) -> list[Reading]:
        if self.reading is None:
            return [self._read(batch, spelling)]
        unread = ~np.isin(spelling.sentence_keys(batch), self.reading.sentences)
        if not unread.any():
            return [self.reading]
        # With the batch's own vocabulary, so that its spelling serves.
        words = batch.word_ids[np.repeat(unread, batch.lengths)]
        rest = Corpus(batch.vocabulary, words, np.append(0, np.cumsum(batch.lengths[unread])))
        return [self.reading, self._read(rest, spelling)]

    def _read(self, text: Corpus, spelling: Spelling) -> Reading:
        counts = ContextCounts.of(text, spelling.keys, self.classes, self.lexicon)
        return Reading(spelling.sentence_keys(text), counts, casing(text, spelling))

    def _contexts(self, keys: Keys, read: list[ContextCounts], casings: list[Tally]) -> Floats32:
        capitals = np.sum([tally[keys[:, Feature.WORD]] for tally in casings], axis=0)
        vectors = context_vectors(keys, [self.contexts, *read], self.directions)
        return np.hstack([vectors, shares(capitals, 1.0)])

"""The judge: a second tagger that also learns about words from text without labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.progress import task
from seqrisk._base.types import Floats32, Ints, Keys
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.parallel import on_threads
from seqrisk.estimation.judge import features, training
from seqrisk.estimation.judge.encoder import open_encoder
from seqrisk.estimation.judge.lessons import Lessons, tag_counts
from seqrisk.estimation.judge.lexicon import Lexicon, shares
from seqrisk.estimation.judge.network import Network, mean_chain
from seqrisk.estimation.judge.spelling import Clue, Spelling
from seqrisk.estimation.judge.tally import Tally
from seqrisk.estimation.judge.usage import (
    Landmarks,
    Usage,
    casing,
    principal_directions,
    usage_vectors,
)
from seqrisk.estimation.shift import Profile

LESSON_TOKENS = 100_000  # The most that the networks practise on; the lexicon reads the rest too.
TRAINING_TOKENS = 250_000  # The most that a network is shown, counting repeats.
_LEAST_TRAINING_TOKENS = 10_000
ENCODER_SPREAD = 0.5  # The standard deviation that an encoder's vectors are scaled to.


@dataclass(frozen=True, slots=True, eq=False)
class Encoding:
    """Which encoder the networks were trained with, and how its vectors are standardised."""

    name: str
    fingerprint: str
    mean: Floats32
    scale: float

    @classmethod
    def fit(cls, name: str, text: Corpus) -> "Encoding":
        encoder = open_encoder(name)
        vectors = encoder.encode(text)
        scale = ENCODER_SPREAD / (float(vectors.std()) or 1)
        return cls(name, encoder.fingerprint, vectors.mean(axis=0), scale)

    def vectors(self, text: Corpus) -> Floats32:
        encoder = open_encoder(self.name)
        if encoder.fingerprint != self.fingerprint:
            raise InputError(f"the encoder {self.name} has changed; fit the estimator again.")
        return (encoder.encode(text) - self.mean) * self.scale


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """What the judge has counted in new text."""

    sentences: Keys
    usage: Usage
    casing: Tally


@dataclass(frozen=True, slots=True, eq=False)
class Judge:
    """Only `reading` depends on the new text, so one training serves any number of texts."""

    lexicon: Lexicon
    landmarks: Landmarks
    directions: Floats32
    usage: Usage  # In the labelled text.
    encoding: Encoding | None
    networks: Sequence[Network] = ()
    reading: Reading | None = None
    blind: bool = False  # Whether it treats every word as one that it has no labels for.

    @classmethod
    def train(
        cls,
        text: Corpus,
        encoder: str | None,
        rng: np.random.Generator,
        threads: int = 1,
        networks: int = 2,
        epochs: int = 12,
    ) -> "Judge":
        """Learn `text.tagset` from a text in which every token has a tag."""
        stride = -(-text.n_tokens // LESSON_TOKENS)
        practice = text.select(slice(None, None, stride))
        keys = Spelling.of(text.vocabulary).keys
        lexicon = Lexicon.of(keys, tag_counts(text))
        landmarks = Landmarks.of(keys, np.bincount(text.word_ids, minlength=len(keys)))
        usage = Usage.of(text, keys, landmarks, lexicon)
        encoding = None if encoder is None else Encoding.fit(encoder, practice)
        judge = cls(lexicon, landmarks, principal_directions(usage), usage, encoding)

        def usage_of(cased: Corpus, spelling: Spelling) -> Floats32:
            return judge._usage(spelling.keys, [], [casing(cased, spelling)])

        lessons = Lessons.of(
            text, stride, judge._vectors(practice), landmarks.shapes, usage_of, rng
        )
        tokens = min(TRAINING_TOKENS, max(epochs * text.n_tokens, _LEAST_TRAINING_TOKENS))
        with task("Training the judge", networks * tokens) as advance:
            train = partial(training.train, lessons, tokens, advance=advance)
            trained = list(on_threads(train, rng.spawn(networks), threads))
        return replace(judge, networks=trained)

    def reordered(self, tags: Ints) -> "Judge":
        """Return the judge whose k-th tag is this one's `tags[k]`."""
        return replace(self, networks=[network.reordered(tags) for network in self.networks])

    def profile(self, text: Corpus, spelling: Spelling, learned: bool = False) -> Profile:
        """Describe a text. If the judge has `learned` it, no word is familiar from itself alone."""
        known = self.lexicon.counts(spelling.keys).sum(axis=1) > learned
        classes = np.bincount(
            self.landmarks.classes(spelling.keys)[text.word_ids], minlength=len(self.landmarks)
        )
        return Profile.of(text, classes, known, spelling.capitalised, spelling.lower)

    def having_read(self, text: Corpus) -> "Judge":
        """Return the judge that knows how this text uses its words."""
        spelling = Spelling.of(text.vocabulary)
        return replace(self, reading=self._read(text, spelling))

    def chain(self, batch: Corpus, spelling: Spelling, sharpness: float = 1.0) -> Chain:
        """Return its scores. Sentences that it has not read are read first."""
        readings = self._readings(batch, spelling)
        usage = self._usage(
            spelling.keys, [r.usage for r in readings], [r.casing for r in readings]
        )
        words = features.describe(spelling.keys, self.lexicon, self.landmarks.shapes, usage)
        if self.blind:
            words = features.as_strangers(words, spelling.keys, self.lexicon)
        extra = features.token_table(features.sentence_style(batch, spelling), self._vectors(batch))
        inputs = features.table([words]), features.windows(batch), extra, batch.offsets
        return mean_chain(self.networks, *inputs, sharpness)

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
        usage = Usage.of(text, spelling.keys, self.landmarks, self.lexicon)
        return Reading(spelling.sentence_keys(text), usage, casing(text, spelling))

    def _usage(self, keys: Keys, usages: list[Usage], casings: list[Tally]) -> Floats32:
        capitals = np.sum([tally[keys[:, Clue.WORD]] for tally in casings], axis=0)
        vectors = usage_vectors(keys, [self.usage, *usages], self.directions)
        return np.hstack([vectors, shares(capitals, 1.0)])

    def _vectors(self, text: Corpus) -> Floats32:
        if self.encoding is None:
            return np.zeros((text.n_tokens, 0), dtype=np.float32)
        return self.encoding.vectors(text)

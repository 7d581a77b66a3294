"""A first-order hidden Markov model over words, which guesses unknown ones by their spelling."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import ArrayLike

from seqrisk._base.archive import Archive
from seqrisk._base.errors import InputError
from seqrisk._base.interning import intern
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain, expectations
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.io.sources import Source, open_text
from seqrisk.taggers.linear.chain_model import (
    ChainModel,
    ModelHeader,
    are_among,
    check_size,
    check_tags,
    training_corpus,
)
from seqrisk.taggers.linear.design import Attributes, Design, sparse_rows
from seqrisk.taggers.linear.parameters import Parameters, expected_counts
from seqrisk.taggers.linear.templates import shape

_SMOOTHING = 0.3
_RARE = 5  # Words seen at most this often resemble the words never seen.
_LONGEST_SUFFIX = 4
_LEVELS = _LONGEST_SUFFIX + 2
_BACK_OFF = 3.0  # Each level starts from the one before, as if from this many words.
_MAX_NEW_WORDS = 200_000
_FINGERPRINT_SALT = {"version": 1}  # Saved estimators hold fingerprints, so this never changes.


class _HMMHeader(ModelHeader, kw_only=True):
    vocabulary: list[str]
    clues: list[str]  # The features of `UnknownWords`.
    lineage: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class HMM(ChainModel):
    """Probabilities, laid out like a CRF's weights.

    `weights[w, k]` is P(word w | tag k), and its last row the chance of an unknown word, which
    `spelling` shares out. `end[k]` is the chance of stopping, or all ones if length is given.
    """

    tags: tuple[str, ...]
    vocabulary: Sequence[str]
    probabilities: Parameters
    spelling: "UnknownWords | None" = None
    lineage: Mapping[str, Any] = field(default_factory=dict)
    kind = "hmm"

    def __post_init__(self) -> None:
        check_tags(self.tags)
        array, n_tags = self.probabilities.array, len(self.tags)
        if array.shape != (len(self.vocabulary) + n_tags + 3, n_tags):
            raise InputError("the HMM's tables do not match its tags and vocabulary.")
        if not ((array >= 0) & (array <= 1 + 1e-9)).all():
            raise InputError("the HMM's probabilities must lie between 0 and 1.")
        if self.spelling and self.spelling.counts.shape != (len(self.spelling.features), n_tags):
            raise InputError("the HMM's suffix table does not match its tags.")

    @classmethod
    def fit(cls, labelled: Source, *, smoothing: float = _SMOOTHING) -> "HMM":
        """Count tags and words, adding `smoothing` tokens per word, tagged by its spelling."""
        if not 0 < smoothing < np.inf:
            raise InputError("smoothing must be a positive number.")
        return cls._counted(training_corpus(labelled), smoothing)

    @classmethod
    def _counted(cls, corpus: Corpus, smoothing: float) -> "HMM":
        n_words, n_tags = len(corpus.vocabulary), len(corpus.tagset)
        check_size(n_words, n_tags)
        design = _design(corpus.word_ids, n_words + 1)
        one_hot = np.eye(n_tags)[corpus.tags_in(corpus.tagset)]
        counts = expected_counts(design, corpus.offsets, one_hot)
        seen = counts.weights[:-1]
        spelling = UnknownWords.fit(corpus.vocabulary, seen)
        # New words are about as frequent as words seen once were (Good and Turing).
        counts.weights[-1] = (1 + np.sum(seen.sum(axis=1) == 1)) * spelling.prior
        seen += smoothing * spelling.posterior(corpus.vocabulary)
        counts.array[n_words + 1 :] += smoothing / n_tags
        return cls(corpus.tagset, corpus.vocabulary, _normalised(counts, stops=True), spelling)

    @classmethod
    def from_probabilities(
        cls,
        tags: Sequence[str],
        vocabulary: Sequence[str],
        start: ArrayLike,
        transition: ArrayLike,
        emission: ArrayLike,
    ) -> "HMM":
        """Take (K,), (K, K) and (K, V) probabilities. An unknown word then favours no tag."""
        ones = np.ones(len(tags))
        try:
            table = Parameters.of(
                np.vstack([np.transpose(emission), ones]), transition, start, ones
            )
        except ValueError as error:
            raise InputError("the HMM's tables do not match its tags and vocabulary.") from error
        return cls(tuple(tags), list(vocabulary), table)

    @classmethod
    def from_archive(cls, archive: Archive) -> "HMM":
        header = archive.header_as(_HMMHeader)
        arrays = {name: array.astype(np.float64) for name, array in archive.arrays.items()}
        spelling = UnknownWords(header.clues, arrays["spelling"]) if header.clues else None
        table = Parameters(arrays["probabilities"])
        return cls(header.tags, header.vocabulary, table, spelling, header.lineage)

    def __repr__(self) -> str:
        return f"<HMM of {len(self.tags)} tags and {len(self.vocabulary):,} words>"

    @property
    def runs_foreign_code(self) -> bool:
        return False

    @cached_property
    def fingerprint(self) -> str:
        archive = self.to_archive()
        return Archive({**archive.header, **_FINGERPRINT_SALT}, archive.arrays).digest()

    def scores(self, batch: Corpus) -> Chain:
        logs, rows = self._logs, self._index.rows(batch.vocabulary)
        by_word = logs.weights[rows]  # An unknown word's -1 picks the last row.
        if len(unknown := np.flatnonzero(rows < 0)):
            words = [batch.vocabulary[i] for i in unknown.tolist()]
            by_word[unknown] += np.log(self._spelling_odds(words))
        return Chain(by_word[batch.word_ids], logs.transition, batch.offsets, logs.start, logs.end)

    def knows(self, text: Corpus) -> bool:
        return are_among(text.vocabulary, self.vocabulary)

    def twin(self, text: Corpus, part: Corpus) -> "HMM | None":
        if not are_among(self.vocabulary, text.vocabulary):
            return None
        return HMM._counted(part, _SMOOTHING)

    def baum_welch(self, text: Source, iterations: int = 3, *, inertia: float = 1.0) -> "HMM":
        """Return the model after `iterations` rounds of EM on unlabelled text, new words included.

        `inertia` is the weight of this model against the text's counts; 0 is plain EM, which on
        real text soon drifts away from the meaning of the tags.
        """
        if not 0 <= inertia < np.inf:
            raise InputError("inertia must be finite and not negative.")
        stream = open_text(text)
        model = anchor = self.with_words_of(stream)
        for _ in range(iterations):
            model = anchor.updated(Parameters(stream.total(model.count, "Baum-Welch")), inertia)
        return model

    def with_words_of(self, text: Text) -> "HMM":
        """Add the text's commonest unknown words, which share half of the unknown words' mass."""
        found: Counter[str] = Counter()
        for unknown in text.map(self._unknown_words):
            found.update(unknown)
            if len(found) > 2 * _MAX_NEW_WORDS:
                found = Counter(dict(found.most_common(_MAX_NEW_WORDS)))
        if not found:
            return self
        words, counts = zip(*found.most_common(_MAX_NEW_WORDS), strict=True)
        shares = self._spelling_odds(words) * np.array(counts)[:, None]
        array, at = self.probabilities.array, len(self.vocabulary)
        half = array[at] / 2
        table = np.vstack([array[:at], half * shares / shares.sum(axis=0), half, array[at + 1 :]])
        return replace(self, vocabulary=[*self.vocabulary, *words], probabilities=Parameters(table))

    def count(self, batch: Corpus, marginals: Floats | None = None) -> Floats:
        """Return expected counts in the layout of `probabilities`: ours, or under `marginals`."""
        width, pairs = len(self.vocabulary) + 1, None
        if marginals is None:
            found = expectations(self.scores(batch))
            marginals, pairs = found.marginals, found.pair_counts
        design = _design(self._index.rows(batch.vocabulary)[batch.word_ids] % width, width)
        return expected_counts(design, batch.offsets, marginals, pairs).array

    def updated(self, counts: Parameters, inertia: float) -> "HMM":
        """The M step: `counts`, plus `inertia` times as many tokens drawn from this model."""
        old, per_tag = self.probabilities, counts.weights.sum(axis=0)
        strength = inertia * (per_tag + 1) + 1e-12
        prior = Parameters.of(
            old.weights * strength,
            old.transition * strength[:, None],
            old.start * (inertia * counts.start.sum()),
            old.end * strength,
        )
        table = _normalised(Parameters(counts.array + prior.array), stops=bool((old.end < 1).any()))
        if self.spelling is None:  # Nothing is known about unknown words, before or after.
            table.weights[-1] = old.weights[-1]
        return replace(self, probabilities=table)

    def to_archive(self) -> Archive:
        header = _HMMHeader(
            kind=self.kind,
            tags=self.tags,
            vocabulary=list(self.vocabulary),
            clues=list(self.spelling.features) if self.spelling else [],
            lineage=dict(self.lineage),
        )
        spelling = {"spelling": self.spelling.counts} if self.spelling else {}
        return Archive(asdict(header), {"probabilities": self.probabilities.array, **spelling})

    def _spelling_odds(self, words: Sequence[str]) -> Floats:
        """P(spelling | tag), up to a factor that is the same for all tags."""
        if self.spelling is None:
            return np.ones((len(words), len(self.tags)))
        return self.spelling.posterior(words) / self.spelling.prior

    def _unknown_words(self, batch: Corpus) -> dict[str, int]:
        counts = np.bincount(batch.word_ids)
        unknown = np.flatnonzero(self._index.rows(batch.vocabulary) < 0)
        return {batch.vocabulary[i]: int(counts[i]) for i in unknown.tolist()}

    @cached_property
    def _logs(self) -> Parameters:
        with np.errstate(divide="ignore"):
            return Parameters(np.log(self.probabilities.array))

    @cached_property
    def _index(self) -> Attributes:
        return Attributes(self.vocabulary)


@dataclass(frozen=True, eq=False)
class UnknownWords:
    """How many rare words had each tag, for ever narrower features: shape, then suffixes."""

    features: Sequence[str]
    counts: Floats  # (features, K)

    @classmethod
    def fit(cls, words: Sequence[str], counts: Floats) -> "UnknownWords":
        """Learn from (V, K) counts of each word with each tag."""
        totals = counts.sum(axis=1)
        rare = np.flatnonzero(totals <= max(_RARE, totals.min()))
        features, rows = intern(name for i in rare.tolist() for name in _features(words[i]))
        by_feature = np.zeros((len(features), counts.shape[1]))
        np.add.at(by_feature, rows, np.repeat(counts[rare] / totals[rare, None], _LEVELS, axis=0))
        return cls(features, by_feature)

    @cached_property
    def prior(self) -> Floats:
        """(K,) P(tag) among rare words."""
        totals = self.counts.sum(axis=0) / _LEVELS + 0.1
        return totals / totals.sum()

    def posterior(self, words: Sequence[str]) -> Floats:
        """Return (N, K) P(tag | spelling)."""
        rows = self._index.rows([name for word in words for name in _features(word)])
        guess = np.tile(self.prior, (len(words), 1))
        for level in rows.reshape(-1, _LEVELS).T:
            guess = _BACK_OFF * guess + self.counts[level] * (level >= 0)[:, None]
            guess /= guess.sum(axis=1, keepdims=True)
        return guess

    @cached_property
    def _index(self) -> Attributes:
        return Attributes(self.features)


def _features(word: str) -> list[str]:
    form, low = shape(word), word.lower()
    suffixes = [f"{n} {form[:1]} {low[-n:]}" for n in range(1, _LONGEST_SUFFIX + 1)]
    return [f"first {form[:1]}", f"shape {form}", *suffixes]


def _design(rows: Ints, width: int) -> Design:
    return Design(sparse_rows(rows, np.arange(len(rows) + 1), width))


def _normalised(counts: Parameters, stops: bool) -> Parameters:
    leaving = counts.transition.sum(axis=1) + stops * counts.end
    return Parameters.of(
        counts.weights / counts.weights.sum(axis=0),
        counts.transition / leaving[:, None],
        counts.start / counts.start.sum(),
        counts.end / leaving if stops else np.ones_like(leaving),
    )

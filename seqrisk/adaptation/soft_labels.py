"""Text with soft tags: what every teacher hands to the model that learns from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entity_tags, roles
from seqrisk.corpus.text import Text
from seqrisk.estimation.posterior import best_valid_tags
from seqrisk.taggers.protocol import Tagger

_LEAST = 1e-12
_HINT = 0.01


@dataclass(frozen=True, slots=True, eq=False)
class SoftLabels:
    """Sentences to be learned `weight` times, with a distribution over tags for each token."""

    text: Corpus
    tags: Floats  # (T, K)
    weight: float = 1.0
    is_new: bool = True  # Otherwise they are of the old domain's labelled text.
    is_given: bool = False  # Whether they are the user's labels for the new text.

    def select(self, sentences: Bools) -> "SoftLabels":
        rows = np.repeat(sentences, self.text.lengths)
        return replace(self, text=self.text.select(sentences), tags=self.tags[rows])

    def corpus(self, tags: Sequence[str]) -> Corpus:
        """Return the text with its likeliest well-formed tags, given the columns' names."""
        return self.text.with_tags(tags, best_valid_tags(tags, self.tags, self.text.offsets))

    def in_own_tags(self, model: Tagger, conventions: Conventions) -> "SoftLabels":
        """Undo a tag map: tags that it merged share their mass as the model itself shares it."""
        mapped, table = conventions.map_tagset(model.tags)
        if len(mapped) == len(model.tags):
            return self
        own = np.concatenate(list(Text.of(self.text).map(partial(_beliefs, model), "Tagging")))
        merged = own @ np.eye(len(mapped))[table]
        return replace(self, tags=own * (self.tags / merged)[:, table])


def with_labels(posterior: Floats, labels: Ints) -> Floats:
    """Return the (T, K) posterior, made certain wherever the (T,) labels name one of its tags."""
    known = is_known(labels, posterior.shape[1])
    result = posterior * ~known[:, None]
    result[known, labels[known]] = 1
    return result


def one_hot(tags: Ints, n_tags: int, dtype: DTypeLike = float) -> Floats:
    return np.eye(n_tags, dtype=dtype)[tags]


def is_known(labels: Ints, n_tags: int) -> Bools:
    return (labels >= 0) & (labels < n_tags)


def normalised(weights: Floats) -> Floats:
    weights = weights + _LEAST
    return weights / weights.sum(axis=1, keepdims=True)


def _beliefs(model: Tagger, batch: Corpus) -> Floats:
    """Without probabilities, it prefers its tag, then that tag's type, then its commonest type."""
    tagging, n_tags = model.run(batch), len(model.tags)
    if tagging.probabilities is not None:
        return tagging.probabilities + _LEAST
    kind = roles(model.tags).type[:-1] if entity_tags(model.tags) else np.arange(n_tags)
    alike = (kind[:, None] == kind)[tagging.best]
    return one_hot(tagging.best, n_tags) + _HINT * (alike + _HINT * alike.mean(axis=0)) + _LEAST

"""Text with soft tags: what every teacher hands to the model that learns from it."""

from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.chain import marginals
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.linear.chain_model import ChainModel

_LEAST = 1e-12


@dataclass(frozen=True, slots=True, eq=False)
class SoftLabels:
    """Sentences to be learned `weight` times, with a distribution over tags for each token."""

    text: Corpus
    tags: Floats  # (T, K)
    weight: float = 1.0

    def in_own_tags(self, model: ChainModel, conventions: Conventions) -> "SoftLabels":
        """Undo a tag map: tags that it merged share their mass as the model itself shares it."""
        mapped, table = conventions.map_tagset(model.tags)
        if len(mapped) == len(model.tags):
            return self
        own = marginals(model.scores(self.text)) + _LEAST
        merged = own @ np.eye(len(mapped))[table]
        return replace(self, tags=own * (self.tags / merged)[:, table])


def with_labels(posterior: Floats, labels: Ints) -> Floats:
    """Return the (T, K) posterior, made certain wherever the (T,) labels name one of its tags."""
    known = is_known(labels, posterior.shape[1])
    result = posterior * ~known[:, None]
    result[known, labels[known]] = 1
    return result


def one_hot(tags: Ints, n_tags: int) -> Floats:
    return np.eye(n_tags)[tags]


def is_known(labels: Ints, n_tags: int) -> Bools:
    return (labels >= 0) & (labels < n_tags)


def normalised(weights: Floats) -> Floats:
    weights = weights + _LEAST
    return weights / weights.sum(axis=1, keepdims=True)

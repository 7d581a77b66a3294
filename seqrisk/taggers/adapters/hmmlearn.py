"""hmmlearn's models: a categorical one becomes our HMM, and the others read dense features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.adapters.foreign import calling, digest
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.protocol import ChainTagging, Tagger


def from_hmmlearn(
    model: Any, tags: Sequence[str] | None, vocabulary: Sequence[str] | Mapping[str, int] | None
) -> "HMM | DenseHMM":
    """Name the states with `tags` and the symbols with `vocabulary`; by default, "0", "1"..."""
    if not hasattr(model, "transmat_") or not hasattr(model, "startprob_"):
        raise InputError("this hmmlearn model has not been fitted.")
    names = tuple(tags or map(str, range(model.n_components)))
    if len(names) != model.n_components:
        raise InputError(
            f"the model has {model.n_components} states, but {len(names)} tags are named."
        )
    if not any("CategoricalHMM" in kind.__name__ for kind in type(model).__mro__):
        return DenseHMM(names, model)
    emission = np.asarray(model.emissionprob_)
    if vocabulary is None:
        vocabulary = [str(symbol) for symbol in range(emission.shape[1])]
    if isinstance(vocabulary, Mapping):
        words, symbols = list(vocabulary), list(vocabulary.values())
    else:
        words, symbols = list(vocabulary), list(range(len(vocabulary)))
    if set(symbols) != set(range(emission.shape[1])) or len(set(words)) != len(words):
        raise InputError(
            f"the model has {emission.shape[1]} symbols; vocabulary= must list one word for each, "
            "in order, or map words to all of their numbers."
        )
    return HMM.from_probabilities(
        names, words, model.startprob_, model.transmat_, emission[:, symbols]
    )


@dataclass(frozen=True, slots=True, eq=False)
class DenseHMM(Tagger):
    """A Gaussian, mixture, Poisson or multinomial model of the rows of `Corpus.dense`."""

    tags: tuple[str, ...]
    model: Any
    local = True

    @property
    def fingerprint(self) -> str:
        arrays = sorted((k, v) for k, v in vars(self.model).items() if isinstance(v, np.ndarray))
        return digest([*self.tags, *(array.tobytes() for _, array in arrays)])

    def run(self, batch: Corpus) -> ChainTagging:
        if batch.dense is None:
            raise InputError(
                "this hmmlearn model reads a row of numbers for each token; give them under the "
                'JSONL key "features", or through Corpus.from_arrays.'
            )
        with calling("hmmlearn cannot score these features"), np.errstate(divide="ignore"):
            self.model._check()
            if (width := batch.dense.shape[1]) != self.model.n_features:
                raise InputError(
                    f"the model reads {self.model.n_features} features per token, not {width}."
                )
            unary = self.model._compute_log_likelihood(batch.dense)
            transition, start = np.log(self.model.transmat_), np.log(self.model.startprob_)
        return ChainTagging(Chain(unary, transition, batch.offsets, start))

"""NLTK's taggers. Its CRF and HMM become ours, so they can be adapted; the others give tags."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk.taggers.adapters.fingerprint import ADOPTING
from seqrisk.taggers.adapters.foreign import calling
from seqrisk.taggers.adapters.function import FunctionTagger, from_function
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.linear.items import ItemFeatures
from seqrisk.taggers.linear.parameters import Parameters

_UNSEEN_WORD = "\0unseen"


def from_nltk(model: Any, tags: Sequence[str] | None = None) -> CRF | HMM | FunctionTagger:
    """Wrap any trained `nltk.tag.TaggerI`."""
    from nltk.tag import CRFTagger, HiddenMarkovModelTagger

    if isinstance(model, CRFTagger):
        return _crf(model)
    if isinstance(model, HiddenMarkovModelTagger):
        return _hmm(model)
    return from_function(_TagsOnly(model), tags)


@dataclass(frozen=True)
class _TagsOnly:
    model: Any

    def __call__(self, words: list[str]) -> list[str]:
        """An n-gram tagger without a backoff has no tag for a new word."""
        return [tag or "None" for _, tag in self.model.tag(words)]


@dataclass(frozen=True, slots=True)
class _Items:
    features: Callable[[list[str], int], Any]

    def __call__(self, words: list[str]) -> list[Any]:
        return [self.features(words, position) for position in range(len(words))]


def _crf(model: Any) -> CRF:
    if not model._model_file:
        raise InputError("this NLTK CRFTagger has no model; call train or set_model_file first.")
    with calling(f"cannot read the CRFTagger's model file {model._model_file}"):
        data = Path(model._model_file).read_bytes()
    features = model._feature_func
    if getattr(features, "__self__", None) is model:  # CRFsuite's handle does not pickle.
        twin: Any = copy.copy(model)
        twin._tagger = twin._feature_func = None
        features = features.__func__.__get__(twin)
    return CRF.from_crfsuite(data).with_features(ItemFeatures("", _Items(features)))


def _hmm(model: Any) -> HMM | FunctionTagger:
    """Copy the probabilities, unless our HMM would then tag differently from NLTK's."""
    states = list(model._states)
    with calling("cannot read the NLTK HMM's probabilities"):
        outputs = [model._outputs[state] for state in states]
        # Not `_symbols`, which grows with every word that the model has tagged.
        words = sorted({word for output in outputs for word in output.samples()})
        table = Parameters.of(
            np.array(
                [[output.prob(word) for output in outputs] for word in [*words, _UNSEEN_WORD]]
            ),
            np.array([[model._transitions[i].prob(j) for j in states] for i in states]),
            np.array([model._priors.prob(state) for state in states]),
            np.ones(len(states)),
        )
    ours = HMM(tuple(states), words, table)
    if not table.array.all():
        cause = "is unsmoothed, so after an unseen word its tags are arbitrary"
    elif getattr(model._transform, "__name__", "") != "_identity":
        cause = "transforms its input"
    else:
        return ours
    warn(f"this NLTK HMM {cause}. Its tags are used as they are, without probabilities.")
    function = _TagsOnly(model)
    # The model itself changes as it tags. Saved estimators hold this fingerprint.
    vars(function)["fingerprint"] = ADOPTING + ours.fingerprint
    return replace(from_function(function, ours.tags), name="the NLTK HMM")

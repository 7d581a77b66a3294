"""`CRF`: sklearn-crfsuite's estimator, on seqrisk's trainer and decoder."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, repeat
from operator import eq
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pycrfsuite
import sklearn_crfsuite
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn_crfsuite._fileresource import FileResource

from seqrisk._base.archive import Archive
from seqrisk._base.errors import InputError
from seqrisk._base.files import replacing
from seqrisk._base.types import FilePath, Floats
from seqrisk.chain import marginals
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import BATCH_TOKENS
from seqrisk.sklearn.sequences import Sequences, checked_labels
from seqrisk.sklearn.training import LBFGSSettings, train
from seqrisk.taggers.adapters.sklearn import from_sklearn_crfsuite
from seqrisk.taggers.linear import crf
from seqrisk.taggers.linear.features import FeatureChoice, resolve_features
from seqrisk.taggers.linear.templates import WordFeatures
from seqrisk.taggers.loading import as_tagger

Labels = Iterable[Sequence[str]]

_NOT_TRAINING = {"algorithm", "trainer_cls", "verbose", "model_filename", "keep_tempfiles"}
_DERIVED = ("model_", "_temporary_file", "_tagger", "_state_features")  # Made when asked for.


class CRF(BaseEstimator):
    """A linear-chain CRF with the parameters, methods and attributes of `sklearn_crfsuite.CRF`.

    X is a list of sequences, each a list of feature dicts or a list of words. None stands for
    CRFsuite's default. seqrisk trains with L-BFGS; other algorithms, and a `trainer_cls`, are
    handed to sklearn-crfsuite.

    Args:
        features: a function from one sequence of X, as it is given, to its feature dicts; or the
            built-in features for words, "window" (the default) or "local".
    """

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: FilePath | None = None,
        keep_tempfiles: bool = False,
        trainer_cls: type | None = None,
        features: FeatureChoice = None,
    ) -> None:
        self.algorithm = algorithm
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.c1 = c1
        self.c2 = c2
        self.max_iterations = max_iterations
        self.num_memories = num_memories
        self.epsilon = epsilon
        self.period = period
        self.delta = delta
        self.linesearch = linesearch
        self.max_linesearch = max_linesearch
        self.calibration_eta = calibration_eta
        self.calibration_rate = calibration_rate
        self.calibration_samples = calibration_samples
        self.calibration_candidates = calibration_candidates
        self.calibration_max_trials = calibration_max_trials
        self.pa_type = pa_type
        self.c = c
        self.error_sensitive = error_sensitive
        self.averaging = averaging
        self.variance = variance
        self.gamma = gamma
        self.verbose = verbose
        self.model_filename = model_filename
        self.keep_tempfiles = keep_tempfiles
        self.trainer_cls = trainer_cls
        self.features = features

    def fit(
        self,
        X: Iterable[Any],
        y: Labels,
        X_dev: Iterable[Any] | None = None,
        y_dev: Labels | None = None,
    ) -> Self:
        """Train on X and y. The dev sequences are scored after each step, in `training_log_`."""
        if (X_dev is None) != (y_dev is None):
            raise InputError("pass both X_dev and y_dev, or neither.")
        sequences, dev = Sequences.of(X, self.features), None
        corpus, features = sequences.labelled(y), sequences.features
        if X_dev is not None and y_dev is not None:
            dev = Sequences.of(X_dev, self.features).labelled(y_dev)
        given = {name: getattr(self, name) for name in sklearn_crfsuite.CRF().get_params()}
        if (self.algorithm or "lbfgs").lower() == "lbfgs" and self.trainer_cls is None:
            chosen = {k: v for k, v in given.items() if v is not None and k not in _NOT_TRAINING}
            model, log = train(corpus, features, LBFGSSettings.of(chosen), dev, self.verbose)
        else:
            peer = sklearn_crfsuite.CRF(**given | {"model_filename": None, "keep_tempfiles": False})
            peer.fit(*_for_peer(corpus, sequences), *(_for_peer(dev, sequences) if dev else ()))
            model, log = from_sklearn_crfsuite(peer).with_features(features), peer.training_log_
        if self.model_filename is not None:
            with replacing(self.model_filename) as stream:
                stream.write(model.to_crfsuite())
        for name in _DERIVED:
            self.__dict__.pop(name, None)
        archive = model.to_archive()
        # A model file's content, which has a version, and so opens in later releases.
        self._stored, self._log = (archive.header, archive.arrays), log
        self.model_ = model
        return self

    def predict(self, X: Iterable[Any]) -> NDArray[np.object_]:
        """Return an array with each sequence's list of most probable labels."""
        sequences, model = self._read(X), self.model_
        labels = np.array(model.tags, dtype=object)
        found = (labels[model.run(b).best] for b in sequences.corpus.batches(BATCH_TOKENS))
        return _array(sequences.split(list(chain.from_iterable(found))))

    def predict_single(self, xseq: Any) -> list[str]:
        return (self.model_ if self._is_plain(xseq) else self).predict([xseq])[0]

    def predict_marginals(self, X: Iterable[Any]) -> NDArray[np.object_]:
        """Return an array with a list for each sequence, of a {label: probability} per token."""
        sequences, model = self._read(X), self.model_
        found = (marginals(model.scores(b)) for b in sequences.corpus.batches(BATCH_TOKENS))
        return _array(sequences.split([row for batch in found for row in self._named(batch)]))

    def predict_marginals_single(self, xseq: Any) -> list[dict[str, float]]:
        if self._is_plain(xseq):
            return self._named(self.model_.marginals([xseq])[0])
        return self.predict_marginals([xseq])[0]

    def score(self, X: Iterable[Any], y: Labels) -> float:
        """Return the share of tokens whose label is right."""
        predicted = self.predict(X)
        gold = checked_labels(y, np.array([len(labels) for labels in predicted], np.int64))
        right = list(map(eq, chain.from_iterable(predicted), chain.from_iterable(gold)))
        if not right:
            raise InputError("X has no tokens to score.")
        return sum(map(bool, right)) / len(right)

    @cached_property
    def model_(self) -> crf.CRF:
        """The fitted model, as seqrisk's own."""
        if "_stored" in vars(self):
            model = crf.CRF.from_archive(Archive(*self._stored))
        elif self.model_filename is not None:
            model = cast(crf.CRF, as_tagger(Path(self.model_filename)))
        else:
            raise NotFittedError("this CRF has not been fitted; call fit, or give model_filename.")
        if self.features is None:
            return model
        return model.with_features(resolve_features(self.features))

    @property
    def classes_(self) -> list[str] | None:
        return list(self.model_.tags) if self.__sklearn_is_fitted__() else None

    @property
    def attributes_(self) -> list[str] | None:
        """The attributes that have a weight."""
        return list(self.model_.attributes) if self.__sklearn_is_fitted__() else None

    @property
    def num_attributes_(self) -> int | None:
        return len(self.model_.attributes) if self.__sklearn_is_fitted__() else None

    @property
    def state_features_(self) -> dict[tuple[str, str], float] | None:
        """{(attribute, label): weight}"""
        return self._state_features if self.__sklearn_is_fitted__() else None

    @property
    def transition_features_(self) -> dict[tuple[str, str], float] | None:
        """{(label, next label): weight}"""
        if not self.__sklearn_is_fitted__():
            return None
        return _by_name(self.model_.transition, self.model_.tags, self.model_.tags)

    @property
    def training_log_(self) -> Any:
        return vars(self).get("_log")

    @property
    def size_(self) -> int | None:
        """The size in bytes of the model as a CRFsuite file."""
        return Path(self.modelfile.name).stat().st_size if self.__sklearn_is_fitted__() else None

    @property
    def tagger_(self) -> Any:
        """A `pycrfsuite.Tagger` with this model open."""
        return self._tagger if self.__sklearn_is_fitted__() else None

    @property
    def modelfile(self) -> Any:
        """Its `name` is the path of a CRFsuite file: `model_filename`, or a temporary one."""
        if self.model_filename is not None or not self.__sklearn_is_fitted__():
            return FileResource(self.model_filename and str(self.model_filename))
        return self._temporary_file

    def __sklearn_is_fitted__(self) -> bool:
        return "_stored" in vars(self) or (
            self.model_filename is not None and Path(self.model_filename).is_file()
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    @cached_property
    def _temporary_file(self) -> Any:
        file = FileResource(None, self.keep_tempfiles, ".crfsuite", "model")
        file.ensure_name()
        Path(file.name).write_bytes(self.model_.to_crfsuite())
        return file

    @cached_property
    def _tagger(self) -> Any:
        tagger = pycrfsuite.Tagger()
        tagger.open(self.modelfile.name)
        return tagger

    @cached_property
    def _state_features(self) -> dict[tuple[str, str], float]:
        return _by_name(self.model_.weights, self.model_.attributes, self.model_.tags)

    def _is_plain(self, xseq: Any) -> bool:
        """Tell whether the model takes this sequence as it is."""
        if type(xseq) is not list or not xseq:
            return False
        if isinstance(self.model_.features, WordFeatures):
            return type(xseq[0]) is str
        return type(xseq[0]) is dict and self.features is None

    def _named(self, probabilities: Floats) -> list[dict[str, float]]:
        return list(map(dict, map(zip, repeat(self.model_.tags), probabilities.tolist())))

    def _read(self, X: Iterable[Any]) -> Sequences:
        sequences = Sequences.of(X, self.features)
        takes_words = isinstance(self.model_.features, WordFeatures)
        if len(sequences.corpus) and takes_words != isinstance(sequences.features, WordFeatures):
            raise InputError(
                "this CRF was fitted on words, so X must be lists of words."
                if takes_words
                else "this CRF was fitted on feature dicts, but X has words; pass "
                "[sent2features(s) for s in sentences], or give the function as `features`."
            )
        return sequences


def _for_peer(corpus: Corpus, sequences: Sequences) -> tuple[Any, list[list[str]]]:
    features = sequences.features
    items = map(features.items, corpus) if isinstance(features, WordFeatures) else corpus.items
    return list(items or ()), corpus.tags()


def _by_name(
    weights: Floats, rows: Sequence[str], columns: Sequence[str]
) -> dict[tuple[str, str], float]:
    cells = np.argwhere(weights).tolist()
    return {(rows[i], columns[j]): float(weights[i, j]) for i, j in cells}


def _array(rows: list[Any]) -> NDArray[np.object_]:
    """One entry per sequence, even if all are equally long."""
    return np.fromiter(rows, object, len(rows))

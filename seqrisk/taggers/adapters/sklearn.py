"""scikit-learn's CRFs: sklearn-crfsuite's, ours, and a `Pipeline` that ends in either."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seqrisk._base.errors import InputError
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.items import ItemFeatures
from seqrisk.taggers.linear.templates import WordFeatures
from seqrisk.taggers.protocol import Tagger


def from_estimator(estimator: Any) -> CRF:
    if estimator.classes_ is None:
        raise InputError("this seqrisk.sklearn.CRF has not been fitted.")
    return estimator.model_


def from_pipeline(pipeline: Any, last: Tagger) -> CRF:
    """Put the steps before the `last` in front of whatever features it makes itself."""
    if not isinstance(last, CRF):
        raise InputError("this Pipeline does not end in a CRF; pass a function from words to tags.")
    if len(pipeline) == 1:
        return last
    own: Any = last.features
    steps = _Transformers(
        pipeline[:-1], own.items if isinstance(own, WordFeatures) else own.function
    )
    return replace(last, features=ItemFeatures("", steps))


@dataclass(frozen=True)
class _Transformers:
    transformer: Any
    then: Any

    def __call__(self, sentence: list[Any]) -> Any:
        (transformed,) = self.transformer.transform([sentence])
        return self.then(transformed) if self.then else transformed


def from_sklearn_crfsuite(model: Any) -> CRF:
    """Read the CRFsuite file in which the estimator keeps its model."""
    if (path := model.modelfile.name) is None:
        raise InputError("this sklearn_crfsuite.CRF has not been fitted.")
    try:
        return CRF.from_crfsuite(Path(path).read_bytes())
    except OSError as error:
        raise InputError(
            f"this sklearn_crfsuite.CRF holds only the path of its model, {path}, which cannot be "
            f"read ({error.strerror}); find that file and use it as the model."
        ) from error

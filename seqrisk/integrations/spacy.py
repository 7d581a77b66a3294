"""The spaCy component `seqrisk`, which gives calibrated confidences, or runs a seqrisk model.

spaCy imports this module through an entry point whenever anyone makes a pipeline, so all that is
heavy waits in `confidences` and `tagging`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span, Token

from seqrisk._base.errors import InputError
from seqrisk._base.types import FilePath

if TYPE_CHECKING:
    from seqrisk.integrations.components import Rater
    from seqrisk.taggers.protocol import Tagger

_FILE, _MODEL_FILE = "estimator.seqrisk", "model.seqrisk"


@Language.factory(
    "seqrisk", default_config={"component": None, "attribute": "confidence", "model": None}
)
def make_component(
    nlp: Language, name: str, component: str | None, attribute: str, model: str | None
) -> "Confidence | Model":
    return Confidence(nlp, component, attribute) if model is None else Model(model)


class Model:
    """Tags with a model's file, which a saved pipeline holds a copy of."""

    def __init__(self, path: str) -> None:
        self.path, self._data = path, b""  # Read on first use: `from_disk` may bring it instead.
        self._tagger: Tagger | None = None

    def __call__(self, doc: Doc) -> Doc:
        from seqrisk.integrations.components import annotate, open_model

        self._tagger = self._tagger or open_model(self.to_bytes())
        annotate(self._tagger, doc)
        return doc

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        try:
            self._data = self._data or Path(self.path).read_bytes()
        except OSError as error:
            raise InputError(f"{self.path}: cannot read the model: {error.strerror}.") from error
        return self._data

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        self._data, self._tagger = data, None
        return self

    def to_disk(self, path: FilePath, *, exclude: Iterable[str] = ()) -> None:
        Path(path).mkdir(exist_ok=True)
        Path(path, _MODEL_FILE).write_bytes(self.to_bytes())

    def from_disk(self, path: FilePath, *, exclude: Iterable[str] = ()) -> Self:
        return self.from_bytes(Path(path, _MODEL_FILE).read_bytes())


class Confidence:
    """Sets `token._.confidence`, and for an entity recogniser also `ent._.confidence`.

    Each is the probability that what the pipeline predicted is right, or None for white space and
    for tags and types that the labels do not cover. Add it last, and `fit` it.
    """

    def __init__(self, nlp: Language, component: str | None, attribute: str) -> None:
        self.nlp, self.component, self.attribute = nlp, component, attribute
        self._estimator = b""  # A saved estimator's file.
        self._rater: Rater | None = None
        self._register()

    def fit(self, dev: Any, **options: Any) -> Self:
        """Calibrate on labelled text. The options are `estimate`'s: `train`, `tag_map` and more."""
        from seqrisk.integrations.components import fit_estimator

        return self.from_bytes(fit_estimator(self.nlp, self.component, dev, options))

    def __call__(self, doc: Doc) -> Doc:
        from seqrisk.integrations.components import Rater

        if not self._estimator:
            raise InputError("the seqrisk component is not fitted; call its fit(dev).")
        self._register()  # An unpickled component may be in a new process.
        self._rater = self._rater or Rater.open(self._estimator, self.nlp, self.component)
        for token_or_entity, confidence in self._rater.rate(doc):
            token_or_entity._.set(self.attribute, confidence)
        return doc

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return self._estimator

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Take the content of an estimator file, such as `estimate --save-estimator` writes."""
        self._estimator, self._rater = data, None
        return self

    def to_disk(self, path: FilePath, *, exclude: Iterable[str] = ()) -> None:
        Path(path).mkdir(exist_ok=True)
        Path(path, _FILE).write_bytes(self._estimator)

    def from_disk(self, path: FilePath, *, exclude: Iterable[str] = ()) -> Self:
        return self.from_bytes(Path(path, _FILE).read_bytes())

    def _register(self) -> None:
        for kind in Token, Span:
            if not kind.has_extension(self.attribute):
                kind.set_extension(self.attribute, default=None)

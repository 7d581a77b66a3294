"""The spaCy component `seqrisk`: calibrated confidences, a seqrisk model, or a policy.

spaCy imports this module through an entry point whenever anyone makes a pipeline, so all that is
heavy waits in `components`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

from spacy.language import Language
from spacy.tokens import Doc, Span, Token
from spacy.util import minibatch

from seqrisk._base.errors import InputError
from seqrisk._base.types import FilePath

Work: TypeAlias = Callable[[Sequence[Doc]], None]

_DEFAULTS = {"component": None, "attribute": "confidence", "model": None, "policy": None}


@Language.factory("seqrisk", default_config=_DEFAULTS)
def make_component(
    nlp: Language,
    name: str,
    component: str | None,
    attribute: str,
    model: str | None,
    policy: str | None,
) -> "Component":
    if model is not None and policy is not None:
        raise InputError("give the model and its policy a component each, the model first.")
    if policy is not None:
        return Policy(nlp, component, policy)
    return Confidence(nlp, component, attribute) if model is None else Model(model)


class Component(ABC):
    """It holds the content of one seqrisk file, which a saved pipeline has a copy of."""

    file_name: ClassVar[str]  # In a saved pipeline.

    def __init__(self, path: str | None = None) -> None:
        self.path, self._data = path, b""  # Read on first use: `from_disk` may bring it instead.
        self._work: Work | None = None

    @abstractmethod
    def _open(self) -> Work: ...

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        self._work = self._work or self._open()
        for batch in minibatch(docs, batch_size):
            self._work(batch)
            yield from batch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_work": None}

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        if self.path is not None and not self._data:
            try:
                self._data = Path(self.path).read_bytes()
            except OSError as error:
                raise InputError(f"{self.path}: cannot read: {error.strerror}.") from error
        return self._data

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Take the content of a file, such as `estimate --save-estimator` writes."""
        self._data, self._work = data, None
        return self

    def to_disk(self, path: FilePath, *, exclude: Iterable[str] = ()) -> None:
        Path(path).mkdir(exist_ok=True)
        Path(path, self.file_name).write_bytes(self.to_bytes())

    def from_disk(self, path: FilePath, *, exclude: Iterable[str] = ()) -> Self:
        return self.from_bytes(Path(path, self.file_name).read_bytes())


class Model(Component):
    """Tags with a seqrisk model."""

    file_name = "model.seqrisk"

    def _open(self) -> Work:
        from seqrisk.integrations.components import Annotator

        return Annotator(self.to_bytes())


class Policy(Component):
    """Replaces `doc.ents` with the spans of a policy that was calibrated for this pipeline."""

    file_name = "policy.seqrisk"

    def __init__(self, nlp: Language, component: str | None, path: str) -> None:
        super().__init__(path)
        self.nlp, self.component = nlp, component

    def _open(self) -> Work:
        from seqrisk.integrations.components import Enforcer

        return Enforcer(self.to_bytes(), self.nlp, self.component)


class Confidence(Component):
    """Sets `token._.confidence`, and for an entity recogniser also `ent._.confidence`.

    Each is the probability that what the pipeline predicted is right, or None for white space and
    for tags and types that the labels do not cover. Add it last, and `fit` it.
    """

    file_name = "estimator.seqrisk"

    def __init__(self, nlp: Language, component: str | None, attribute: str) -> None:
        super().__init__()
        self.nlp, self.component, self.attribute = nlp, component, attribute
        self._register()

    def fit(self, dev: Any, **options: Any) -> Self:
        """Calibrate on labelled text. The options are `estimate`'s: `train`, `tag_map` and more."""
        from seqrisk.integrations.components import fit_estimator

        return self.from_bytes(fit_estimator(self.nlp, self.component, dev, options))

    def _open(self) -> Work:
        from seqrisk.integrations.components import Rater

        if not self._data:
            raise InputError("the seqrisk component is not fitted; call its fit(dev).")
        self._register()  # An unpickled component may be in a new process.
        return Rater(self._data, self.nlp, self.component, self.attribute)

    def _register(self) -> None:
        for kind in Token, Span:
            if not kind.has_extension(self.attribute):
                kind.set_extension(self.attribute, default=None)

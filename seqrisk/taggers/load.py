"""Turn whatever a user calls their model into a `Tagger`."""

import os
from pathlib import Path
from typing import Any

from seqrisk._base.archive import MAX_BYTES, reading_archive
from seqrisk._base.errors import InputError
from seqrisk._base.types import FilePath
from seqrisk.taggers import crfsuite_file
from seqrisk.taggers.chain_model import MODEL_FORMAT, MODEL_VERSION
from seqrisk.taggers.crf import CRF
from seqrisk.taggers.features import FeatureChoice, resolve_features
from seqrisk.taggers.hmm import HMM
from seqrisk.taggers.protocol import Tagger


def as_tagger(model: Any, features: FeatureChoice = None) -> Tagger:
    """Open a model file, or wrap a model in memory.

    Args:
        model: a seqrisk or CRFsuite file, a seqrisk model, or a fitted `sklearn_crfsuite.CRF`.
        features: for a CRF that does not hold its features, the function from a sentence's words
            to its CRFsuite items.
    """
    tagger = _open(model) if isinstance(model, str | os.PathLike) else _wrap(model)
    if features is None:
        return tagger
    if not isinstance(tagger, CRF):
        raise InputError("only a CRF takes a feature function; leave out `features`.")
    return tagger.with_features(resolve_features(features))


def _open(path: FilePath) -> CRF | HMM:
    try:
        with Path(path).open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        raise InputError(f"{path}: cannot read the model: {error.strerror}.") from error
    if magic == crfsuite_file.MAGIC:
        return _open_crfsuite(path)
    if not magic.startswith(b"PK"):
        found = "is not a seqrisk or CRFsuite model" if magic else "is empty"
        raise InputError(f"{path} {found}; `seqrisk train` makes a model from labelled text.")
    with reading_archive(path, MODEL_FORMAT, MODEL_VERSION) as archive:
        kinds: dict[str, type[CRF | HMM]] = {"crf": CRF, "hmm": HMM}
        return kinds[archive.header["kind"]].from_archive(archive)


def _open_crfsuite(path: FilePath) -> CRF:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES >> 30} GiB.")
        return CRF.from_crfsuite(Path(path).read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _wrap(model: Any) -> Tagger:
    if isinstance(model, Tagger):
        return model
    if hasattr(model, "modelfile"):  # sklearn-crfsuite keeps its model in a file.
        if model.modelfile.name is None:
            raise InputError("this sklearn_crfsuite.CRF has not been fitted.")
        return _open(model.modelfile.name)
    raise InputError(f"cannot use a {type(model).__name__} as a tagger.")

"""Turn whatever a user calls their model into a `Tagger`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Unpack

from seqrisk._base.archive import MAX_BYTES, reading_archive
from seqrisk._base.errors import InputError, option
from seqrisk._base.files import refuse_url
from seqrisk._base.types import FilePath
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import bio_tags, split_tag
from seqrisk.io import frames
from seqrisk.io.sources import FileOptions
from seqrisk.migrations import upgrade
from seqrisk.taggers.adapters import (
    function,
    hmmlearn,
    nltk,
    predictions,
    pytorch_crf,
    sklearn,
    spacy,
    transformers,
)
from seqrisk.taggers.adapters.foreign import calling
from seqrisk.taggers.encoder import devices
from seqrisk.taggers.linear import crfsuite_file
from seqrisk.taggers.linear.chain_model import MODEL_FORMAT, MODEL_VERSION, check_tags
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.features import (
    FeatureChoice,
    collect_at_exit,
    import_function,
    import_object,
    resolve_features,
)
from seqrisk.taggers.protocol import Tagger

_PREFIXES = {
    "spacy": "spacy:en_core_web_sm",
    "hf": "hf:dslim/bert-base-NER",
    "predictions": "predictions:tagged.jsonl",
    "python": "python:MODULE:NAME",
    "spans": "spans:MODULE:NAME",
}
_KINDS = {  # Of our own model files. Each class has `from_archive`.
    "crf": "seqrisk.taggers.linear.crf:CRF",
    "fast": "seqrisk.taggers.fast:FastTagger",
    "hmm": "seqrisk.taggers.linear.hmm:HMM",
    "panel": "seqrisk.judge.model:PanelModel",
}
_MOST_CALLS = 1000  # Each takes a thread.
_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib"}


class Loading(FileOptions, total=False):
    """What some kinds of model need to be told."""

    component: str | None  # Of a spaCy pipeline: "tagger", "morphologizer", "ner", "pos", "ents".
    tags: Sequence[str] | None  # For a model that does not name its own, in the model's order.
    vocabulary: Sequence[str] | Mapping[str, int] | None  # The words behind hmmlearn's symbols.
    prediction_column: str | None  # Where the files of `predictions:` hold their tags.
    allow_pickle: bool  # Opening a pickle runs whatever code it holds.
    cache: FilePath | None  # A folder that keeps the output of a function, spaCy or transformers.
    calls: int | None  # How many inputs a function is given at once. It may be `async`.
    device: str | None  # Where torch runs `hf:` and encoders: "auto", "cpu", "cuda:1" or "mps".


def as_tagger(model: Any, features: FeatureChoice = None, **loading: Unpack[Loading]) -> Tagger:
    """Open a model, or wrap one that is in memory.

    Args:
        model: a seqrisk or CRFsuite file; `spacy:NAME`, `hf:NAME`, `predictions:FILE`,
            `python:MODULE:NAME` or `spans:MODULE:NAME`; a model of seqrisk, sklearn-crfsuite,
            spaCy, transformers, NLTK, hmmlearn or pytorch-crf; a function from words to tags; or
            stored output, as a tagged `Corpus`, a frame or a list of records.
        features: the function from a sentence's words to its CRFsuite items, for a CRF that does
            not hold it, or to its emissions, for pytorch-crf.
        **loading: `component`, `tags` and the others of `Loading`.
    """
    if unknown := set(loading) - set(Loading.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if (tags := loading.get("tags")) is not None:
        if isinstance(tags, str):  # Spaces, for a tag set in which the comma is a tag.
            is_spaced = "," in tags.split() or "," not in tags
            tags = [tag.strip() for tag in tags.split(None if is_spaced else ",")]
        loading["tags"] = tags = list(tags)
        check_tags(tags)
    if device := loading.get("device"):
        devices.choose(device)
    if isinstance(model, str | os.PathLike):
        model = _open(model, loading)
    tagger = _wrap(model, features, loading)
    if cache := loading.get("cache"):
        tagger = tagger.cached(cache)
    if (calls := loading.get("calls")) is not None:
        if type(calls) is not int or not 1 <= calls <= _MOST_CALLS:
            raise InputError(f"{option('calls')} is a whole number from 1 to {_MOST_CALLS:,}.")
        tagger = tagger.with_calls(calls)
    if loading.get("component") and not isinstance(tagger, spacy.SpacyTagger):
        raise InputError(f"only a spaCy pipeline has components; leave out {option('component')}.")
    if tags and isinstance(tagger, function.SpanFunction):
        types = [split_tag(tag)[1] or tag for tag in tags if tag != "O"]
        tagger = tagger.over_tags(bio_tags(list(dict.fromkeys(types))))
    elif tags and set(tags) != set(tagger.tags):
        raise InputError(
            f"this model names its own tags; drop {option('tags')}, or use {option('tag_map')}."
        )
    if features is None or isinstance(tagger, pytorch_crf.PytorchCRF):
        return tagger
    if not isinstance(tagger, CRF):
        raise InputError(f"only a CRF takes a feature function; leave out {option('features')}.")
    return tagger.with_features(resolve_features(features))


def _open(model: FilePath, loading: Loading) -> Any:
    prefix, colon, name = os.fspath(model).partition(":")
    if not isinstance(model, str) or not colon or prefix not in _PREFIXES:
        return _open_file(model, loading.get("allow_pickle", False))
    if not name or (prefix in ("python", "spans") and ":" not in name):
        raise InputError(f"{model} is incomplete; write it like {_PREFIXES[prefix]}.")
    if prefix == "spacy":
        return spacy.open_spacy(name, loading.get("component"))
    if prefix == "hf":
        return transformers.open_transformers(name)
    if prefix == "python":
        return import_object(name)
    if prefix == "spans":
        return function.span_tagger(import_object(name))
    return predictions.stored(predictions.prediction_paths(name), loading, name)


def _wrap(model: Any, features: FeatureChoice, loading: Loading) -> Tagger:
    """Tell a model's library by its classes, which imports nothing."""
    model = getattr(model, "best_estimator_", model)  # One of scikit-learn's searches.
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    tags = loading.get("tags")
    if isinstance(model, Corpus):
        return predictions.from_corpus(model, tags)
    if isinstance(model, Tagger):
        return model
    if isinstance(model, list) or frames.is_table(model):
        return predictions.stored(model, loading)
    if "sklearn_crfsuite" in libraries:
        return sklearn.from_sklearn_crfsuite(model)
    if {"sklearn", "seqrisk"} <= libraries:
        return sklearn.from_estimator(model)
    if type(model).__module__ == "sklearn.pipeline":
        return sklearn.from_pipeline(model, _wrap(model[-1], None, loading))
    if "spacy" in libraries:
        return spacy.from_spacy(model, loading.get("component"))
    if "transformers" in libraries:
        return transformers.from_pipeline(model)
    if "torchcrf" in libraries:
        emissions = import_function(features) if isinstance(features, str) else features
        return pytorch_crf.from_pytorch_crf(model, tags, emissions)
    if "hmmlearn" in libraries:
        return hmmlearn.from_hmmlearn(model, tags, loading.get("vocabulary"))
    if "nltk" in libraries and hasattr(model, "tag"):
        return nltk.from_nltk(model, tags)
    if callable(model) and not isinstance(model, type):
        return function.from_function(model, tags)
    raise InputError(
        f"cannot use a {type(model).__name__} as a tagger; pass a function from a sentence's "
        "words to its tags."
    )


def _open_file(path: FilePath, allow_pickle: bool) -> Any:
    if Path(path).is_dir():
        raise InputError(
            f"{path} is a folder; write spacy:{path} or hf:{path} if it holds a model."
        )
    try:
        with Path(path).open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        refuse_url(path)
        raise InputError(
            f"{path}: cannot read the model: {error.strerror}. Another library's model needs a "
            f"prefix: {', '.join(_PREFIXES.values())}."
        ) from error
    if magic == crfsuite_file.MAGIC:
        return _open_crfsuite(path)
    if magic.startswith(b"PK"):
        with reading_archive(path, MODEL_FORMAT, MODEL_VERSION) as archive:
            return resolve_name(_KINDS[archive.header["kind"]]).from_archive(upgrade(archive))
    if allow_pickle:
        import joblib  # It also reads plain pickles.

        collect_at_exit()
        with calling(f"{path}: cannot unpickle it"):
            return joblib.load(path)
    if magic.startswith(b"\x80") or (magic and _PICKLE_SUFFIXES & set(Path(path).suffixes)):
        raise InputError(
            f"{path} is a pickle, and opening one runs whatever code it holds. If you trust it, "
            f"add {option('allow_pickle', True)}."
        )
    found = "is not a seqrisk or CRFsuite model" if magic else "is empty"
    raise InputError(
        f"{path} {found}; `seqrisk train` makes a model from labelled text, and "
        f"predictions:{path} reads a tagger's stored output."
    )


def _open_crfsuite(path: FilePath) -> CRF:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES >> 30} GiB.")
        return CRF.from_crfsuite(Path(path).read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from error

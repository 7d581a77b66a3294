"""What a spaCy pipeline consists of, and how text gets into it and positions out of it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Ints
from seqrisk.corpus.checks import excerpt
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.adapters.foreign import calling, digest

Pipes: TypeAlias = Sequence[tuple[str, Any]]  # Components, each with its name.

_TOKENIZER_PATTERNS = (
    "prefix_search",
    "suffix_search",
    "infix_finditer",
    "token_match",
    "url_match",
)


def all_pipes(nlp: Any) -> list[tuple[str, Any]]:
    return [pair for pair in nlp.pipeline if not gives_confidences(nlp, pair[0])]


def gives_confidences(nlp: Any, name: str) -> bool:
    """Tell whether this is our own component, which changes no tags and would call us back."""
    is_ours = nlp.get_pipe_meta(name).factory == "seqrisk"
    return is_ours and not nlp.get_pipe_config(name).get("model")


def entity_finders(nlp: Any) -> list[tuple[str, Any]]:
    return [
        (name, pipe)
        for name, pipe in nlp.pipeline
        if "doc.ents" in nlp.get_pipe_meta(name).assigns or getattr(pipe, "annotate_ents", False)
    ]


def entity_types(nlp: Any) -> list[str]:
    finders = entity_finders(nlp)
    return sorted({label for _, pipe in finders for label in getattr(pipe, "labels", ())})


def is_custom(part: Any) -> bool:
    """Tell whether a component or tokenizer is the user's, and so may do anything."""
    return not str(getattr(part, "__module__", type(part).__module__)).startswith("spacy")


def weights_digest(nlp: Any, pipes: Pipes, names: Sequence[str] = ()) -> str:
    """Hash these names, the word vectors, and the components' weights and patterns."""
    with calling("cannot read the spaCy pipeline's weights"):
        parts = [*names, nlp.vocab.vectors.to_bytes(exclude=["strings"])]
        for _, pipe in pipes:
            if getattr(pipe, "model", None) is not None:
                parts += _weights(pipe.model)
            parts.append(repr(getattr(pipe, "patterns", "")))
        return digest(parts)


def _weights(model: Any) -> Iterator[Any]:
    for layer in model.walk():
        for name in filter(layer.has_param, layer.param_names):
            yield np.ascontiguousarray(layer.ops.to_numpy(layer.get_param(name)))
        yield from (shim.to_bytes() for shim in layer.shims)


def settings(nlp: Any, pipes: Pipes) -> Iterator[Any]:
    """Yield as JSON what else the tokenizer and components go by. A custom one comes as it is."""
    tokenizer = nlp.tokenizer
    if is_custom(tokenizer):
        yield tokenizer
    else:
        searches = (getattr(tokenizer, name, None) for name in _TOKENIZER_PATTERNS)
        patterns = [getattr(getattr(s, "__self__", s), "pattern", None) for s in searches]
        rules = getattr(tokenizer, "rules", None) or {}
        cases = {run: [sorted(map(str, t.values())) for t in rules[run]] for run in rules}
        yield _as_json([nlp.config["nlp"]["tokenizer"], patterns, cases])
    for name, pipe in pipes:
        config = {k: v for k, v in nlp.get_pipe_config(name).items() if k != "model"}
        plain = {
            key: value
            for key, value in (getattr(pipe, "cfg", None) or getattr(pipe, "__dict__", {})).items()
            if isinstance(value, str | float | int) and key != "name"
        }
        yield _as_json([config, plain])
        if is_custom(pipe) and getattr(pipe, "model", None) is None:
            yield pipe


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=lambda other: type(other).__name__)


def as_docs(nlp: Any, text: Corpus) -> list[Any]:
    spaces = np.ones(text.n_tokens, bool) if text.spaces is None else text.spaces
    with calling("spaCy cannot take these words"):
        return [_doc(nlp, *each) for each in zip(text, text.split(spaces.tolist()), strict=True)]


def _doc(nlp: Any, words: Sequence[str], spaces: Sequence[bool]) -> Any:
    """Return a `Doc` of these words, with the norms that the tokenizer would have given them.

    The models read norms, and only the tokenizer knows that the "ca" of "can't" stands for "can".
    """
    from spacy.tokens import Doc

    doc = Doc(nlp.vocab, words, spaces)
    norms = {(token.idx, token.orth): token.norm_ for token in nlp.tokenizer(doc.text)}
    for token in doc:
        token.norm_ = norms.get((token.idx, token.orth), token.norm_)
    return doc


def piped(pipes: Pipes, docs: list[Any]) -> list[Any]:
    for _, pipe in pipes:
        docs = list(pipe.pipe(docs) if hasattr(pipe, "pipe") else map(pipe, docs))
    return docs


def token_bounds(doc: Any, text: str) -> Ints:
    """Return (N, 2) where the tokens are in `text`, even if the `Doc` has other white space."""
    bounds = np.array([(token.idx, token.idx + len(token)) for token in doc])
    if (changed := doc.text) == text:
        return bounds
    if "".join(changed.split()) != "".join(text.split()):
        raise InputError(
            f"this spaCy pipeline changes the characters of {excerpt(text.split())}, so its spans "
            "cannot be placed; clean the text first, or give a function that returns spans."
        )
    theirs, ours = (np.flatnonzero([not c.isspace() for c in s]) for s in (changed, text))
    before = theirs.searchsorted(bounds)  # How many visible characters precede each position.
    ends = np.append(0, ours + 1)[before[:, 1]]
    return np.column_stack([np.minimum(np.append(ours, len(text))[before[:, 0]], ends), ends])

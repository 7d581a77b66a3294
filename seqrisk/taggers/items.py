"""A user's feature function, whose items are read exactly as python-crfsuite reads them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.ragged import offsets_from
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.attributes import Attributes
from seqrisk.taggers.design import Design, sparse_rows


@dataclass(frozen=True, slots=True)
class ItemFeatures:
    """The items that came with the batch, or else those that `function` gives for a sentence."""

    name: str
    function: Callable[[list[str]], Sequence[Any]] | None
    local: None = None

    def design(self, batch: Corpus, attributes: Attributes) -> Design:
        sentences = batch.items if batch.items is not None else map(self._call, batch)
        names: list[str] = []
        values: list[float] = []
        widths: list[int] = []
        for s, (items, length) in enumerate(zip(sentences, batch.lengths.tolist(), strict=True)):
            if len(items) != length:
                raise InputError(
                    f"the features have {len(items)} items for the {length} words of "
                    f"{_excerpt(batch.words(s))}; give one item per word."
                )
            _flatten(items, names, values, widths)
        if "\0" in "".join(names):  # CRFsuite's names are C strings.
            names = [name.partition("\0")[0] for name in names]
        rows = attributes.rows(names)
        self._check_fit(names, rows, attributes)
        table = sparse_rows(rows, offsets_from(widths), len(attributes), _finite(names, values))
        return Design(table)

    def _call(self, words: list[str]) -> list[Any]:
        if self.function is None:
            raise InputError(
                "this model does not hold its feature function; name the one it was trained "
                f"with: --features {self.name or 'MODULE:FUNCTION'} (features=... in Python)."
            )
        try:
            return list(self.function(words))
        except Exception as error:  # The user's code may raise anything.
            raise InputError(
                f"the feature function {self.name} failed on {_excerpt(words)} "
                f"({type(error).__name__}: {error}); it must take one sentence's words and "
                "return one CRFsuite item per word."
            ) from error

    def _check_fit(self, names: list[str], rows: Ints, model: Attributes) -> None:
        """Unfamiliar text also gives unknown attributes, but of familiar kinds, such as `word:`."""
        if not names or not len(model) or (known := np.mean(rows >= 0)) >= 0.25:
            return
        kinds = {_kind(name) for name in model.names()}
        if np.mean([_kind(name) in kinds for name in names[:10_000]]) < 0.5:
            raise InputError(
                f"only {known:.0%} of the attributes from {self.name or 'the given items'} are in "
                f"the model, so this is the wrong feature function. It gives {names[:4]}, while "
                f"the model has {model.names()[:4]}."
            )


def _kind(name: str) -> str:
    return re.split(r"[:=_]", name, maxsplit=1)[0]


def _flatten(items: Sequence[Any], names: list[str], values: list[Any], widths: list[int]) -> None:
    """Append one sentence's attribute names, their values, and each token's number of them."""
    if set(map(type, items)) == {list} and set(map(type, flat := list(chain(*items)))) <= {str}:
        names += flat
        values += [1.0] * len(flat)
        widths += map(len, items)
        return
    for item in items:
        before = len(names)
        for key, value in _pairs(item):
            kind = type(value)
            if kind is str and type(key) is str:
                names.append(f"{key}:{value}")
                values.append(1.0)
            elif (kind is bool or kind is float or kind is int) and type(key) is str:
                names.append(key)
                values.append(value)
            else:
                for name, number in _expand(_text(key), value):
                    names.append(name)
                    values.append(number)
        widths.append(len(names) - before)


def _pairs(item: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(item, dict):
        return item.items()
    if isinstance(item, list | tuple | set):
        return ((name, 1.0) for name in item)
    raise InputError(f"a token's features must be a dict or a list of strings, not {item!r}.")


def _expand(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, str | bytes):
        yield f"{name}:{_text(value)}", 1.0
    elif isinstance(value, Real | np.bool_):
        yield name, float(value)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _expand(f"{name}:{_text(key)}", inner)
    elif isinstance(value, list | set):
        yield from ((f"{name}:{_text(inner)}", 1.0) for inner in value)
    else:
        raise InputError(
            f"the feature {name!r} has the value {value!r}; CRFsuite takes a string, a number, "
            "a bool, a dict or a list of strings."
        )


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if not isinstance(value, str):
        raise InputError(f"feature names must be strings, not {value!r}.")
    return value


def _finite(names: list[str], values: list[float]) -> Floats:
    array = np.array(values, dtype=np.float64)
    if len(bad := np.flatnonzero(~np.isfinite(array))):
        raise InputError(f"the feature {names[bad[0]]!r} is {array[bad[0]]}; it must be finite.")
    return array


def _excerpt(words: list[str]) -> str:
    return repr(" ".join(words[:8]) + (" ..." if len(words) > 8 else ""))

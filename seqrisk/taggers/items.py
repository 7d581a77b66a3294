"""A user's feature function, whose items are read exactly as python-crfsuite reads them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from numbers import Real
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.ragged import offsets_from
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.attributes import Attributes
from seqrisk.taggers.design import Design, sparse_rows

_SIMPLE, _NESTED = (str, int, float), (dict, list, set)


@dataclass(frozen=True, slots=True)
class ItemFeatures:
    """The items that came with the batch, or else those that `function` gives for a sentence."""

    name: str
    function: Callable[[list[str]], Sequence[Any]] | None
    local: None = None

    def design(self, batch: Corpus, attributes: Attributes) -> Design:
        """Each distinct entry of an item, such as ("suffix", "ing"), is interpreted only once."""
        sentences = batch.items if batch.items is not None else map(self._call, batch)
        distinct: defaultdict[Any, int] = defaultdict(count().__next__)
        entries: list[int] = []
        widths: list[int] = []
        for s, (items, length) in enumerate(zip(sentences, batch.lengths.tolist(), strict=True)):
            if len(items) != length:
                raise InputError(
                    f"the features have {len(items)} items for the {length} words of "
                    f"{_excerpt(batch.words(s))}; give one item per word."
                )
            try:
                entries += list(map(distinct.__getitem__, _entries(items)))
            except TypeError:  # Nested values, or items of several kinds.
                items = [_flat(item) for item in items]
                entries += map(distinct.__getitem__, chain.from_iterable(items))
            widths += map(len, items)
        names, values = _attributes(distinct)
        rows, picked = attributes.rows(names), np.array(entries, dtype=np.int32)
        self._check_fit(names, picked, rows, attributes)
        table = sparse_rows(rows, np.arange(len(rows) + 1), len(attributes), values)
        return Design(table, sparse_rows(picked, offsets_from(widths), len(rows)))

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

    def _check_fit(self, names: list[str], picked: Ints, rows: Ints, model: Attributes) -> None:
        """Unfamiliar text also gives unknown attributes, but of familiar kinds, such as `word:`."""
        if not names or not len(model) or (known := np.mean(rows[picked] >= 0)) >= 0.25:
            return
        kinds = {_kind(name) for name in model.names()}
        if np.mean([_kind(names[i]) in kinds for i in picked[:10_000].tolist()]) < 0.5:
            raise InputError(
                f"only {known:.0%} of the attributes from {self.name or 'the given items'} are in "
                f"the model, so this is the wrong feature function. It gives {names[:4]}, while "
                f"the model has {model.names()[:4]}."
            )


def _kind(name: str) -> str:
    return re.split(r"[:=_]", name, maxsplit=1)[0]


def _entries(items: Sequence[Any]) -> Iterable[Any]:
    """Run through a sentence's (key, value) pairs or names without a loop in Python."""
    is_listed = set(map(type, items)) == {list}
    return chain.from_iterable(items if is_listed else map(dict.items, items))


def _flat(item: Any, prefix: str = "") -> list[Any]:
    """Return an item's entries, with the keys of nested dicts and lists joined by colons."""
    if not isinstance(item, dict):
        if not isinstance(item, list | tuple | set):
            raise InputError(
                f"a token's features must be a dict or a list of strings, not {item!r}."
            )
        return [prefix + _text(name) for name in item]
    entries: list[Any] = []
    for key, value in item.items():
        name = prefix + (key if type(key) is str else _text(key))
        if isinstance(value, _SIMPLE):
            entries.append((name, value))
        elif isinstance(value, _NESTED):
            entries += _flat(value, name + ":")
        else:
            entries.append(_attribute((name, value)))
    return entries


def _attributes(entries: Iterable[Any]) -> tuple[list[str], Floats]:
    pairs = list(map(_attribute, entries))
    names = [name.partition("\0")[0] for name, _ in pairs]  # CRFsuite's names are C strings.
    values = np.array([value for _, value in pairs], dtype=np.float64)
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise InputError(f"the feature {names[bad[0]]!r} is {values[bad[0]]}; it must be finite.")
    return names, values


def _attribute(entry: Any) -> tuple[str, float]:
    """Return the name and value that a bare name, or a key with a simple value, stands for."""
    if type(entry) is not tuple or len(entry) != 2:
        return _text(entry), 1.0
    name, value = _text(entry[0]), entry[1]
    if isinstance(value, str | bytes):
        return f"{name}:{_text(value)}", 1.0
    if isinstance(value, Real | np.bool_):
        return name, float(value)
    raise InputError(
        f"the feature {name!r} has the value {value!r}; CRFsuite takes a string, a number, "
        "a bool, a dict or a list of strings."
    )


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    raise InputError(f"feature names must be strings, not {value!r}.")


def _excerpt(words: list[str]) -> str:
    return repr(" ".join(words[:8]) + (" ..." if len(words) > 8 else ""))

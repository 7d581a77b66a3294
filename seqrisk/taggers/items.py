"""A user's feature function, whose items are read exactly as python-crfsuite reads them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from numbers import Real
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.ragged import offsets_from
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.checks import excerpt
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
        distinct = _Distinct()
        for s, (items, length) in enumerate(zip(sentences, batch.lengths.tolist(), strict=True)):
            if len(items) != length:
                raise InputError(
                    f"the features have {len(items)} items for the {length} words of "
                    f"{excerpt(batch.words(s))}; give one item per word."
                )
            distinct.add(items)
        names, values = distinct.attributes()
        rows, picked = attributes.rows(names), np.array(distinct.entries, dtype=np.int32)
        self._check_fit(names, picked, rows, attributes)
        table = sparse_rows(rows, np.arange(len(rows) + 1), len(attributes), values)
        return Design(table, sparse_rows(picked, offsets_from(distinct.widths), len(rows)))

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
                f"the feature function {self.name} failed on {excerpt(words)} "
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


class _Distinct:
    """Numbers the entries of items: (key, value) pairs or bare names, under any outer keys."""

    def __init__(self) -> None:
        self.entries: list[int] = []
        self.widths: list[int] = []  # How many entries each item has.
        following = count().__next__
        self._by_prefix: dict[str, dict[Any, int]] = defaultdict(lambda: defaultdict(following))

    def add(self, items: Sequence[Any]) -> None:
        is_listed = set(map(type, items)) == {list}
        try:  # Flat items need no loop in Python.
            entries = chain.from_iterable(items if is_listed else map(dict.items, items))
            self.entries += list(map(self._by_prefix[""].__getitem__, entries))
            self.widths += map(len, items)
        except TypeError:
            for item in items:
                before = len(self.entries)
                self._add_nested(item, "")
                self.widths.append(len(self.entries) - before)

    def attributes(self) -> tuple[list[str], Floats]:
        """Return the name and the value that each number stands for."""
        size = sum(map(len, self._by_prefix.values()))
        names, values = [""] * size, [1.0] * size
        for prefix, numbers in self._by_prefix.items():
            for entry, number in numbers.items():
                name, values[number] = _attribute(entry)
                names[number] = (prefix + name).partition("\0")[0]  # CRFsuite's are C strings.
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise InputError(
                f"the feature {names[bad[0]]!r} is {values[bad[0]]}; it must be finite."
            )
        return names, np.array(values)

    def _add_nested(self, item: Any, prefix: str) -> None:
        numbers, append = self._by_prefix[prefix], self.entries.append
        if isinstance(item, dict):
            for entry in item.items():
                if isinstance(entry[1], _SIMPLE):
                    append(numbers[entry])
                elif isinstance(entry[1], _NESTED):
                    self._add_nested(entry[1], f"{prefix}{_text(entry[0])}:")
                else:
                    append(numbers[_attribute(entry)])
        elif isinstance(item, list | tuple | set):
            self.entries += [numbers[_text(name)] for name in item]
        else:
            raise InputError(
                f"a token's features must be a dict or a list of strings, not {item!r}."
            )


def _attribute(entry: Any) -> tuple[str, float]:
    """Return the name and value that a bare name, or a key with a simple value, stands for."""
    if type(entry) is not tuple or len(entry) != 2:
        return _text(entry), 1.0
    name, value = entry
    if type(name) is type(value) is str:  # By far the commonest.
        return f"{name}:{value}", 1.0
    name = _text(name)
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

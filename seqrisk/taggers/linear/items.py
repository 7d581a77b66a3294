"""A user's feature function, whose items are read exactly as python-crfsuite reads them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, repeat
from operator import getitem
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from
from seqrisk._base.errors import InputError, option
from seqrisk._base.interrupts import stop_if_asked
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.checks import excerpt
from seqrisk.corpus.corpus import NO_TAG, Corpus
from seqrisk.taggers.linear.design import Attributes, Design, ones_at, sparse_rows

LEAST_KNOWN = 0.25  # If the model has no more of the attributes, they may be the wrong ones.
_PROBE = "qzxjkvwy"  # Letters that no feature's name has in this order.

Attempt = Callable[[Any], Mapping[str, float] | None]  # A token's attributes; None on failure.
_SIMPLE, _NESTED = {str, bool, int, float}, (dict, list, set)
_LISTED = object()  # Stands for the key of names that come in a list.
_LISTED_KEY = re.compile(r"^(?:.+?=|.+:(?=.))")


@dataclass(frozen=True)
class ItemFeatures:
    """The items that came with the batch, or else those that `function` gives for a sentence."""

    name: str
    function: Callable[[list[Any]], Sequence[Any]] | None
    local: None = None

    def design(self, batch: Corpus, attributes: Attributes) -> Design:
        """Each distinct entry of an item, such as ("suffix", "ing"), is interpreted only once."""
        distinct = self._distinct(batch)
        names, values = distinct.attributes()
        rows, picked = attributes.rows(names), np.array(distinct.entries, dtype=np.int32)
        self._check_fit(names, picked, rows, attributes)
        table = sparse_rows(rows, np.arange(len(rows) + 1), len(attributes), values)
        return Design(
            table, ones_at(picked, offsets_from(distinct.widths).astype(np.int32), len(rows))
        )

    def by_key(self, batch: Corpus) -> dict[str, Counter[str]]:
        """Count the batch's attributes under their keys, such as `suffix:ing` under `suffix:`."""
        return self._distinct(batch).by_key()

    def items(self, batch: Corpus) -> Iterable[Sequence[Any]]:
        if batch.items is not None:
            return batch.items
        if self.function is None:
            raise InputError(
                "this model does not hold its feature function; name the one it was trained "
                f"with: {option('features', self.name or 'MODULE:FUNCTION')}."
            )
        sentences = self.rows.sentences(batch, self.name) if self.rows else batch
        return map(self._call, repeat(self.function), sentences)

    def of_words(self, words: list[str]) -> list[Any] | None:
        """Return one sentence's items, if the function gives one for each word."""
        if self.function is None or self.rows:
            return None
        items = self._call(self.function, list(words))
        return items if len(items) == len(words) else None

    def _distinct(self, batch: Corpus) -> "_Distinct":
        distinct, lengths = _Distinct(), batch.lengths.tolist()
        for s, (items, length) in enumerate(zip(self.items(batch), lengths, strict=True)):
            if len(items) != length:
                raise InputError(
                    f"the features have {len(items)} items for the {length} words of "
                    f"{excerpt(batch.words(s))}; give one item per word."
                )
            distinct.add(items)
        return distinct

    def _call(self, function: Callable[[list[Any]], Any], tokens: list[Any]) -> list[Any]:
        stop_if_asked()
        try:
            return list(function(tokens))
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            words = [token[0] for token in tokens] if self.rows else tokens
            raise InputError(
                f"the feature function {self.name} failed on {excerpt(words)} "
                f"({type(error).__name__}: {error}); it must take one sentence's words or "
                "(word, pos, label) tuples, and return one CRFsuite item per word. If it needs "
                "more, build the items yourself: Corpus.from_sentences(words, tags, items=X)."
            ) from error

    @cached_property
    def rows(self) -> "RowShape | None":
        """What the function takes for a token, if that is not the word."""
        return RowShape.of(self._attempt)

    def _attempt(self, token: Any) -> dict[str, float] | None:
        function: Any = self.function
        try:
            (distinct := _Distinct()).add(list(function([token, token])))
            return dict(zip(*distinct.attributes(), strict=True))
        except (Exception, SystemExit):  # The user's code may raise anything.
            return None

    def _check_fit(self, names: list[str], picked: Ints, rows: Ints, model: Attributes) -> None:
        """Unfamiliar text also gives unknown attributes, but of familiar kinds, such as `word:`."""
        if not names or not len(model) or (known := np.mean(rows[picked] >= 0)) >= LEAST_KNOWN:
            return
        kinds = {_kind(name) for name in model.names()}
        if np.mean([_kind(names[i]) in kinds for i in picked[:10_000].tolist()]) < 0.5:
            raise InputError(
                f"only {known:.0%} of the attributes from {self.name or 'the given items'} are in "
                f"the model, so this is the wrong feature function. It gives {names[:4]}, while "
                f"the model has {model.names()[:4]}."
            )


@dataclass(frozen=True, slots=True)
class RowShape:
    """The rows, such as (word, pos, label), that a function takes in place of words.

    Such a function only indexes or unpacks a token, so it treats "abc" just like ("a", "b", "c").
    A function of words does not, and that is how they are told apart.
    """

    read: int  # How many columns it needs, with the word.
    width: int | None  # How many it unpacks, perhaps with the label; None if it indexes.

    @classmethod
    def of(cls, attempt: Attempt) -> "RowShape | None":
        """Return None for a function of words."""
        for width in range(1, len(_PROBE)):
            row = tuple(_PROBE[:width])
            if (found := attempt(row)) is not None:
                break
        else:
            return None
        if found != attempt("".join(row)):
            return None
        if attempt((*row, NO_TAG)) is None:
            reads_last = width == 1 or attempt((*row[:-1], "NN")) != found
            return cls(width if reads_last else width - 1, width)
        # `token[0]` alone might be a word's initial, but nobody takes the affixes of an initial.
        names = attempt((_PROBE,)) or ()
        is_cut = any((_PROBE[:2] in name) != (_PROBE[-2:] in name) for name in names)
        return cls(width, None) if width > 1 or is_cut else None

    def sentences(self, batch: Corpus, name: str) -> Iterator[list[tuple[Any, ...]]]:
        """Yield each sentence's rows. The label's place, if they have one, holds `_`."""
        columns = [()] * batch.n_tokens if batch.other_columns is None else batch.other_columns
        if 1 + min(map(len, columns)) < self.read:
            raise InputError(
                f"the feature function {name} reads {self.read} columns of each token, such as "
                "its word and part of speech, and this text lacks some. Give a column file with "
                "`word pos label` on each line; or in Python, sentences of (word, pos, label) "
                "tuples, or Corpus.from_sentences(words, tags, items=X). New text may have any "
                "label. For other text, name a function that takes words and finds the rest itself."
            )
        for words, others in zip(batch, batch.split(columns), strict=True):
            rows = zip(words, others, strict=True)
            yield [(word, *rest, NO_TAG)[: self.width] for word, rest in rows]


def _kind(name: str) -> str:
    return re.split(r"[:=_]", name, maxsplit=1)[0]


class _Distinct:
    """Numbers the entries of items: by the keys of any outer dicts, their own key, and value."""

    def __init__(self) -> None:
        self.entries: list[int] = []
        self.widths: list[int] = []  # How many entries each item has.
        following = count().__next__
        self._numbers: dict[str, dict[Any, dict[Any, int]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(following))
        )

    def add(self, items: Sequence[Any]) -> None:
        numbers = self._numbers[""]
        try:  # Flat items need no loop in Python.
            if set(map(type, items)) == {list}:
                found = map(numbers[_LISTED].__getitem__, chain.from_iterable(items))
            else:
                values = chain.from_iterable(map(dict.values, items))
                found = map(getitem, map(numbers.__getitem__, chain.from_iterable(items)), values)
            self.entries += list(found)
            self.widths += map(len, items)
        except TypeError:
            for item in items:
                before = len(self.entries)
                self._add_nested(item, "")
                self.widths.append(len(self.entries) - before)

    def attributes(self) -> tuple[list[str], Floats]:
        """Return the name and the value that each number stands for."""
        size = sum(len(values) for keys in self._numbers.values() for values in keys.values())
        names, amounts = [""] * size, [1.0] * size
        for prefix, keys in self._numbers.items():
            for key, values in keys.items():
                for value, number in values.items():
                    names[number], amounts[number] = attribute(key, value, prefix)
        return names, np.array(amounts)

    def by_key(self) -> dict[str, Counter[str]]:
        """A name in a list has its key up to the first `=`, or else up to the last `:`."""
        names, counts = self.attributes()[0], Counter(self.entries)
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for prefix, keys in self._numbers.items():
            for key, values in keys.items():
                start = prefix if key is _LISTED else f"{prefix}{_text(key)}:"
                for number in values.values():
                    if own := start or "".join(_LISTED_KEY.findall(names[number])):
                        found[own][names[number]] += counts[number]
        return dict(found)

    def _add_nested(self, item: Any, prefix: str) -> None:
        numbers, append = self._numbers[prefix], self.entries.append
        if isinstance(item, Mapping):
            for key, value in item.items():
                if type(value) in _SIMPLE:
                    append(numbers[key][value])
                elif isinstance(value, _NESTED):
                    self._add_nested(value, f"{prefix}{key if type(key) is str else _text(key)}:")
                else:
                    is_text = isinstance(value, str | bytes)
                    append(numbers[key][value if is_text else _amount(key, value)])
        elif isinstance(item, Collection) and not isinstance(item, str | bytes):
            self.entries += [numbers[_LISTED][_text(name)] for name in item]
        else:
            raise InputError(
                f"a token's features must be a dict or a list of strings, not {item!r}."
            )


def attribute(key: Any, value: Any, prefix: str = "") -> tuple[str, float]:
    """Return the name and value that an entry of an item stands for."""
    if type(key) is str and type(value) is str:
        name, amount = f"{prefix}{key}:{value}", 1.0
    elif key is _LISTED:
        name, amount = prefix + _text(value), 1.0
    elif isinstance(value, str | bytes):
        name, amount = f"{prefix}{_text(key)}:{_text(value)}", 1.0
    else:
        name = prefix + _text(key)
        amount = _amount(name, value)
    return name.partition("\0")[0], amount  # CRFsuite's names are C strings.


def _amount(name: str, value: Any) -> float:
    is_scalar = (
        np.ndim(value) == 0 if isinstance(value, np.ndarray) else hasattr(value, "__float__")
    )
    if not is_scalar:
        raise InputError(
            f"the feature {name!r} has the value {value!r}; CRFsuite takes a string, a number, "
            "a bool, a dict or a list of strings."
        )
    if not math.isfinite(value):
        raise InputError(f"the feature {name!r} is {value}; it must be finite.")
    return float(value)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    raise InputError(f"feature names must be strings, not {value!r}.")

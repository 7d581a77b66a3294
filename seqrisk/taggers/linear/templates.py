"""The built-in text features, computed once per word type rather than once per token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.kernel import kernel
from seqrisk._base.strings import NO_CHARACTERS, CharacterClasses, Codes, Strings, prepended
from seqrisk._base.types import Floats, Ints, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.linear.design import Attributes, Design, Entries, ones_at, sparse_rows

_SHAPE_LENGTH = 6
_OWN = 7  # How many of a word's attributes describe its own token; the rest, its neighbours.
_KINDS = ["b", "w=", "s3=", "s2=", "s1=", "p2=", "sh=", "-1w=", "-1sh=", "1w=", "1sh="]
_EDGES = ["-1edge", "1edge"]
_PREFIXES = "\0".join([*_KINDS, *_EDGES, ""])
_NEWLINE = 10  # The one character whose runs a shape does not collapse.
_CLASSES = CharacterClasses(
    lambda c: "X" if c.isupper() else "x" if c.islower() else "d" if c.isdecimal() else c
)


@dataclass(frozen=True, slots=True)
class WordFeatures:
    """The word, its affixes and shape; unless `local`, also each neighbour's word and shape."""

    name: str
    local: bool

    def design(self, batch: Corpus, attributes: Attributes) -> Design:
        rows = self._attribute_rows(batch.vocabulary, attributes)
        if self.local:
            table = sparse_rows(rows.ravel(), np.arange(0, rows.size + 1, _OWN), len(attributes))
            return Design(
                table, sparse_rows(batch.word_ids, np.arange(batch.n_tokens + 1), len(rows))
            )
        columns, starts = np.empty(rows.size + 2, np.int32), np.zeros(3 * len(rows) + 3, np.int32)
        _by_role(rows, attributes.rows(_EDGES), columns, starts)
        table = ones_at(columns[: starts[-1]], starts, len(attributes))
        picks = np.empty(3 * batch.n_tokens, np.int32)
        _pick(batch.word_ids, batch.offsets, len(rows), picks)
        firsts = np.arange(0, len(picks) + 1, 3, dtype=np.int32)
        return Design(table, ones_at(picks, firsts, table.shape[0]))

    def items(self, words: Sequence[str]) -> list[list[str]]:
        """Return one sentence's CRFsuite items: the same features, token by token."""
        names = [_names(word) for word in words]
        if self.local:
            return [own[:_OWN] for own in names]
        before = [_EDGES[:1], *(other[_OWN:-2] for other in names)]
        after = [*(other[-2:] for other in names), _EDGES[1:]]
        return [own[:_OWN] + before[t] + after[t + 1] for t, own in enumerate(names)]

    def hashed(self, words: list[str]) -> Entries | None:
        """Return one sentence's `items`, hashed for `Attributes.by_hash`."""
        text, n_words = "\0".join(words), len(words)
        if text.count("\0") >= n_words:
            return None
        joined = f"{text.lower()}\0{text.translate(_CLASSES)}\0{_PREFIXES}"
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        bounds = np.empty(2 * n_words + len(_KINDS) + len(_EDGES) + 1, np.int64)
        hashes = np.empty((n_words, _OWN if self.local else len(_KINDS)), np.uint64)
        values, starts = np.empty(hashes.size), np.empty(n_words + 1, np.int32)
        runs = np.empty(_SHAPE_LENGTH + 1, np.uint32)
        _hash_sentence(codes, bounds, runs, hashes, values, starts)
        return hashes.ravel(), values, starts

    def check_fit(self, model: Attributes) -> None:
        """Refuse a model that was not trained on these templates."""
        example = self.items(["For", "example", "this"])[1]
        kinds = {name.partition("=")[0] for name in example + _EDGES}
        known = [name.partition("=")[0] in kinds for name in model.names()]
        if not all(known):
            foreign = model.names()[known.index(False)]
            raise InputError(
                f"the model has attributes such as {foreign!r}, which the {self.name} features "
                "never give, so this is the wrong feature function."
            )

    def _attribute_rows(self, words: Sequence[str], attributes: Attributes) -> Ints:
        count = _OWN if self.local else len(_KINDS)
        if attributes.growing:
            names = [name for word in words for name in _names(word)[:count]]
            return attributes.rows(names).reshape(len(words), -1)
        written, kinds = Strings.of(words), Strings.of(_KINDS[:count])
        classes = Strings(_CLASSES.of(written), written.bounds)
        hashes, runs = (
            np.empty((len(words), count), np.uint64),
            np.empty(_SHAPE_LENGTH + 1, np.uint32),
        )
        _hash_names(Strings.of(words, str.lower), classes, kinds, runs, hashes)
        return attributes.by_hash.find(hashes)


def _names(word: str) -> list[str]:
    low, form = word.lower(), shape(word)
    own = ["b", "w=" + low, "s3=" + low[-3:], "s2=" + low[-2:], "s1=" + low[-1:], "p2=" + low[:2]]
    return [*own, "sh=" + form, "-1w=" + low, "-1sh=" + form, "1w=" + low, "1sh=" + form]


@kernel
def _hash_sentence(
    codes: Codes, bounds: Ints, runs: Codes, hashes: Keys, values: Floats, starts: Ints
) -> None:
    """Fill in the entries of each token, from the strings that `WordFeatures.hashed` joins."""
    n_words, count = hashes.shape
    n = bounds[0] = 0
    for at in range(len(codes)):
        bounds[n + 1] = at + 1
        n += codes[at] == 0
    shapes, kinds = Strings(codes, bounds[n_words:]), Strings(codes, bounds[2 * n_words :])
    _hash_names(Strings(codes, bounds), shapes, kinds, runs, hashes)
    for k in range(_OWN, count):  # Move these to the neighbour. An edge fills one of its two.
        side = (k - _OWN) // 2
        edge = kinds.bounds[count + side :]
        moved = prepended(NO_CHARACTERS, codes, edge[0], edge[1] - 1) * np.uint64((k - _OWN) % 2)
        for t in range(n_words - 1, -1, -1) if side else range(0, n_words, 1):
            hashes[t, k], moved = moved, hashes[t, k]
    for t in range(n_words + 1):
        starts[t] = t * count
    values[:] = 1


@kernel
def _hash_names(
    lowered: Strings, shapes: Strings, starts: Strings, runs: Codes, hashes: Keys
) -> None:
    """Fill in the hashes of each word's `_names`, which are never built."""
    (low, bounds), (classes, class_bounds), (kinds, kind_bounds) = lowered, shapes, starts
    for w in range(len(hashes)):
        start, stop = bounds[w], bounds[w + 1] - 1
        cuts = max(start, stop - 1), max(start, stop - 2), max(start, stop - 3)
        s1 = prepended(NO_CHARACTERS, low, cuts[0], stop)
        s2 = prepended(s1, low, cuts[1], cuts[0])
        s3 = prepended(s2, low, cuts[2], cuts[1])
        word = prepended(s3, low, start, cuts[2])
        p2 = prepended(NO_CHARACTERS, low, start, min(stop, start + 2))
        length, last = 0, np.uint32(_NEWLINE)
        for at in range(class_bounds[w], class_bounds[w + 1] - 1):
            runs[length] = classes[at]
            is_new = (classes[at] != last) | (last == _NEWLINE)
            length, last = min(length + is_new, _SHAPE_LENGTH), classes[at]
        form = prepended(NO_CHARACTERS, runs, 0, length)
        pieces = NO_CHARACTERS, word, s3, s2, s1, p2, form, word, form, word, form
        for k in range(hashes.shape[1]):
            hashes[w, k] = prepended(pieces[k], kinds, kind_bounds[k], kind_bounds[k + 1] - 1)


@kernel
def _by_role(rows: Ints, edges: Ints, columns: Ints, starts: Ints) -> None:
    """Fill in the columns and row starts of a table with three rows for each word.

    Rows 3w, 3w + 1 and 3w + 2 are word w as itself, as the previous word and as the next. The
    last two rows stand in for the neighbours that are missing at the edges.
    """
    count = 0
    for w in range(len(rows)):
        for role in range(3):
            for k in range(_OWN + 2 * role - 2 if role else 0, _OWN + 2 * role):
                columns[count] = rows[w, k]
                count += rows[w, k] >= 0
            starts[3 * w + role + 1] = count
    for side in range(2):
        columns[count] = edges[side]
        count += edges[side] >= 0
        starts[3 * len(rows) + side + 1] = count


@kernel
def _pick(words: Ints, sentences: Ints, n_words: int, picks: Ints) -> None:
    """Fill in each token's three rows of that table."""
    for s in range(len(sentences) - 1):
        first, last = sentences[s], sentences[s + 1] - 1
        for t in range(first, last + 1):
            picks[3 * t] = 3 * words[t]
            picks[3 * t + 1] = 3 * words[t - 1] + 1 if t > first else 3 * n_words
            picks[3 * t + 2] = 3 * words[t + 1] + 2 if t < last else 3 * n_words + 1


def shape(word: str) -> str:
    """Return up to six character classes with runs collapsed: `Xx-d` for `Covid-19`."""
    return _collapse(word.translate(_CLASSES))


@lru_cache(maxsize=1 << 14)
def _collapse(classes: str) -> str:
    return re.sub(r"(.)\1+", r"\1", classes)[:_SHAPE_LENGTH]

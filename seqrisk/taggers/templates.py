"""The built-in text features, computed once per word type rather than once per token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from seqrisk._base.errors import InputError
from seqrisk._base.ragged import offsets_from
from seqrisk._base.strings import Strings
from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.attributes import Attributes
from seqrisk.taggers.design import Design, sparse_rows

_SHAPE_LENGTH = 6
_OWN = 7  # How many of a word's attributes describe its own token; the rest, its neighbours.
_EDGES = ["-1edge", "1edge"]


@dataclass(frozen=True, slots=True)
class WordFeatures:
    """The word, its affixes and shape; unless `local`, also each neighbour's word and shape."""

    name: str
    local: bool

    def design(self, batch: Corpus, attributes: Attributes) -> Design:
        rows = self._attribute_rows(batch.vocabulary, attributes)
        n_words = len(rows)
        if self.local:
            columns, widths, picks = rows.ravel(), np.full(n_words, _OWN), batch.word_ids[:, None]
        else:
            # Table rows 3w, 3w + 1 and 3w + 2 are word w as itself, as the previous word and as
            # the next. The last two rows stand in for the neighbours missing at the edges.
            columns = np.append(rows, attributes.rows(_EDGES))
            widths = np.append(np.tile([_OWN, 2, 2], n_words), [1, 1])
            own = 3 * batch.word_ids
            picks = np.column_stack([own, np.roll(own, 1) + 1, np.roll(own, -1) + 2])
            picks[batch.offsets[:-1], 1] = 3 * n_words
            picks[batch.offsets[1:] - 1, 2] = 3 * n_words + 1
        starts = np.arange(0, picks.size + 1, picks.shape[1], dtype=np.int32)
        return Design(
            sparse_rows(columns, offsets_from(widths), len(attributes)),
            csr_array((np.ones(picks.size), picks.ravel(), starts), (len(picks), len(widths))),
        )

    def items(self, words: Sequence[str]) -> list[list[str]]:
        """Return one sentence's CRFsuite items: the same features, token by token."""
        names = [_names(word) for word in words]
        if self.local:
            return [own[:_OWN] for own in names]
        before = [_EDGES[:1], *(other[_OWN:-2] for other in names)]
        after = [*(other[-2:] for other in names), _EDGES[1:]]
        return [own[:_OWN] + before[t] + after[t + 1] for t, own in enumerate(names)]

    def check_fit(self, model: Attributes) -> None:
        """Refuse a model that was not trained on these templates."""
        example = self.items(["For", "example", "this"])[1]
        kinds = {name.partition("=")[0] for name in example + _EDGES}
        known = [name.partition("=")[0] in kinds for name in model.names()]
        if not all(known):
            stranger = model.names()[known.index(False)]
            raise InputError(
                f"the model has attributes such as {stranger!r}, which the {self.name} features "
                "never give, so this is the wrong feature function."
            )

    def _attribute_rows(self, words: Sequence[str], attributes: Attributes) -> Ints:
        count = _OWN if self.local else None
        if attributes.growing:
            names = [name for word in words for name in _names(word)[:count]]
            return attributes.rows(names).reshape(len(words), -1)
        pieces = _pieces(words)[:count]
        return np.column_stack([attributes.by_hash.find(p.hashes(kind)) for kind, p in pieces])


def _names(word: str) -> list[str]:
    low, form = word.lower(), shape(word)
    own = ["b", "w=" + low, "s3=" + low[-3:], "s2=" + low[-2:], "s1=" + low[-1:], "p2=" + low[:2]]
    return [*own, "sh=" + form, "-1w=" + low, "-1sh=" + form, "1w=" + low, "1sh=" + form]


def _pieces(words: Sequence[str]) -> list[tuple[str, Strings]]:
    """`_names` for all the words at once, each name in two pieces that are never joined."""
    low, form = Strings.of(list(map(str.lower, words))), _shapes(Strings.of(words))
    suffixes = [(f"s{length}=", low.tail(length)) for length in (3, 2, 1)]
    own = [("b", low.head(0)), ("w=", low), *suffixes, ("p2=", low.head(2)), ("sh=", form)]
    return [*own, ("-1w=", low), ("-1sh=", form), ("1w=", low), ("1sh=", form)]


def _shapes(words: Strings) -> Strings:
    """`shape` for all the words at once."""
    classes = _ASCII_CLASSES[np.minimum(words.codes, 127)]
    others = np.flatnonzero(words.codes > 127)
    classes[others] = [ord(_CLASSES[code]) for code in words.codes[others].tolist()]
    kept = (classes != np.roll(classes, 1)) | (classes == ord("\n"))
    kept[words.starts] = True
    before = np.append(0, np.cumsum(kept))
    codes = classes[kept]
    codes.flags.writeable = False  # As from `Strings.of`, so that kernels compile only once.
    return Strings(codes, before[words.starts], before[words.stops]).head(_SHAPE_LENGTH)


class _CharacterClasses(dict[int, str]):
    def __missing__(self, code: int) -> str:
        c = chr(code)
        self[code] = "X" if c.isupper() else "x" if c.islower() else "d" if c.isdecimal() else c
        return self[code]


_CLASSES = _CharacterClasses()
_ASCII_CLASSES = np.array([ord(_CLASSES[code]) for code in range(128)], np.uint32)


def shape(word: str) -> str:
    """Return up to six character classes with runs collapsed: `Xx-d` for `Covid-19`."""
    return _collapse(word.translate(_CLASSES))


@lru_cache(maxsize=1 << 14)
def _collapse(classes: str) -> str:
    return re.sub(r"(.)\1+", r"\1", classes)[:_SHAPE_LENGTH]

"""Word pieces, cut into windows that fit a transformer and batched by length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seqrisk._base.arrays import offsets_from, token_rows
from seqrisk._base.types import Floats32, Ints
from seqrisk.corpus.corpus import Corpus

WORD_PIECES = 8  # The vector of a longer word, such as a URL, is made of its first so many.


@dataclass(frozen=True, slots=True, eq=False)
class Pieces:
    """Word w is `ids[bounds[w]:bounds[w + 1]]`, and `offsets` divide the words into sentences."""

    ids: Ints
    bounds: Ints
    offsets: Ints

    @classmethod
    def of(cls, words: Sequence[Sequence[int]], offsets: Ints) -> "Pieces":
        """Take each word's pieces, of which it has at least one."""
        return cls(np.concatenate(words), offsets_from(list(map(len, words))), offsets)

    @classmethod
    def of_text(cls, text: Corpus, vocabulary: Sequence[Sequence[int]]) -> "Pieces":
        """Take the pieces of each word in the text's vocabulary."""
        each = cls.of(vocabulary, text.offsets)
        ids = each.ids[token_rows(each.bounds, text.word_ids)]
        return cls(ids, offsets_from(np.diff(each.bounds)[text.word_ids]), text.offsets)

    def select(self, sentences: Ints) -> "Pieces":
        words = token_rows(self.offsets, sentences)
        return Pieces(
            self.ids[token_rows(self.bounds, words)],
            offsets_from(self.bounds[words + 1] - self.bounds[words]),
            offsets_from(self.offsets[sentences + 1] - self.offsets[sentences]),
        )


@dataclass(frozen=True, slots=True)
class Frame:
    """What a model's input looks like."""

    before: Sequence[int]  # Special pieces, such as [CLS],
    after: Sequence[int]  # and [SEP].
    pad: int
    room: int  # For pieces of text.


class Window(NamedTuple):
    """The model reads words `start:stop`, and its output for `first:last` is kept."""

    start: int
    stop: int
    first: int
    last: int


@dataclass(frozen=True, slots=True, eq=False)
class Input:
    """B windows, padded to L pieces, and the N words whose output is taken from them."""

    ids: Ints  # (B, L)
    mask: Ints  # (B, L)
    words: Ints  # (N,)
    starts: Ints  # (N,) where each word's first piece is among all B L
    sizes: Ints  # (N,) how many pieces it has

    def word_means(self, states: Floats32) -> Floats32:
        """Return (N, D) the mean over each word's pieces of (B, L, D) states."""
        states, sizes = states.reshape(self.ids.size, -1), self.sizes.clip(max=WORD_PIECES)
        sums = states[self.starts]
        for n in range(1, sizes.max()):
            sums[sizes > n] += states[self.starts[sizes > n] + n]
        sums /= sizes[:, None].astype(np.float32)
        return sums


def piece_texts(
    decode: Callable[[list[list[int]]], list[str]],
    size: int,
    first: int,
    keep: Callable[[str], bool],
) -> dict[str, int]:
    """Number the pieces that `keep` accepts by their text, as it reads after the piece `first`.

    There, one that starts a word has a space before it, however the tokenizer marks that.
    """
    start, *pairs = decode([[first], *([first, piece] for piece in range(size))])
    texts = (pair.removeprefix(start) for pair in pairs)
    return {text: piece for piece, text in enumerate(texts) if text.strip() and keep(text)}


def windows(bounds: Ints, start: int, stop: int, room: int) -> Iterator[Window]:
    """Cover the sentence `start:stop` with windows of at most `room` pieces.

    Word w is pieces `bounds[w]:bounds[w + 1]`, at most a quarter of `room`. Each word is kept from
    exactly one window, with about an eighth of a window or more as context on either side.
    """
    first, margin = start, room // 8
    while first < stop:
        left = max(start, int(np.searchsorted(bounds, bounds[first] - margin)))
        right = min(stop, int(np.searchsorted(bounds, bounds[left] + room, "right")) - 1)
        last = right if right == stop else int(np.searchsorted(bounds, bounds[right] - margin))
        yield Window(left, right, first, last)
        first = last


def inputs(pieces: Pieces, frame: Frame, at_once: int) -> Iterator[Input]:
    """Yield every word once, in inputs of about `at_once` pieces that need little padding."""
    bounds, sentences = pieces.bounds, pairwise(pieces.offsets.tolist())
    cover = [w for start, stop in sentences for w in windows(bounds, start, stop, frame.room)]
    sizes = [int(bounds[w.stop] - bounds[w.start]) for w in cover]
    group: list[Window] = []
    for i in np.argsort(sizes, kind="stable").tolist():
        if group and (len(group) + 1) * sizes[i] > at_once:
            yield _padded(pieces, frame, group)
            group = []
        group.append(cover[i])
    yield _padded(pieces, frame, group)


def _padded(pieces: Pieces, frame: Frame, group: Sequence[Window]) -> Input:
    bounds = pieces.bounds
    texts = (pieces.ids[bounds[w.start] : bounds[w.stop]].tolist() for w in group)
    rows = [[*frame.before, *text, *frame.after] for text in texts]
    width = max(map(len, rows))
    ids = np.array([row + [frame.pad] * (width - len(row)) for row in rows], dtype=np.int64)
    mask = np.arange(width) < np.array([len(row) for row in rows])[:, None]
    words = np.concatenate([np.arange(w.first, w.last) for w in group])
    shifts = [b * width + len(frame.before) - bounds[w.start] for b, w in enumerate(group)]
    starts = bounds[words] + np.repeat(shifts, [w.last - w.first for w in group])
    return Input(ids, mask.astype(np.int64), words, starts, bounds[words + 1] - bounds[words])

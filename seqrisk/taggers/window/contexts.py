"""How words are used, in labelled and unlabelled text alike: counts that add across texts."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Floats32, Ints, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.window._products import block
from seqrisk.taggers.window.lexicon import Lexicon, Tally, pairs, positions
from seqrisk.taggers.window.spelling import Feature, Spelling

FREQUENT_WORDS = 300
FREQUENT_SHAPES = 15
DIRECTIONS = 32  # Kept of each side's context counts.


@dataclass(frozen=True, slots=True, eq=False)
class ContextClasses:
    """The contexts that are told apart: frequent words, shapes for the rest, and the edge."""

    words: Keys  # Sorted.
    shapes: Keys  # Sorted.

    @classmethod
    def of(cls, keys: Keys, counts: Ints) -> "ContextClasses":
        words = _commonest(keys[:, Feature.WORD], counts, FREQUENT_WORDS)
        return cls(words, _commonest(keys[:, Feature.SHAPE], np.sqrt(counts), FREQUENT_SHAPES))

    def __len__(self) -> int:
        return len(self.words) + len(self.shapes) + 2

    def of_words(self, keys: Keys) -> Ints:
        """Return (V + 1,) each word's context class, and then the edge's."""
        word = positions(self.words, keys[:, Feature.WORD])
        by_shape = len(self.words) + positions(self.shapes, keys[:, Feature.SHAPE])
        return np.append(np.where(word < len(self.words), word, by_shape), len(self) - 1)


@dataclass(frozen=True, slots=True, eq=False)
class ContextCounts:
    """Counts for each word, whatever its case."""

    contexts: Tally  # Sparse: the context classes to its left, then to its right.
    totals: Tally  # Likely tags to its left and to its right, then its occurrences.

    @classmethod
    def of(
        cls, text: Corpus, keys: Keys, classes: ContextClasses, lexicon: Lexicon, counted_as: Keys
    ) -> "ContextCounts":
        """Count each word of the vocabulary under its key in (V,) `counted_as`."""
        words, group = np.unique(counted_as, return_inverse=True)
        rows, class_of = group[text.word_ids], classes.of_words(keys)
        left, right = neighbours(text, -1), neighbours(text, 1)
        columns = np.append(class_of[left], len(classes) + class_of[right])
        contexts = pairs(np.tile(rows, 2), columns, len(words) + 1, 2 * len(classes))
        likely = np.pad(lexicon.likely_tags(keys), ((0, 1), (0, 0)))
        totals = np.zeros((len(words) + 1, 2 * likely.shape[1] + 1))
        _add_tokens(totals, rows, likely, left, right)
        return cls(Tally(words, contexts), Tally(words, totals.astype(np.float32)))


def principal_directions(counts: ContextCounts) -> Floats32:
    """Return (2, classes, directions): how left and right contexts vary most between words."""
    frequent = _profiles([(counts, counts.totals.keys[counts.totals.rows[:-1, -1] >= 3])])
    products, half = (frequent.T @ frequent).toarray(), frequent.shape[1] // 2
    _, vectors = np.linalg.eigh([products[:half, :half], products[half:, half:]])
    return np.array(vectors[:, :, ::-1][:, :, :DIRECTIONS], dtype=np.float32)


def context_vectors(texts: list[tuple[ContextCounts, Keys]], directions: Floats32) -> Floats32:
    """Describe each word by its contexts in all these texts, each given with the words' keys."""
    (left, right), neither = 2 * directions, np.zeros_like(directions[0])
    projected = _profiles(texts) @ np.block([[left, neither], [neither, right]])
    totals: Any = reduce(np.add, (counts.totals[words] for counts, words in texts))
    count = np.maximum(totals[:, -1:], 1)
    return np.hstack([projected, np.sqrt(totals[:, :-1] / count), np.log(count) / 3, 1 / count])


def casing(text: Corpus, spelling: Spelling, counted_as: Keys) -> Tally:
    """Count how often each word is capitalised, and how often not, inside a sentence."""
    inside = np.bincount(np.delete(text.word_ids, text.offsets[:-1]), minlength=len(spelling.keys))
    words, group = np.unique(counted_as, return_inverse=True)
    cells = np.bincount(2 * group + ~spelling.capitalised, inside, 2 * len(words) + 2)
    return Tally(words, cells.reshape(-1, 2).astype(np.float32))


def split_by_document(text: Corpus) -> tuple[Corpus, Ints, Ints]:
    """Give each document a vocabulary of its own. A sentence that is in none counts as one.

    Also return, for each entry of the new vocabulary, its index in the old and its document.
    """
    pairs = pairwise([None, *(text.documents or [None] * len(text))])
    document = np.cumsum([after is None or after is not before for before, after in pairs])
    cells = np.repeat(document, text.lengths) * len(text.vocabulary) + text.word_ids
    cells, word_ids = np.unique(cells, return_inverse=True)
    documents, words = np.divmod(cells, len(text.vocabulary))
    vocabulary = [text.vocabulary[word] for word in words.tolist()]
    return Corpus(vocabulary, word_ids.astype(np.int32), text.offsets), words, documents


def neighbours(text: Corpus, step: int) -> Ints:
    """Return (T,) the word `step` tokens on, or `len(text.vocabulary)` outside the sentence."""
    words = np.roll(text.word_ids, -step)
    for beyond in range(abs(step)):  # In a shorter sentence, these are another's outermost.
        edges = text.offsets[1:] - 1 - beyond if step > 0 else text.offsets[:-1] + beyond
        words.put(edges, len(text.vocabulary), mode="clip")
    return words


def _profiles(texts: list[tuple[ContextCounts, Keys]]) -> Any:
    """Return sparse (V, 2 classes) 1 + log of the words' counts, each side of unit length."""
    parts = [(c.contexts.table, c.contexts.positions(words)) for c, words in texts]
    starts, columns, values, _ = block([parts])
    width = parts[0][0].width
    columns %= width
    _normalise(starts, columns, values, np.zeros(width, np.float32))
    return sparse.csr_array((values, columns, starts), (len(starts) - 1, width))


@kernel
def _normalise(starts: Ints, columns: Ints, values: Floats32, counts: Floats32) -> None:
    """Where a row has a column several times, the first entry stands for all. `counts` stays 0."""
    for row in range(len(starts) - 1):
        left = right = 0.0
        for at in range(starts[row], starts[row + 1]):
            counts[columns[at]] += values[at]
        for at in range(starts[row], starts[row + 1]):
            count, counts[columns[at]] = counts[columns[at]], 0
            values[at] = 1 + np.log(count) if count > 1 else count
            square, is_left = values[at] ** 2, 2 * columns[at] < len(counts)
            left, right = left + square * is_left, right + square * (not is_left)
        left, right = np.sqrt(left), np.sqrt(right)
        for at in range(starts[row], starts[row + 1]):
            values[at] /= left if 2 * columns[at] < len(counts) else right


@kernel
def _add_tokens(totals: Floats, rows: Ints, likely: Floats32, left: Ints, right: Ints) -> None:
    """Add to each token's row the likely tags of the word on either side, and 1."""
    n_tags = likely.shape[1]
    for t, row in enumerate(rows):
        for k in range(n_tags):
            totals[row, k] += likely[left[t], k]
        for k in range(n_tags):
            totals[row, np.uint64(n_tags + k)] += likely[right[t], k]
        totals[row, -1] += 1


def _commonest(keys: Keys, weights: Any, limit: int) -> Keys:
    distinct, group = np.unique(keys, return_inverse=True)
    return np.sort(distinct[np.argsort(-np.bincount(group, weights), kind="stable")[:limit]])

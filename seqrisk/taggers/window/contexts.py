"""How words are used, in labelled and unlabelled text alike: counts that add across texts."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from seqrisk._base.types import Floats32, Ints, Keys
from seqrisk.corpus.corpus import Corpus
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
        tags = [pairs(rows, side, len(words) + 1, len(likely)) @ likely for side in (left, right)]
        counts = np.bincount(rows, minlength=len(words) + 1).astype(np.float32)
        return cls(Tally(words, contexts), Tally(words, np.column_stack([*tags, counts])))


def principal_directions(counts: ContextCounts) -> Floats32:
    """Return (2, classes, directions): how left and right contexts vary most between words."""
    directions = []
    for side in _sides(counts.contexts.rows[counts.totals.rows[:, -1] >= 3]):
        _, vectors = np.linalg.eigh((side.T @ side).toarray())
        directions.append(vectors[:, ::-1][:, :DIRECTIONS])
    return np.array(directions, dtype=np.float32)


def context_vectors(texts: list[tuple[ContextCounts, Keys]], directions: Floats32) -> Floats32:
    """Describe each word by its contexts in all these texts, each given with the words' keys."""
    sides = _sides(sum(counts.contexts[words] for counts, words in texts))
    totals: Any = sum(counts.totals[words] for counts, words in texts)
    count = np.maximum(totals[:, -1:], 1)
    projected = [2 * (side @ basis) for side, basis in zip(sides, directions, strict=True)]
    return np.hstack([*projected, np.sqrt(totals[:, :-1] / count), np.log(count) / 3, 1 / count])


def casing(text: Corpus, spelling: Spelling, counted_as: Keys) -> Tally:
    """Count how often each word is capitalised, and how often not, inside a sentence."""
    inside = np.bincount(np.delete(text.word_ids, text.offsets[:-1]), minlength=len(spelling.keys))
    columns = inside * spelling.capitalised, inside * ~spelling.capitalised
    return Tally.of(counted_as, np.column_stack(columns).astype(np.float32))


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


def _sides(contexts: Any) -> list[Any]:
    """Return the left and right counts as 1 + log, each row of unit length."""
    half, sides = contexts.shape[1] // 2, []
    for side in (contexts[:, :half], contexts[:, half:]):
        side.data = 1 + np.log(side.data)
        side.data /= np.repeat(np.sqrt((side * side).sum(axis=1)), np.diff(side.indptr))
        sides.append(side)
    return sides


def _commonest(keys: Keys, weights: Any, limit: int) -> Keys:
    distinct, group = np.unique(keys, return_inverse=True)
    return np.sort(distinct[np.argsort(-np.bincount(group, weights), kind="stable")[:limit]])

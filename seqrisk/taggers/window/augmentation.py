"""Augment labelled text so that it resembles text from elsewhere.

Each fifth of the text is described by a lexicon of the other four, so its words are as unfamiliar
as a new text's. It also comes in lower case and with erratic capitals, and with word dropout.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from, sequence_of, token_rows
from seqrisk._base.interning import intern
from seqrisk._base.types import Floats32, Ints, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.window import inputs
from seqrisk.taggers.window._kernels import Words
from seqrisk.taggers.window._products import Sparse, without_faint
from seqrisk.taggers.window.inputs import BLANK, EDGE, RESERVED
from seqrisk.taggers.window.lexicon import Lexicon, pairs
from seqrisk.taggers.window.recipes import Recipe
from seqrisk.taggers.window.spelling import Spelling

FOLDS = 5
CASINGS = (0.8, 0.12, 0.08)  # Shares of sentences as written, in lower case, and erratic.


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    windows: Ints  # (T, 5)
    extra: Sparse  # (T, E)
    tags: Ints  # (T,)
    offsets: Ints


@dataclass(frozen=True, slots=True, eq=False)
class AugmentedText:
    text: Corpus
    words: Words  # The reserved rows, each casing's and fold's words, then those dropped out.
    windows: Ints  # (casings, T, 5)
    style: Floats32  # (casings, T, E)

    @classmethod
    def of(
        cls,
        whole: Corpus,
        stride: int,
        shapes: Keys,
        contexts_of: Callable[[Corpus, Spelling], Floats32],
        rng: np.random.Generator,
    ) -> "AugmentedText":
        """Augment every `stride`-th sentence, with lexicons of them all."""
        text = whole.select(slice(None, None, stride))
        folds = _contiguous_folds(text, FOLDS)
        keys, counts = Spelling.of(whole.vocabulary).keys, tag_counts(whole)
        wide = [slice(stride * fold.start, min(stride * fold.stop, len(whole))) for fold in folds]
        lexicons = [Lexicon.of(keys, counts - tag_counts(whole, fold)) for fold in wide]
        known, dropped, windows, style, row = [], [], [], [], RESERVED
        for cased in (text, lower_cased(text), erratically_cased(text, rng)):
            spelling = Spelling.of(cased.vocabulary)
            contexts, around = without_faint(contexts_of(cased, spelling)), inputs.windows(cased)
            style.append(inputs.sentence_style(cased, spelling))
            for fold, lexicon in zip(folds, lexicons, strict=True):
                used = np.unique(cased.word_ids[_tokens(text, fold)])
                own = spelling.keys[used]
                known.append(inputs.describe(own, lexicon, shapes, (contexts, used)))
                dropped.append(inputs.drop_out(known[-1], own, lexicon))
                rows = np.full(RESERVED + len(spelling.keys), EDGE)
                rows[RESERVED + used] = row + np.arange(len(used))
                windows.append(rows[around[_tokens(text, fold)]])
                row += len(used)
        by_casing = np.vstack(windows).reshape(len(CASINGS), text.n_tokens, -1)
        return cls(text, inputs.table(known + dropped), by_casing, np.array(style))

    @property
    def n_inputs(self) -> int:
        return int(self.words.widths.sum()) + self.style.shape[2]

    def batches(self, tokens: int, recipe: Recipe, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield shuffled sentences, about `tokens` tokens in all."""
        text, epochs = self.text, tokens // self.text.n_tokens + 1
        order = np.concatenate([rng.permutation(len(text)) for _ in range(epochs)])
        offsets = offsets_from(text.lengths[order])
        cuts = np.unique(np.searchsorted(offsets, np.arange(0, tokens + 1, recipe.batch_tokens)))
        order = order[: cuts[-1]]
        rows = token_rows(text.offsets, order)
        casing = np.repeat(rng.choice(len(CASINGS), len(order), p=CASINGS), text.lengths[order])
        windows = self._hidden(self.windows[casing, rows], recipe, rng)
        style, tags = self.style[casing, rows], text.tags_in(text.tagset)[rows]
        for start, stop in pairwise(cuts):
            part = slice(offsets[start], offsets[stop])
            extra = without_faint(style[part])
            yield Batch(windows[part], extra, tags[part], offsets[start : stop + 1] - part.start)

    def _hidden(self, windows: Ints, recipe: Recipe, rng: np.random.Generator) -> Ints:
        chance = rng.random(windows.shape, dtype=np.float32)
        to_dropped = (len(self.words.features) - RESERVED) // 2
        windows += to_dropped * ((chance < recipe.word_dropout) & (windows != EDGE))
        windows[chance[:, 0] > 1 - recipe.blanks, 0] = BLANK
        return windows


def _contiguous_folds(text: Corpus, count: int) -> list[slice]:
    """Cut the sentences into at most `count` runs of equal size, which share few documents."""
    cuts = np.searchsorted(text.offsets, np.linspace(0, text.n_tokens, count + 1))
    return [slice(start, stop) for start, stop in pairwise(np.unique(cuts).tolist())]


def tag_counts(text: Corpus, sentences: slice | None = None) -> Any:
    """Return sparse (V, K) how often each word has each tag, in these sentences or in all."""
    rows = _tokens(text, sentences or slice(0, len(text)))
    words, tags = text.word_ids[rows], text.tags_in(text.tagset)[rows]
    return pairs(words, tags, len(text.vocabulary), len(text.tagset))


def lower_cased(text: Corpus) -> Corpus:
    vocabulary, ids = intern(map(str.lower, text.vocabulary))
    return replace(text, vocabulary=vocabulary, word_ids=ids[text.word_ids])


def erratically_cased(text: Corpus, rng: np.random.Generator) -> Corpus:
    """Capitalise, shout or lower some or all of each sentence's words."""
    changes = (str, str.capitalize, str.upper, str.lower)
    vocabulary, ids = intern(change(word) for change in changes for word in text.vocabulary)
    sentence = sequence_of(text.offsets)
    change = rng.choice(len(changes), len(text), p=(0, 0.35, 0.15, 0.5))[sentence]
    change *= rng.random(text.n_tokens) < rng.choice((0.3, 0.6, 1), len(text))[sentence]
    word_ids = ids.reshape(len(changes), -1)[change, text.word_ids]
    return replace(text, vocabulary=vocabulary, word_ids=word_ids).select(slice(None))


def _tokens(text: Corpus, sentences: slice) -> slice:
    return slice(text.offsets[sentences.start], text.offsets[sentences.stop])

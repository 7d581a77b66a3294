"""What the network is shown: a row for each word type, and a few numbers for each token."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Floats32, Ints, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.judge._kernels import BUCKETS, Words
from seqrisk.estimation.judge._products import Sparse, without_faint
from seqrisk.estimation.judge.lexicon import BACK_OFF, Lexicon, shares
from seqrisk.estimation.judge.spelling import Clue, Spelling
from seqrisk.estimation.judge.tally import positions
from seqrisk.estimation.judge.usage import neighbours

STEPS = (0, -1, 1, -2, 2)  # The window. Further from its centre, less of each word is read.
NO_CLUE = -1
EDGE, BLANK = 0, 1  # The first rows of every table: outside the sentence, and a hidden word.
RESERVED = 2

_EMBEDDED = (
    *(Clue.WORD, Clue.SHAPE, Clue.SUFFIX_3),  # Also of the next and the previous word.
    *(Clue.SUFFIX_1, Clue.SUFFIX_2, Clue.ENDING_4, Clue.PREFIX_2, Clue.PREFIX_3, Clue.LENGTH),
)
_TELLING = np.isin(_EMBEDDED, (Clue.SUFFIX_3, Clue.ENDING_4, Clue.PREFIX_3))
_FAINT = 1 / 20  # A smaller input counts as 0. Shares enter as roots, so that is one in 400.
_FREQUENT = 8  # A word this frequent is given away by its longer affixes.


@dataclass(frozen=True, slots=True, eq=False)
class Descriptions:
    """`Words` before their faint values are dropped."""

    values: Floats32
    clues: Ints
    widths: Ints


def table(parts: Sequence[Descriptions]) -> Words:
    """Return the reserved rows, followed by those of each part."""
    values = parts[0].values if len(parts) == 1 else np.vstack([part.values for part in parts])
    clues = np.full((RESERVED + len(values), len(_EMBEDDED)), NO_CLUE, dtype=np.int32)
    clues[:RESERVED, 0], clues[RESERVED:] = (EDGE, BLANK), np.vstack([p.clues for p in parts])
    return Words(Sparse(*without_faint(values, _FAINT, RESERVED)), clues, parts[0].widths)


def token_table(style: Floats32, vectors: Floats32) -> Sparse:
    """Return each token's own inputs, from its sentence's style and any encoder."""
    return Sparse(*without_faint(np.hstack([style, vectors], dtype=np.float32), _FAINT, 0))


def describe(keys: Keys, lexicon: Lexicon, shapes: Keys, usage: Floats32) -> Descriptions:
    """Put side by side each word's known tags, guessed tags, shape and usage."""
    word, form, stem = (lexicon.counts(keys, clue) for clue in (Clue.WORD, Clue.FORM, Clue.STEM))
    seen = [np.log1p(counts.sum(axis=1, keepdims=True)) / 3 for counts in (form, word)]
    shape = np.eye(len(shapes) + 1, dtype=np.float32)[positions(shapes, keys[:, Clue.SHAPE])]
    far = [np.sqrt(shares(word, 0.5)), np.sqrt(lexicon.guess(keys)), shape]
    own = [np.sqrt(shares(form, 0.5)), np.sqrt(shares(stem, 1.0)), *seen, seen[1] > 0]
    values = np.hstack([*far, usage, *own], dtype=np.float32)
    clues = (keys[:, _EMBEDDED] % np.uint64(BUCKETS)).astype(np.int32)
    clues[~word.any(axis=1), 0] = NO_CLUE
    far_width = sum(part.shape[1] for part in far)
    near_width = far_width + usage.shape[1]
    return Descriptions(
        values, clues, np.array([values.shape[1], *[near_width] * 2, *[far_width] * 2])
    )


def as_strangers(words: Descriptions, keys: Keys, lexicon: Lexicon) -> Descriptions:
    """Describe the same words as if they had never been labelled, only seen in use."""
    counts = lexicon.counts(keys)
    frequent, n_tags = counts.sum(axis=1) >= _FREQUENT, counts.shape[1]
    values, clues = words.values.copy(), words.clues.copy()
    values[:, :n_tags] = values[:, words.widths[1] :] = 0
    values[frequent, n_tags : 2 * n_tags] = np.sqrt(lexicon.guess(keys[frequent], BACK_OFF[:2]))
    clues[:, 0] = clues[np.ix_(frequent, _TELLING)] = NO_CLUE
    return Descriptions(values, clues, words.widths)


def windows(text: Corpus) -> Ints:
    """Return (T, 5) the table rows around each token, in a table of the text's vocabulary."""
    words = np.column_stack([neighbours(text, step) for step in STEPS])
    return np.where(words == len(text.vocabulary), EDGE, words + RESERVED)


def sentence_style(text: Corpus, spelling: Spelling) -> Floats32:
    """Return (T, 6) how the token's sentence uses capitals, how short it is, and a constant."""
    starts = text.offsets[:-1]
    capitalised, lower, shouted = (
        np.add.reduceat(flags[text.word_ids], starts, dtype=np.int64)
        for flags in (spelling.capitalised, spelling.lower, spelling.shouted)
    )
    words = capitalised + lower + 1
    columns = (capitalised == 0, capitalised / words, shouted / words)
    rest = (spelling.lower[text.word_ids[starts]], 1 / text.lengths, np.ones(len(text)))
    return np.repeat(np.column_stack(columns + rest).astype(np.float32), text.lengths, axis=0)

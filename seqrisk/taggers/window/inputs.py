"""What the network is shown: a row for each word type, and a few numbers for each token."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqrisk._base.types import Floats32, Ints, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.window._kernels import BUCKETS, Words
from seqrisk.taggers.window._products import Rows, block, every_row, without_faint
from seqrisk.taggers.window.contexts import neighbours
from seqrisk.taggers.window.lexicon import BACK_OFF, Lexicon, positions
from seqrisk.taggers.window.spelling import Feature, Spelling

STEPS = (0, -1, 1, -2, 2)  # The window. Further from its centre, less of each word is read.
NO_FEATURE = -1
EDGE, BLANK = 0, 1  # The first rows of every table: outside the sentence, and a hidden word.
RESERVED = 2

_EMBEDDED = (
    *(Feature.WORD, Feature.SHAPE, Feature.SUFFIX_3),  # Also of the next and the previous word.
    *(
        Feature.SUFFIX_1,
        Feature.SUFFIX_2,
        Feature.ENDING_4,
        Feature.PREFIX_2,
        Feature.PREFIX_3,
        Feature.LENGTH,
    ),
)
_TELLING = np.isin(_EMBEDDED, (Feature.SUFFIX_3, Feature.ENDING_4, Feature.PREFIX_3))
_FREQUENT = 8  # A word this frequent is given away by its longer affixes.


class Descriptions(NamedTuple):
    """The parts of each word's row in the table."""

    features: Ints
    known: Rows  # The tags that it had, in any case.
    guessed: Rows
    shape: Rows
    contexts: Rows  # The far steps of the window do not read this, or what follows.
    form: Rows  # The tags that it had as written. Only the centre reads these last three.
    stem: Rows
    counts: Rows


def describe(keys: Keys, lexicon: Lexicon, shapes: Keys, contexts: Rows) -> Descriptions:
    as_form, as_word = (lexicon.occurrences(keys, f) for f in (Feature.FORM, Feature.WORD))
    counts = np.column_stack([np.log1p(as_form) / 3, np.log1p(as_word) / 3, as_word > 0])
    one_hot = without_faint(np.eye(len(shapes) + 1, dtype=np.float32))
    features = embedded(keys, BUCKETS)
    features[as_word == 0, 0] = NO_FEATURE
    return Descriptions(
        features,
        lexicon.known(keys, Feature.WORD),
        lexicon.guessed(keys),
        (one_hot, positions(shapes, keys[:, Feature.SHAPE])),
        contexts,
        lexicon.known(keys, Feature.FORM),
        lexicon.known(keys, Feature.STEM),
        every_row(without_faint(counts)),
    )


def drop_out(words: Descriptions, keys: Keys, lexicon: Lexicon) -> Descriptions:
    """Describe the same words as if they had never been labelled, only seen in use."""
    frequent, (guesses, rows) = lexicon.occurrences(keys) >= _FREQUENT, words.guessed
    vague, vague_rows = lexicon.guessed(keys[frequent], BACK_OFF[:2])
    rows, features = rows.copy(), words.features.copy()
    rows[frequent] = len(guesses.starts) - 1 + vague_rows
    features[:, 0] = features[np.ix_(frequent, _TELLING)] = NO_FEATURE
    nothing = np.full(len(keys), -1)
    no_tags, no_counts = (guesses, nothing), (words.counts[0], nothing)
    guessed = block([[every_row(guesses)], [every_row(vague)]]), rows
    return words._replace(
        features=features,
        known=no_tags,
        guessed=guessed,
        form=no_tags,
        stem=no_tags,
        counts=no_counts,
    )


def table(parts: Sequence[Descriptions]) -> Words:
    """Return the reserved rows, followed by those of each part."""
    reserved = np.full((RESERVED, len(_EMBEDDED)), NO_FEATURE, dtype=np.int32)
    reserved[:, 0] = EDGE, BLANK
    features, bands = [part.features for part in parts], [part[1:] for part in parts]
    values = block([[(own, np.full(RESERVED, -1)) for own, _ in bands[0]], *bands])
    _, _, far, near, *_, centre = np.cumsum([own.width for own, _ in bands[0]])
    return Words(values, np.vstack([reserved, *features]), np.array([centre, near, near, far, far]))


def embedded(keys: Keys, buckets: int) -> Ints:
    """Return (V, 9) the buckets of the features that have embeddings: word, shape, and the rest."""
    return (keys.take(_EMBEDDED, axis=1) % np.uint64(buckets)).astype(np.int32)


def windows(text: Corpus) -> Ints:
    """Return (T, 5) the table rows around each token, in a table of the text's vocabulary."""
    words = np.column_stack([neighbours(text, step) for step in STEPS])
    return np.where(words == len(text.vocabulary), EDGE, words + RESERVED).astype(np.int64)


def sentence_style(text: Corpus, spelling: Spelling) -> Floats32:
    """Return (T, 6) the style of each token's sentence."""
    return np.repeat(style_by_sentence(text.word_ids, text.offsets, spelling), text.lengths, axis=0)


def style_by_sentence(word_ids: Ints, offsets: Ints, spelling: Spelling) -> Floats32:
    """Return (S, 6) how each sentence uses capitals, how short it is, and a constant."""
    starts = offsets[:-1]
    capitalised, lower, shouted = (
        np.add.reduceat(flags[word_ids], starts, dtype=np.int64)
        for flags in (spelling.capitalised, spelling.lower, spelling.shouted)
    )
    words = capitalised + lower + 1
    columns = (capitalised == 0, capitalised / words, shouted / words)
    rest = (spelling.lower[word_ids[starts]], 1 / np.diff(offsets), np.ones(len(starts)))
    return np.column_stack(columns + rest).astype(np.float32)

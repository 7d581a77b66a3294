"""What the network is shown: a row for each word type, and a few numbers for each token."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.arrays import offsets_from, sequence_of
from seqrisk._base.types import Floats32, Ints, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.window._kernels import BUCKETS, Words
from seqrisk.taggers.window._products import Sparse, without_faint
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
_FAINT = 1 / 20  # A smaller input counts as 0. Shares enter as roots, so that is one in 400.
_DESCRIBED = 1 << 19  # Words times tags, at once.
_FREQUENT = 8  # A word this frequent is given away by its longer affixes.


@dataclass(frozen=True, slots=True, eq=False)
class Descriptions:
    """`Words` before their faint values are dropped."""

    values: Floats32
    features: Ints
    widths: Ints

    def sparse(self) -> Words:
        return Words(token_table(self.values), self.features, self.widths)


def table(parts: Sequence[Words]) -> Words:
    """Return the reserved rows, followed by those of each part."""
    reserved = np.full((RESERVED, len(_EMBEDDED)), NO_FEATURE, dtype=np.int32)
    reserved[:, 0] = EDGE, BLANK
    starts, columns, values, widths = zip(*(part.values for part in parts), strict=True)
    sizes = np.concatenate([np.zeros(RESERVED, np.int64), *map(np.diff, starts)])
    joined = Sparse(offsets_from(sizes), np.concatenate(columns), np.concatenate(values), widths[0])
    return Words(joined, np.vstack([reserved, *(part.features for part in parts)]), parts[0].widths)


def token_table(values: Floats32) -> Sparse:
    """Return each token's own inputs, such as its sentence's style."""
    return without_faint(values, _FAINT)


def describe(keys: Keys, lexicon: Lexicon, shapes: Keys, contexts: Floats32) -> Descriptions:
    """Put side by side each word's known tags, guessed tags, shape and contexts."""
    n_tags = lexicon.tally.rows.shape[1]
    far = 2 * n_tags + len(shapes) + 1
    near = far + contexts.shape[1]
    values = np.zeros((len(keys), near + 2 * n_tags + 3), np.float32)

    def put_shares(feature: Feature, weight: float, first: int) -> Floats32:
        counts = lexicon.counts(keys, feature)
        totals, rows = counts.sum(axis=1), sequence_of(counts.indptr)
        values[rows, first + counts.indices] = np.sqrt(counts.data / (totals[rows] + weight))
        return totals

    as_word, as_form = put_shares(Feature.WORD, 0.5, 0), put_shares(Feature.FORM, 0.5, near)
    put_shares(Feature.STEM, 1.0, near + n_tags)
    np.sqrt(lexicon.guess(keys), out=values[:, n_tags : 2 * n_tags])
    values[np.arange(len(keys)), 2 * n_tags + positions(shapes, keys[:, Feature.SHAPE])] = 1
    values[:, far:near] = contexts
    values[:, -3:] = np.column_stack([np.log1p(as_form) / 3, np.log1p(as_word) / 3, as_word > 0])
    features = embedded(keys, BUCKETS)
    features[as_word == 0, 0] = NO_FEATURE
    return Descriptions(values, features, np.array([values.shape[1], near, near, far, far]))


def embedded(keys: Keys, buckets: int) -> Ints:
    """Return (V, 9) the buckets of the features that have embeddings: word, shape, and the rest."""
    return (keys.take(_EMBEDDED, axis=1) % np.uint64(buckets)).astype(np.int32)


def runs(n_words: int, lexicon: Lexicon) -> list[slice]:
    """Cut a vocabulary into runs whose descriptions take bounded memory."""
    size = _DESCRIBED // lexicon.tally.rows.shape[1]
    return [slice(start, start + size) for start in range(0, n_words, size)]


def drop_out(words: Descriptions, keys: Keys, lexicon: Lexicon) -> Descriptions:
    """Describe the same words, in place, as if they had never been labelled, only seen in use."""
    frequent, n_tags = lexicon.occurrences(keys) >= _FREQUENT, lexicon.tally.rows.shape[1]
    values, features = words.values, words.features.copy()
    values[:, :n_tags] = values[:, words.widths[1] :] = 0
    values[frequent, n_tags : 2 * n_tags] = np.sqrt(lexicon.guess(keys[frequent], BACK_OFF[:2]))
    features[:, 0] = features[np.ix_(frequent, _TELLING)] = NO_FEATURE
    return Descriptions(values, features, words.widths)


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

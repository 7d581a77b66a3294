"""Co-training: a word's spelling and its neighbours each label the text for the other."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from sklearn.naive_bayes import MultinomialNB

from seqrisk._base.interning import intern
from seqrisk._base.types import Floats, Ints, Matrix
from seqrisk.adaptation.soft_labels import is_known, normalised
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.taggers.linear.templates import shape
from seqrisk.twoview import CoTraining

_SURE = 0.9  # The tagger's own tags seed both views where it is at least this sure.
_ROUNDS = 3
_SMOOTHING = 0.1
_SAY = 0.25  # The views' exponent in the product with the tagger: naive Bayes is too sure.


def co_trained(text: Corpus, own: Floats, tags: Sequence[str], old: Corpus | None) -> Floats:
    """Return (T, K) the tagger's marginals `own`, revised by the views. `old` is labelled text."""
    labels = np.where(own.max(axis=1) >= _SURE, own.argmax(axis=1), UNLABELLED)
    if old is not None:
        text, given = Corpus.join([text, old.without_tags()]), old.tags_in(tags)
        labels = np.append(labels, np.where(is_known(given, len(tags)), given, UNLABELLED))
    seeded = np.unique(labels[labels != UNLABELLED])
    if len(seeded) < 2:
        return own
    features, boundary = _views(text)
    learner = CoTraining(
        MultinomialNB(alpha=_SMOOTHING),
        (slice(boundary), slice(boundary, None)),
        rounds=_ROUNDS,
        class_prior=own.sum(axis=0)[seeded] + 1,
    ).fit(features, labels)
    views = np.zeros_like(own)
    views[:, seeded] = learner.predict_proba(features[: len(own)])
    return normalised(own * normalised(views) ** _SAY)


def _views(text: Corpus) -> tuple[Matrix, int]:
    """Return one-hot features of each token, and the column at which those of its context begin."""
    lower = [word.lower() for word in text.vocabulary]
    shapes = [shape(word) for word in text.vocabulary]
    endings = [form[:1] + word[-3:] for form, word in zip(shapes, lower, strict=True)]
    word, form, ending = (intern(names)[1][text.word_ids] for names in (lower, shapes, endings))
    own = [word, form, ending]
    columns = own + [_neighbour(ids, text.offsets, step) for ids in own[:2] for step in (-1, 1)]
    starts = np.cumsum([0] + [ids.max() + 1 for ids in columns])
    indices = (np.column_stack(columns) + starts[:-1]).ravel()
    rows = np.arange(0, len(indices) + 1, len(columns))
    return csr_array((np.ones(len(indices)), indices, rows)), int(starts[len(own)])


def _neighbour(ids: Ints, offsets: Ints, step: int) -> Ints:
    """Return 1 + the id of the previous or next token, and 0 beyond the sentence."""
    shifted = np.roll(ids, -step) + 1
    shifted[offsets[:-1] if step < 0 else offsets[1:] - 1] = 0
    return shifted

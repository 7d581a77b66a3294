"""Which documents to read first, and how many missed entities are left after reading them.

An entity is missed here if some word of it lies outside the predicted spans, and so would leak.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.alignment import continues_document
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import Entities, entities, roles
from seqrisk.estimation.confidences import Coverage, Output
from seqrisk.estimation.posterior import Posterior
from seqrisk.estimation.result import Review
from seqrisk.estimation.sampling import wilson_interval
from seqrisk.taggers.protocol import reorder_columns

_READ = (0.1, 0.2, 0.3, 0.5, 0.75)
_LEAST_DOCUMENTS, _LEAST_MISSED = 10, 5
# Documents are ranked in bins of their expected missed entities, so memory does not grow with them.
_EDGES = np.geomspace(1e-6, 1e6, 600)


def expected_missed(coverage: Coverage, marked: Bools) -> Floats:
    """Return (T, types) the expected entities whose first word outside (T,) `marked` is this one.

    After an unmarked word the entity must start here; after a marked one it may also run on.
    """
    follows_a_mark = np.append(False, marked[:-1])[:, None]
    return np.where(follows_a_mark, coverage.inside, coverage.starts) * ~marked[:, None]


def rated(tagged: Corpus, posterior: Posterior) -> Corpus:
    """Return the tagged batch with each tag's confidence, and the errors expected at each token."""
    right, output = posterior.confidences, posterior.confidences.output
    tagged = replace(tagged, confidences=posterior.confidence)
    if not output.entities.types:
        return replace(tagged, errors=(1 - right.tokens) * output.counted)
    coverage = Coverage.of(output.tags, posterior.pooled, output.offsets)
    return _with_errors(tagged, coverage, right.starts, output.entities, right.entities)


def rated_by(tagged: Corpus, coverage: Coverage, exact: bool) -> Corpus:
    """The same for entities, from probabilities that no estimate of the whole batch has moved."""
    spans = entities(tagged.tagset, tagged.tags_in(tagged.tagset), tagged.offsets)
    right = _over(coverage, spans.types).probability(spans, exact).clip(0, 1)
    confidences = np.maximum(1 - coverage.inside.sum(axis=1), 0)
    confidences[_is_marked(tagged)] = np.repeat(right, spans.end - spans.start)
    tagged = replace(tagged, confidences=confidences)
    return _with_errors(tagged, coverage, coverage.starts, spans, right)


def _with_errors(
    tagged: Corpus, coverage: Coverage, starts: Floats, spans: Entities, right: Floats
) -> Corpus:
    """The errors at a token are E[predicted + true - 2 right] of the entities that start there."""
    errors = starts.sum(axis=1)
    errors[spans.start] += 1 - 2 * right
    missed = expected_missed(_over(coverage, roles(tagged.tagset).types), _is_marked(tagged))
    return replace(tagged, errors=errors, missed=missed)


def _over(coverage: Coverage, types: tuple[str, ...]) -> Coverage:
    columns = (
        reorder_columns(c, coverage.types, types) for c in (coverage.inside, coverage.starts)
    )
    return Coverage(types, *columns)


def _is_marked(tagged: Corpus) -> Bools:
    return roles(tagged.tagset).type[tagged.tags_in(tagged.tagset)] >= 0


def ranks(batch: Corpus, output: Output, coverage: Callable[[], Coverage]) -> tuple[Ints, Ints]:
    """Return how many documents fall into each bin, the highest to be read first, and (S,) bins."""
    if not output.entities.types:
        return np.zeros(0, np.int64), np.zeros(len(batch), np.int64)
    missed = expected_missed(coverage(), roles(output.tags).type[output.best] >= 0)
    counted = [type not in output.conventions.ignore for type in output.entities.types]
    starts = ~continues_document(batch)
    bins = _EDGES.searchsorted(np.add.reduceat(missed @ counted, batch.offsets[:-1][starts]))
    return np.bincount(bins, minlength=len(_EDGES) + 1), bins[np.cumsum(starts) - 1]


def curve(
    documents: Ints, bins: Sequence[Counter[int]], missed: Floats, weight: Floats, level: float
) -> list[Review]:
    """Estimate the share of missed entities that is left, for some shares of documents read.

    Args:
        documents: how many the text has in each bin.
        bins: for each of n labelled sentences, the bins of the documents that have it.
        missed: (n,) its missed entities, and `weight` how many sentences it stands for.
    """
    if documents.sum() < _LEAST_DOCUMENTS or np.count_nonzero(missed * weight) < _LEAST_MISSED:
        return []
    mass, rows = missed * weight, []
    size = mass.sum() ** 2 / (mass @ mass)  # Kish's effective sample size.
    for read in _READ:
        below = np.cumsum(documents) - documents
        unread = np.clip(((1 - read) * documents.sum() - below) / np.maximum(documents, 1), 0, 1)
        left = [np.average(unread[list(own)], weights=list(own.values())) for own in bins]
        share = wilson_interval(min(1.0, float(np.average(left, weights=mass))), size, level)
        rows.append(Review(read, share.value, share.low, share.high))
    return rows

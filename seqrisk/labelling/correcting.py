"""Change a tagger's output where the judge expects that to help."""

from dataclasses import replace

import numpy as np

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.schemes import roles
from seqrisk.estimation.confidences import Confidences
from seqrisk.estimation.posterior import Posterior

# What it costs, in right entities, to leave a word of a true entity outside all spans. On new text
# a judge takes too many unknown names for plain words, and the name then leaks.
_UNCOVERING = 2.0


def corrected(posterior: Posterior) -> Posterior:
    """Return the posterior whose confidences are those of the corrected tags."""

    def rated(best: Ints) -> Confidences:
        return Confidences.under(posterior.pooled, replace(posterior.confidences.output, best=best))

    old, new = posterior.confidences, rated(posterior.best)
    if old.output.entities.types:
        new = rated(np.where(_gains(old, new, posterior.pooled), posterior.best, old.output.best))
    return replace(posterior, confidences=new)


def _gains(old: Confidences, new: Confidences, pooled: Floats) -> Bools:
    """Return (T,) where the new entities are expected to be better than the old.

    Each run of words that either marks is decided as a whole, so no span is cut. An entity that is
    right with probability p raises F1 in proportion to p - F1 / 2.
    """
    is_inside = roles(old.output.tags).type[:-1] >= 0
    before, after = is_inside[old.output.best], is_inside[new.output.best]
    opens = np.append(True, ~(before | after)[:-1])
    opens[old.output.offsets[:-1]] = True
    run = np.cumsum(opens) - 1
    half_f1 = old.entities.sum() / max(len(old.entities) + old.starts.sum(), 1e-9)

    gain = -_UNCOVERING * (before & ~after) * (pooled @ is_inside)
    gain[new.output.entities.start] += new.entities - half_f1
    gain[old.output.entities.start] -= old.entities - half_f1
    return np.bincount(run, gain)[run] > 0

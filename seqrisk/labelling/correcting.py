"""Change a tagger's output where the judge expects that to help."""

from dataclasses import replace

from seqrisk.estimation.confidences import Confidences
from seqrisk.estimation.posterior import Posterior


def corrected(posterior: Posterior) -> Posterior:
    """Return the posterior whose confidences are those of the corrected tags."""
    output = replace(posterior.confidences.output, best=posterior.best)
    return replace(posterior, confidences=Confidences.under(posterior.pooled, output))

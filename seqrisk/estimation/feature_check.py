"""The warning for a CRF that is given other features than it was trained on."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat, Result
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.items import ItemFeatures
from seqrisk.taggers.linear.mismatch import mismatch
from seqrisk.taggers.mapped import unmapped
from seqrisk.taggers.protocol import Tagger


def feature_caveats(
    tagger: Tagger, text: Iterable[Corpus], dev: Corpus | None = None, train: Corpus | None = None
) -> list[Caveat]:
    """Look at the first batch of `text`, and only if the features are the user's own."""
    model = unmapped(tagger)
    if not isinstance(model, CRF) or not isinstance(model.features, ItemFeatures):
        return []
    found = mismatch(model, next(iter(text)), train)
    if not found and dev is not None:
        found = mismatch(model, dev)
    return [Caveat("features-differ", found)] if found else []


def checked_for(evidence: Evidence) -> Callable[[Result], Result]:
    """Check the features now, and return a function that adds any warning to a result."""
    found = feature_caveats(evidence.tagger, evidence.text.batches(), evidence.dev, evidence.train)
    return lambda result: replace(result, warnings=[*found, *result.warnings])

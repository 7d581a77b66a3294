"""Tell whether a tagger was trained on a labelled text, from how it does there.

Being far better than the judge is no sign of it. Two things are: making next to no errors, and
making fewer than its own probabilities foretell. A penalty keeps a model unsure of its training
text, while on any other it is about calibrated, or too sure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from seqrisk._base.types import AnyFloats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.posterior import best_valid_tags
from seqrisk.estimation.sampling import metric_names
from seqrisk.taggers.protocol import Tagger

_NEAR_PERFECT = {"f1": 0.03, "accuracy": 0.01}  # Annotators differ by more.
# Its errors, as a share of the judge's.
_AHEAD, _WELL_AHEAD, _FAR_AHEAD, _OUT_OF_SIGHT = 0.8, 0.6, 0.3, 0.15
_TIMID = 0.55  # Its errors, as a share of those that it foretells.
_TELLING_ERRORS = 20


@dataclass(frozen=True, slots=True)
class Showing:
    """How a tagger does on a labelled text."""

    metric: str
    errors: float  # 1 less the score.
    trials: float
    surprise: float  # Its wrong tags, over those that it foretells; infinite if that is unknown.

    @classmethod
    def of(
        cls,
        text: Corpus,
        tags: Sequence[str],
        best: Ints,
        probabilities: AnyFloats | None,
        conventions: Conventions,
    ) -> "Showing":
        compared, metric = compare(text, tags, best, conventions), metric_names(tags)[0]
        counts, foretold = compared.total(), 0.0
        if probabilities is not None and counts.tokens:
            doubts = 1 - probabilities[np.arange(len(best)), best][compared.counted]
            foretold = float((doubts - np.quantile(doubts, 0.1)).sum())  # Less any smoothing.
        wrong = counts.tokens - counts.correct
        surprise = wrong / foretold if foretold >= _TELLING_ERRORS else inf
        return cls(metric, 1 - getattr(counts, metric), counts.trials(metric), surprise)

    @classmethod
    def of_posterior(
        cls, text: Corpus, tags: Sequence[str], posterior: AnyFloats, conventions: Conventions
    ) -> "Showing":
        best = best_valid_tags(tags, posterior, text.offsets)
        return cls.of(text, tags, best, posterior, conventions)

    @property
    def is_suspect(self) -> bool:
        return self.surprise < _TIMID or self.errors < _NEAR_PERFECT[self.metric]

    def betrays_training(self, judge: "Showing", is_named_train: bool = False) -> bool:
        """Compare it with a judge that has not learned the text.

        Args:
            is_named_train: the user called it the training text, so less is needed.
        """
        if judge.errors * judge.trials < _TELLING_ERRORS:
            return False
        share = self.errors / judge.errors
        if self.surprise < (1 if is_named_train else _TIMID):
            return share < (_AHEAD if is_named_train else _WELL_AHEAD)
        if self.is_suspect or (is_named_train and self.surprise == inf):
            return share < _FAR_AHEAD
        return is_named_train and share < _OUT_OF_SIGHT


def is_model(tagger: Tagger) -> bool:
    """The probabilities of a function or a file may be any numbers, such as a prompt's say-so."""
    return not (tagger.is_costly or tagger.is_stored)


def independence(tags: Sequence[str], gold: Ints, tagged: Ints, judged: Ints) -> float:
    """Return P(the tagger is right | the judge is wrong), over that where the judge is right.

    It is near 0 for a tagger that learned what the judge did, and 1 for one that errs at random.
    Tokens outside entities are left out.
    """
    rows = (gold >= 0) & (gold < len(tags))
    if is_entity_tagset(tags) and "O" in tags:
        rows &= gold != tags.index("O")
    cells = np.bincount((2 * (judged == gold) + (tagged == gold))[rows], minlength=4)
    alone = (cells[1] + 0.5) / (cells[:2].sum() + 2)  # Beside a flawless judge, it adds little.
    together = (cells[3] + 1) / (cells[2:].sum() + 2)
    return float(min(alone / together, 1))

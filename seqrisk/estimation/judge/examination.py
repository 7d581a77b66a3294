"""What the judge makes of each token of a batch, to be added up for the whole or for slices."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.groups import Groups
from seqrisk._base.ragged import sums_by
from seqrisk._base.types import Floats, Ints
from seqrisk.estimation.judge.breakage import ClearCases
from seqrisk.estimation.judge.calibration import Expectation
from seqrisk.estimation.judge.posterior import Posterior
from seqrisk.estimation.judge.statistics import Summary, Totals
from seqrisk.estimation.repeats import Repeats
from seqrisk.estimation.shift import Profile, WordKinds
from seqrisk.panel.confidences import Confidences

_LEAST = 1e-12


@dataclass(frozen=True, slots=True, eq=False)
class Examination:
    posterior: Posterior
    judge: Confidences  # These four are as in `Expectation`.
    pool: Confidences
    tagger: Confidences
    losses: list[Floats]  # (T,) the judge's, and the pool's
    clear: Ints  # (T,) `clear_tags`
    words: WordKinds

    def whole(self) -> Totals:
        return self._totals(Groups.of(self.posterior.text.offsets))[0]

    def summaries(self, groups: Groups) -> list[Summary]:
        batch, right = self.posterior.text, self.posterior.confidences
        output, starts = right.output, right.starts.sum(axis=1)
        starts[output.entities.start] += 1
        repeats = Repeats.of(batch, np.add.reduceat(starts, batch.offsets[:-1]), groups)
        predicted = groups.table(output.best[output.counted], len(output.tags), output.counted)
        owners = np.where(output.counted, groups.of_token, groups.count)
        expected = sums_by(owners, self.posterior.pooled, groups.count + 1)[:-1]
        return list(map(Summary, self._totals(groups), repeats, np.stack([predicted, expected], 1)))

    def _totals(self, groups: Groups) -> list[Totals]:
        batch, output = self.posterior.text, self.pool.output
        counts = [model.expected(groups) for model in (self.judge, self.pool, self.tagger)]
        expected = map(Expectation, *counts, *map(groups.sums, self.losses), groups.sums())
        clear = ClearCases.of(self.clear, batch.word_ids, output, groups)
        return list(map(Totals, expected, clear, Profile.of(batch, self.words, groups)))


def cross_entropies(models: list[Floats], given: Floats | None) -> list[Floats]:
    """Return (T,) the log loss of the `given` probabilities under each model, or else NaN.

    Tags that the tagger lacks are left out, as they are from the log loss itself.
    """
    if given is None:
        return [np.full(len(model), np.nan) for model in models]
    logs = np.maximum(given, _LEAST)
    np.log(logs, out=logs)
    return [-np.einsum("tk,tk->t", model[:, : logs.shape[1]], logs) for model in models]

"""What the labels are expected to say, token by token. A poor forecast only costs precision."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.claims import Claims, claims
from seqrisk.taggers.protocol import PlainTagging, Tagger, Tagging

if TYPE_CHECKING:
    from seqrisk.estimation.judge import JudgeEstimator


@dataclass(frozen=True, slots=True, eq=False)
class Forecaster:
    """Asks the judge if there is one, else the tagger's confidence, else believes the tagger."""

    tagger: Tagger
    judge: "JudgeEstimator | None"
    conventions: Conventions

    def __call__(self, batch: Corpus) -> tuple[Ints, Floats]:
        """Return (T,) the predicted tags, and (T, 6) expected contributions to `Counts`.

        An entity counts at its first token.
        """
        tagging = self.tagger.run(batch)
        claimed = self._claims(batch, tagging)
        counted = ~self.conventions.ignored(self.tagger.tags)[tagging.best]
        predicted, right = np.zeros((2, batch.n_tokens))
        predicted[claimed.predicted.start], right[claimed.predicted.start] = 1, claimed.entities
        columns = counted, counted * claimed.tokens, predicted, right, claimed.starts, right
        return tagging.best, np.column_stack(columns).astype(np.float64)

    def total(self, batch: Corpus) -> Floats:
        return self(batch)[1].sum(axis=0)

    def _claims(self, batch: Corpus, tagging: Tagging) -> Claims:
        if self.judge is not None:
            review = self.judge.review(batch, tagging)
            return Claims(
                review.token_right, review.entities, review.entity_right, review.entity_starts
            )
        tags = self.tagger.tags
        if tagging.probabilities is None and tagging.spans is None:
            tagging = PlainTagging(tagging.best, np.eye(len(tags))[tagging.best])
        return claims(tags, tagging.best, tagging, batch.offsets, self.conventions)

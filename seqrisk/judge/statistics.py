"""What a batch adds to the judge's estimate. Its size does not grow with the text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.arrays import Additive, Groups, sums_by
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.confidences import Confidences
from seqrisk.estimation.posterior import Posterior
from seqrisk.estimation.result import Disagreement
from seqrisk.estimation.tables import LISTED_WORDS, ErrorTables
from seqrisk.judge.breakage import ClearCases
from seqrisk.judge.rates import Comparison
from seqrisk.judge.repeats import Repeats
from seqrisk.judge.shift import Profile, WordKinds

MODELS = ("judge", "pool", "tagger")  # Under which the tagger's score is expected.
_KEPT = 2000  # A word's count leaves out batches in which it was not among these.
_LEAST = 1e-12


@dataclass(frozen=True, slots=True, eq=False)
class Dissent:
    differing: Ints  # (members,) tokens on which each differs from the tagger
    words: Counter[tuple[str, ...]]  # A word, the tagger's tag and then each member's.

    @classmethod
    def of(cls, batch: Corpus, tags: Sequence[str], best: Ints, votes: Sequence[Ints]) -> "Dissent":
        """Take (T,) the tagger's tags and each member's. One member alone is never split."""
        given = np.column_stack(votes)
        split = (given != given[:, :1]).any(axis=1)
        rows = np.column_stack([batch.word_ids[split], best[split], given[split]])
        counted = Counter(map(tuple, rows.tolist())).most_common(_KEPT)
        words = {
            (batch.vocabulary[word], *(tags[k] for k in said)): n for (word, *said), n in counted
        }
        return cls((given != best[:, None]).sum(axis=0), Counter(words))

    def __add__(self, other: "Dissent") -> "Dissent":
        words = (self.words + other.words).most_common(2 * _KEPT)
        return Dissent(self.differing + other.differing, Counter(dict(words)))

    def listed(self, names: Sequence[str]) -> list[Disagreement]:
        return [
            Disagreement(word, count, predicted, dict(zip(names, said, strict=True)))
            for (word, predicted, *said), count in self.words.most_common(LISTED_WORDS)
        ]


@dataclass(frozen=True, slots=True, eq=False)
class Statistics(Additive):
    """Sums over one group of sentences: a slice, or the whole text."""

    expected: Floats  # (3, 6) the tagger's `Counts`, were the true tags drawn from each of `MODELS`
    losses: Floats  # (2,) its log loss under the judge and the pool; NaN without probabilities
    tags: Floats  # (2, K) how often each was predicted, and how often the pool expects it
    rates: Floats  # (len(RATES), 2) how many cases there are, and how many are wrong
    scored: int  # Sentences for which the tagger gave probabilities, of tags or of spans.
    clear: ClearCases
    profile: Profile
    repeats: Repeats
    inflation: float = 0.0  # Tokens, times what `subsampling` adds to their design effect.
    tables: ErrorTables | None = None  # These two are kept for the whole text only.
    dissent: Dissent | None = None

    def counts(self, model: str) -> Counts:
        return Counts(*self.expected[MODELS.index(model)].tolist())


@dataclass(frozen=True, slots=True, eq=False)
class Judgement:
    """What the judge makes of each token of a batch."""

    posterior: Posterior
    judge: Confidences  # In its own output.
    confidences: Sequence[Confidences]  # Under each of `MODELS`.
    losses: Sequence[Floats]  # (T,) under the judge, and under the pool
    clear: Ints  # (T,) `clear_tags`
    words: WordKinds

    def sums(self, groups: Groups | None = None) -> list[Statistics]:
        """Add up each group's tokens. Every array below has a row for each group."""
        batch, right = self.posterior.text, self.posterior.confidences
        groups, output = groups or Groups.of(batch.offsets), right.output
        expected = np.stack([model.expected(groups) for model in self.confidences], axis=1)
        losses = np.column_stack([groups.sums(loss) for loss in self.losses])
        predicted = groups.table(output.best[output.counted], len(output.tags), output.counted)
        owners = np.where(output.counted, groups.of_token, groups.count)
        true = sums_by(owners, self.posterior.pooled, groups.count + 1)[:-1]
        starts = right.starts.sum(axis=1)
        starts[output.entities.start] += 1
        is_scored = self.confidences[2] is not right
        return list(
            map(
                Statistics,
                expected,
                losses,
                np.stack([predicted, true], axis=1),
                Comparison(batch, output, self.judge, self.clear, self.words.known).rates(groups),
                (np.bincount(groups.of_sentence) * is_scored).tolist(),
                ClearCases.of(self.clear, batch.word_ids, output, groups),
                Profile.of(batch, self.words, groups),
                Repeats.of(batch, np.add.reduceat(starts, batch.offsets[:-1]), groups),
            )
        )


def cross_entropies(models: list[Floats], given: Floats | None) -> list[Floats]:
    """Return (T,) the log loss of the `given` probabilities under each model, or else NaN.

    Tags that the tagger lacks are left out, as they are from the log loss itself.
    """
    if given is None:
        return [np.full(len(model), np.nan) for model in models]
    logs = np.maximum(given, _LEAST)
    np.log(logs, out=logs)
    return [-np.einsum("tk,tk->t", model[:, : logs.shape[1]], logs) for model in models]

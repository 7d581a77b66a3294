"""The labels that a model learns, and its gain on those held out, or by cross-fitting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, option
from seqrisk._base.types import Ints
from seqrisk.adaptation.report import Gain
from seqrisk.corpus.corpus import Corpus, mix
from seqrisk.estimation.learned import Learned
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Metric
from seqrisk.io.sources import FileOptions, Source
from seqrisk.labelling import Graded, Labels, Rounds, hold_out, read_labels
from seqrisk.labelling.inference import correct
from seqrisk.taggers.protocol import PlainTagging, Tagger

_LEVEL = 0.9


@dataclass(frozen=True, slots=True, eq=False)
class Supervision:
    """All the labels that were given, and the part of them to learn."""

    given: Labels
    learned: Labels
    record: Mapping[str, Any]  # For the new model's lineage.
    folds: int | None = None

    @classmethod
    def of(
        cls,
        source: Source,
        share: float | None,
        evidence: Evidence,
        options: FileOptions,
        folds: int | None = None,
    ) -> "Supervision":
        """Read the labels, and hold out this share of them, if any."""
        given = read_labels(source, evidence, options)
        lineage = evidence.tagger.lineage
        if folds:  # Refuse now what could not be graded after all the training.
            Rounds.of(given, [Learned.of(lineage)], evidence.text)
            if len(np.unique(fold_of(given.corpus, folds, evidence.seed))) < 2:
                raise InputError(f"{option('folds')} needs more labelled sentences than these.")
        if share is None:
            return cls(given, given, given.record(lineage), folds)
        learned, held = hold_out(given, share, Learned.of(lineage), evidence.text, evidence.seed)
        return cls(given, learned, learned.record(lineage, held))

    def gain(
        self, new: Tagger, evidence: Evidence, train: Callable[[Corpus], Tagger] | None = None
    ) -> Gain | None:
        """Compare the new model with the evidence's, if labels were held out or there are folds.

        Args:
            train: for folds. It makes a model as the new one was made, from other labels.
        """
        lineage: Mapping[str, Any] = {"labels": self.record}
        if self.folds and train:
            gold, lineage = self.given.corpus, evidence.tagger.lineage
            fold = fold_of(gold, self.folds, evidence.seed)
            models = [
                train(gold.select(fold != k)) if k in fold else new for k in range(self.folds)
            ]
            new = CrossFitted(new.tags, models, evidence.seed)
        elif self.learned is self.given:
            return None
        rounds = Rounds.of(self.given, [Learned.of(lineage)], evidence.text)
        before = Graded.of(evidence, rounds)
        after = Graded.of(replace(evidence, tagger=new), rounds)
        if self.folds:
            before, after = _for_fresh_text(before), _for_fresh_text(after)
        metric, lead = before.metric_names[0], after.lead_over(before, _LEVEL)
        score = Metric(*map(float, after.unlearned.interval(metric, _LEVEL)))
        if self.folds:
            # The folds' models lack a share of the labels. That share adds to the gain, but no
            # more than in proportion, since each further label teaches less.
            more = max(lead.high, 0) / (self.folds - 1)
            lead, score = (replace(m, high=min(m.high + more, 1.0)) for m in (lead, score))
        about = metric, _LEVEL, rounds.sampled_tokens, before.caveats(), self.folds, score
        return Gain(lead.value, lead.low, lead.high, *about)


def _for_fresh_text(graded: Graded) -> Graded:
    """Drop the finite population correction: the final model is not run on its own labels."""
    sample = graded.whole.sample
    found = correct(replace(sample, probability=0 * sample.probability), graded.survey.total)
    return replace(graded, unlearned=replace(found, total=graded.unlearned.total))


def fold_of(text: Corpus, folds: int, seed: int) -> Ints:
    """Return (S,) each sentence's fold. Its words alone decide, so its copies have the same."""
    keys = mix(mix(text.keys) + np.uint64(seed % 2**64))
    return (keys % np.uint64(folds)).astype(np.int64)


@dataclass(frozen=True, slots=True, eq=False)
class CrossFitted(Tagger):
    """Gives every sentence, labelled or not, to the model that learned no label of its fold.

    That makes one tagger of the whole text, of which the labels are an unseen sample.
    """

    tags: tuple[str, ...]
    models: Sequence[Tagger]
    seed: int

    @property
    def fingerprint(self) -> str:
        return " ".join(model.fingerprint for model in self.models)

    def run(self, batch: Corpus) -> PlainTagging:
        fold = fold_of(batch, len(self.models), self.seed)
        by_fold = {k: self.models[k].run(batch.select(fold == k)) for k in np.unique(fold)}
        order = np.argsort(np.argsort(fold.repeat(batch.lengths), kind="stable"))
        best = np.concatenate([tagging.best for tagging in by_fold.values()])[order]
        given = [t.probabilities for t in by_fold.values() if t.probabilities is not None]
        return PlainTagging(best, np.vstack(given)[order] if len(given) == len(by_fold) else None)

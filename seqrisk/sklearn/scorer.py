"""`label_free_scorer`: let a search choose the settings that suit a new text."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from seqrisk import judge
from seqrisk._base.errors import InputError
from seqrisk.api.inputs import Options, open_inputs, open_models, warn_of_features
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.sampling import metric_names
from seqrisk.io.sources import Source, as_labelled
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.features import BUILT_IN, resolve_features
from seqrisk.taggers.linear.items import ItemFeatures
from seqrisk.taggers.linear.parameters import Parameters
from seqrisk.taggers.loading import as_tagger
from seqrisk.taggers.mapped import mapped

_SCORED_TOKENS = 100_000


def label_free_scorer(
    text: Source, *, metric: str | None = None, **options: Unpack[Options]
) -> Callable[..., float]:
    """Return a `scoring` function: a model's metric on `text`, against the judge's tags.

    The judge is trained once, here. It sees only a candidate's tags, so that none gains by being
    sure of itself. Labels in `text` are not read, and neither is the fold that a search holds out.

    Args:
        text: the new text, as for `seqrisk.estimate`.
        metric: "accuracy", or for entities also "precision", "recall" or "f1", their default.
        **options: `train` is needed: the labelled sentences, with their words. `features` is the
            function that made X, if X is feature dicts. The others are those of `Options`.
    """
    if (source := options.get("train")) is None:
        raise InputError("the judge learns from labelled sentences; give them as `train`.")
    train = as_labelled(source, column=options.get("column"), encoding=options.get("encoding"))
    own = options | {"train": train, "features": None}
    evidence = open_inputs(
        open_models(_undecided(train.tagset), own), text, own, other_columns=True
    )
    known = [name for name in metric_names(evidence.tagger.tags) if name != "log_loss"]
    if metric not in (None, *known):
        raise InputError(f"unknown metric {metric!r} for these tags; choose {', '.join(known)}.")
    sample = evidence.text.sample(_SCORED_TOKENS, evidence.seed)
    features = resolve_features(options.get("features"))
    if isinstance(features, ItemFeatures) and features.function is not None:
        sample = replace(sample, items=list(features.items(sample)))
    evidence = replace(evidence, text=Text.of(sample))
    judged, metric = _judged(evidence), metric or known[0]
    itself = compare(judged, judged.tagset, judged.tags_in(judged.tagset), evidence.conventions)
    if not itself.total().trials(metric):
        raise InputError(f"the judge finds nothing in this text for {metric} to count; give more.")
    return _Scorer(judged, evidence.conventions, metric)


def _judged(evidence: Evidence) -> Corpus:
    fitted, tagger = judge.fit(evidence), evidence.tagger

    def tagged(batch: Corpus) -> Corpus:
        return batch.with_tags(tagger.tags, fitted.posterior(batch, tagger.run(batch)).best)

    return Corpus.join(list(evidence.text.map(tagged, "Tagging")))


def _undecided(tags: tuple[str, ...]) -> CRF:
    """Return a tagger without weights, beside which the judge's opinion stands alone."""
    return CRF(tags, [], Parameters(np.zeros((len(tags) + 2, len(tags)))), BUILT_IN["local"])


@dataclass(frozen=True, eq=False, repr=False)
class _Scorer:
    text: Corpus  # With the judge's tags.
    conventions: Conventions
    metric: str

    def __call__(self, estimator: Any, X: Any = None, y: Any = None) -> float:
        tagger, words = mapped(as_tagger(estimator), self.conventions), self.text.without_tags()
        if not set(tagger.tags) & set(self.text.tagset):
            raise InputError("the model and `train` share no tag; give the text behind X and y.")
        warn_of_features(Evidence(tagger, Text.of(words)))
        compared = compare(self.text, tagger.tags, tagger.run(words).best, self.conventions)
        return float(np.nan_to_num(getattr(compared.total(), self.metric)))

    def __repr__(self) -> str:
        return f"label_free_scorer({self.text!r}, metric={self.metric!r})"

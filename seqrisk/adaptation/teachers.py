"""Teachers. Each is a function from some of the new text to a (T, K) posterior over its tags.

The tags are those of `evidence.tagger`, which has been through the tag map.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from seqrisk import chain
from seqrisk._base.types import Floats
from seqrisk.adaptation.retraining import Model
from seqrisk.adaptation.soft_labels import one_hot
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.judge import JudgeEstimator
from seqrisk.taggers.protocol import Tagger, distribution

Teacher: TypeAlias = Callable[[Corpus], Floats]


def judged(evidence: Evidence, judge: JudgeEstimator, text: Corpus) -> Floats:
    """The judge's posterior, which takes the tagger's own into account."""
    return _by_batch(evidence, partial(_posterior, evidence.tagger, judge), text)


def self_taught(evidence: Evidence, text: Corpus) -> Floats:
    """The tagger's own probabilities, or else its tags."""
    return _by_batch(evidence, partial(_marginals, evidence.tagger), text)


def co_taught(evidence: Evidence, text: Corpus) -> Floats:
    """The tagger's marginals, revised by a word view and a context view that teach each other."""
    from seqrisk.adaptation.cotraining import co_trained

    return co_trained(text, self_taught(evidence, text), evidence.tagger.tags, evidence.train)


def drawn(evidence: Evidence, model: Model, text: Corpus) -> Floats:
    """One path per sentence, drawn from another model, so that its pairs of tags count too."""
    tags, table = evidence.conventions.map_tagset(model.tags)
    path = chain.sample(model.scores(text), np.random.default_rng(evidence.seed))
    return one_hot(table[path], len(tags))


def _by_batch(evidence: Evidence, function: Teacher, text: Corpus) -> Floats:
    spread = replace(evidence.text, shards=Text.of(text).shards)  # On its threads or cluster.
    return np.concatenate(list(spread.map(function, "Teaching")))


def _posterior(tagger: Tagger, judge: JudgeEstimator, batch: Corpus) -> Floats:
    return judge.posterior(batch, tagger.run(batch)).probabilities


def _marginals(tagger: Tagger, batch: Corpus) -> Floats:
    return distribution(tagger.run(batch), tagger.tags, tagger.tags)

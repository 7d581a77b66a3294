"""`tag`: a tagger's output as a corpus, optionally with the judge's confidences or corrections."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.sources import Source
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.options import Inputs, Options
from seqrisk.taggers.protocol import Tagger

if TYPE_CHECKING:
    from seqrisk.estimation.judge import JudgeEstimator


def tag(
    model: Any,
    text: Source,
    *,
    confidence: bool = False,
    correct: bool = False,
    **options: Unpack[Options],
) -> Corpus:
    """Return the text with the tagger's tags; `.tags()` lists them.

    Args:
        confidence: also fill `.confidences`, each tag's calibrated probability of being right.
        correct: give the judge's tags, which are usually better, instead of the tagger's.
    """
    evidence = Inputs(model, options).evidence(text)
    return Corpus.join(list(tagged_batches(evidence, confidence, correct)))


def tagged_batches(evidence: Evidence, confidence: bool, correct: bool) -> Iterator[Corpus]:
    if not (confidence or correct):
        return evidence.text.map(partial(_tagged, evidence.tagger), "Tagging")
    from seqrisk.estimation import judge

    judged = partial(_judged, evidence.tagger, judge.fit(evidence), confidence, correct)
    return evidence.text.map(judged, "Tagging")


def _tagged(tagger: Tagger, batch: Corpus) -> Corpus:
    return batch.with_tags(tagger.tags, tagger.run(batch).best)


def _judged(
    tagger: Tagger, judge: "JudgeEstimator", confidence: bool, correct: bool, batch: Corpus
) -> Corpus:
    tagging = tagger.run(batch)
    posterior = judge.posterior(batch, tagging)
    tagged = batch.with_tags(tagger.tags, posterior.best if correct else tagging.best)
    if not confidence:
        return tagged
    if correct:
        chosen = posterior.probabilities[range(batch.n_tokens), posterior.best]
        return replace(tagged, confidences=chosen)
    return replace(tagged, confidences=posterior.confidence)

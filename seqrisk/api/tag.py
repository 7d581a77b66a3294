"""`tag`: a tagger's output as a corpus, optionally with the judge's confidences or corrections."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

from seqrisk._base.errors import is_of
from seqrisk._base.types import FilePath, Floats
from seqrisk.api.inputs import Options, open_inputs, open_models, warn_of_features
from seqrisk.corpus.alignment import uncut, with_documents
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.confidences import Confidences
from seqrisk.estimation.method import Evidence
from seqrisk.io import writing
from seqrisk.io.documents import Records, in_documents, records
from seqrisk.io.sources import Source
from seqrisk.taggers.protocol import Tagger, Tagging

if TYPE_CHECKING:
    from seqrisk.judge import JudgeEstimator


def tag(
    model: Any,
    text: Source,
    *,
    confidence: bool = False,
    correct: bool = False,
    documents: bool = False,
    output: FilePath | None = None,
    output_format: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return a `Corpus` of the text with the tagger's tags; `.tags()` lists them.

    Args:
        confidence: also fill `.confidences`, each tag's calibrated probability of being right.
        correct: give the judge's tags, which are usually better, instead of the tagger's.
        documents: return a list with a dict for each document instead: its fields, its `text` and
            its `spans`, and with `confidence` its `expected_errors`. Both have `.to_pandas()`.
        output: stream to this file, or to `-`, and return the number of tokens instead.
        output_format: its format, where its extension does not tell.
    """
    streams = output is not None
    if streams:
        writing.output_format(
            None if str(output) == "-" else output, output_format, documents=documents
        )
    models = open_models(model, options, for_entities=documents)
    evidence = open_inputs(models, text, options, forks=streams, verbatim=streams)
    warn_of_features(evidence)
    annotate = annotator(evidence, confidence, correct)
    if streams:
        tags, column = evidence.tagger.tags or ["_"], options.get("column")
        writing.write_tagged(
            evidence.text, annotate, tags, output, output_format, column, documents
        )
        return evidence.text.n_tokens
    batches = evidence.text.map(annotate, "Tagging")
    if not documents:
        return Corpus.join(list(batches))
    found = Records(record for batch in in_documents(batches) for record in records(batch))
    found.labels = cast(Any, text).index if is_of(text, "pandas") else None
    return found


def annotator(evidence: Evidence, confidence: bool, correct: bool) -> Callable[[Corpus], Corpus]:
    """Return the function that tags a batch."""
    if not (confidence or correct):
        return partial(_tagged, evidence.tagger)
    from seqrisk import judge

    return partial(_judged, evidence.tagger, judge.fit(evidence), confidence, correct)


def _tagged(tagger: Tagger, batch: Corpus) -> Corpus:
    return _with_output(batch, tagger, tagger.run(batch))


def _with_output(batch: Corpus, tagger: Tagger, tagging: Tagging) -> Corpus:
    tagged, spans = batch.with_tags(tagger.tags, tagging.best), tagging.document_spans
    if spans is None:
        return tagged
    bare = [[span._replace(score=None) for span in row] for row in spans]
    return uncut(replace(with_documents(tagged), spans=bare), spans)


def _judged(
    tagger: Tagger, judge: "JudgeEstimator", confidence: bool, correct: bool, batch: Corpus
) -> Corpus:
    tagging = tagger.run(batch)
    tagged = _with_output(batch, tagger, tagging)
    posterior = judge.posterior(tagged.without_tags(), tagging)
    if correct:
        tagged = tagged.with_tags(tagger.tags, posterior.best)
    if not confidence:
        return tagged
    if correct:
        corrected = replace(posterior.confidences.output, best=posterior.best)
        posterior = replace(posterior, confidences=Confidences.under(posterior.pooled, corrected))
    errors = _expected_errors(posterior.confidences)
    return replace(tagged, confidences=posterior.confidence, errors=errors)


def _expected_errors(right: Confidences) -> Floats:
    """Return (T,) P(wrong tag); for entities, E[predicted + true - 2 right] that start here."""
    claimed = right.output.entities
    if not claimed.types:
        return (1 - right.tokens) * right.output.counted
    errors = right.starts.sum(axis=1)
    errors[claimed.start] += 1 - 2 * right.entities
    return errors

"""`tag`: a tagger's output, which a judge may rate or correct, a policy extend, and a mask hide."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from seqrisk._base.errors import InputError, is_of, option, warn
from seqrisk._base.types import FilePath
from seqrisk.api.inputs import Options, open_inputs, open_models, warn_of_features
from seqrisk.corpus.alignment import uncut, with_documents
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.io import writing
from seqrisk.io.documents import WRITERS, Records, in_documents, records
from seqrisk.io.sources import Source
from seqrisk.taggers.protocol import Tagger, Tagging

if TYPE_CHECKING:  # Plain tagging loads none of these.
    from seqrisk.api.calibrate import Policy
    from seqrisk.judge import JudgeEstimator
    from seqrisk.labelling.policy.marker import Marker


def tag(
    model: Any,
    text: Source,
    *,
    confidence: bool = False,
    correct: bool = False,
    policy: "Policy | FilePath | None" = None,
    mask: bool = False,
    documents: bool = False,
    output: FilePath | None = None,
    output_format: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return a `Corpus` of the text with the tagger's tags; `.tags()` lists them.

    Args:
        confidence: also fill `.confidences`, each tag's calibrated probability of being right.
        correct: change the tags where the judge expects that to help.
        policy: tag under the thresholds that `calibrate` returned or saved.
        mask: replace each span with `[TYPE]`, in the text and in every other field. It implies
            `documents`, unless the output's format is one of tokens or plain text.
        documents: return a list with a dict for each document instead: its fields, its `text` and
            its `spans`, and with `confidence` its `expected_errors` and `expected_missed`. Both
            have `.to_pandas()`.
        output: stream to this file, or to `-`, and return the number of tokens instead.
        output_format: its format, where its extension does not tell.
    """
    streams, path = output is not None, None if str(output) == "-" else output
    if streams:
        output_format = writing.output_format(path, output_format, documents=documents)
        documents = documents or (mask and output_format in WRITERS)
    if path is not None and Path(path).is_file():
        from seqrisk.labelling.reading import check_unanswered

        check_unanswered(path)
    if policy is not None and correct:
        raise InputError(f"{option('policy')} and {option('correct')} do not go together.")

    models = open_models(model, options, for_entities=documents or mask or policy is not None)
    if policy is not None:
        from seqrisk.api.calibrate import Policy

        policy = Policy.load(policy)
        models, options = policy.matching(models, options)
    evidence = open_inputs(models, text, options, forks=streams, verbatim=streams)
    warn_of_features(evidence)
    if mask and not is_entity_tagset(evidence.tagger.tags or ["O"]):
        raise InputError(f"{option('mask')} hides entities, and this tagger gives other tags.")
    annotate = annotator(evidence, confidence, correct, policy)

    if streams and not mask:
        tags, column = evidence.tagger.tags or ["_"], options.get("column")
        writing.write_tagged(evidence.text, annotate, tags, path, output_format, column, documents)
        return evidence.text.n_tokens
    batches = evidence.text.map(annotate, "Tagging")
    if mask:
        from seqrisk.labelling.policy.masking import masked

        batches = map(masked, in_documents(filter(len, batches)))
    if streams:
        _write_masked(batches, path, output_format, documents)
        return evidence.text.n_tokens
    if not (documents or mask):
        return Corpus.join(list(batches))
    found = Records(record for batch in in_documents(batches) for record in records(batch))
    found.labels = cast(Any, text).index if is_of(text, "pandas") else None
    return found


def annotator(
    evidence: Evidence, confidence: bool, correct: bool, policy: "Policy | None" = None
) -> Callable[[Corpus], Corpus]:
    """Return the function that tags a batch."""
    if policy is not None:
        if drift := policy.drift_of(evidence.text):
            warn(drift)
        return partial(_marked, policy.marker(evidence), confidence)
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
    from seqrisk.labelling import review
    from seqrisk.labelling.correcting import corrected

    tagging = tagger.run(batch)
    tagged = _with_output(batch, tagger, tagging)
    posterior = judge.posterior(tagged.without_tags(), tagging)
    if correct:
        posterior = corrected(posterior)
        tagged = tagged.with_tags(tagger.tags, posterior.confidences.output.best)
    return review.rated(tagged, posterior) if confidence else tagged


def _marked(marker: "Marker", confidence: bool, batch: Corpus) -> Corpus:
    from seqrisk.labelling import review

    reading = marker.read(batch)
    tagged = marker.tagged(batch, reading)
    if not confidence:
        return tagged
    return review.rated_by(tagged, reading.words.pooled, marker.conventions.match == "exact")


def _write_masked(
    batches: Iterable[Corpus], path: FilePath | None, format: str | None, documents: bool
) -> None:
    """Write a record for each document, or tokens, or by default the texts one after another."""
    if format not in (None, "text"):
        writing.write(batches, path, format, documents=documents)
        return
    with writing.sink(path) as put:
        for record in (record for batch in batches for record in records(batch)):
            put((record["text"].removesuffix("\n") + "\n").encode("utf-8", "backslashreplace"))

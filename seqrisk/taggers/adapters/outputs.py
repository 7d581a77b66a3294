"""Tags that arrive as text, from a file or a function, where no model lists the tag set."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from numbers import Number
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, is_of, option, warn
from seqrisk._base.types import Floats
from seqrisk.corpus import document
from seqrisk.corpus.alignment import placed, tags_for
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import SentenceSpans
from seqrisk.corpus.schemes import (
    PREFIXES,
    Observed,
    Scheme,
    is_entity_tagset,
    join_tag,
    recode,
    respelt,
    roles,
    scheme_of,
    scheme_votes,
    split_tags,
)
from seqrisk.io.spans import parse
from seqrisk.taggers.protocol import PlainTagging, Span, span_scores

_RARE_SHARE, _RARE_TOKENS = 0.02, 3  # Up to this many unforeseen tags do not stop the work.


@dataclass(frozen=True, slots=True)
class Survey:
    """The tags that a tagger gave, and the schemes that its entities fit. Surveys add."""

    tags: frozenset[str] = frozenset()
    votes: Counter[Scheme] = field(default_factory=Counter)
    is_scored: bool = False  # Some span had a score.
    has_spans: bool = False  # Then PER and per are one type.

    @classmethod
    def of(cls, output: Corpus) -> "Survey":
        tag_ids = output.tags_in(output.tagset)
        votes = scheme_votes(output.tagset, tag_ids, output.offsets)
        # A span may lie in a word that has another's tag.
        labels = {join_tag("B", span.label) for row in output.spans or () for span in row or ()}
        if output.spans is not None:
            labels.add("O")
        tags = frozenset({*output.tagset, *labels})
        return cls(tags, votes, has_scores(output.spans or ()), output.spans is not None)

    def __add__(self, other: "Survey") -> "Survey":
        is_scored, has_spans = self.is_scored or other.is_scored, self.has_spans or other.has_spans
        return Survey(self.tags | other.tags, self.votes + other.votes, is_scored, has_spans)

    def completed(self) -> tuple[str, ...]:
        """Sort the tags. Each entity type gets all its scheme's, whether or not they occurred."""
        tags = sorted(self.tags)
        if not is_entity_tagset(tags):
            return tuple(tags)
        if self.has_spans:
            spelling = _spellings(tags)
            tags = [
                respelt(t, "type", spelling[type.casefold()]) if type else t
                for t, (_, type) in zip(tags, split_tags(tags), strict=True)
            ]
        scheme = Observed.of(tags, self.votes).scheme
        seen = dict(zip(split_tags(tags), tags, strict=True))
        # An IOB1 tagger may one day set B-, but a saved estimator would then take it for BIO.
        prefixes = "" if scheme == "iob1" else PREFIXES[scheme]
        inner = "M" if any(tag[:2] == "M-" for tag in tags) else "I"
        tags += [
            respelt(tag, "prefix", prefix.replace("I", inner))
            for (own, type), tag in seen.items()
            for prefix in prefixes
            if own != "O" and (prefix, type) not in seen
        ]
        return Observed.of(sorted({*tags, "o" if "o" in tags else "O"}), self.votes)


def as_tagging(output: Corpus, tags: Sequence[str], source: str) -> PlainTagging:
    """Express a tagged corpus, with its probabilities or confidences if it has any, in `tags`."""
    best = output.tags_in(tags)
    if (unforeseen := best == len(tags)).any():
        best[unforeseen] = _stand_in(output, tags, source)
    if output.probabilities is not None:
        probabilities = output.probabilities_in(tags)
    elif output.confidences is not None:
        probabilities = np.zeros((len(best), len(tags)))
        probabilities[np.arange(len(best)), best] = np.nan_to_num(output.confidences, nan=1.0)
    else:
        return PlainTagging(best)
    return PlainTagging(best, _filled(probabilities))


def from_spans(
    batch: Corpus, spans: SentenceSpans, tags: Sequence[str], source: str, *, is_scored: bool
) -> PlainTagging:
    """Express character spans in `tags`. Among spans with scores, one without is taken as sure."""
    spelling = _spellings(tags)
    spans = [
        [s._replace(label=spelling.get(s.label.casefold(), s.label)) for s in r] for r in spans
    ]
    tagged = batch.with_tags(*tags_for(batch, spans))
    if (scheme := scheme_of(tags)) in ("bioes", "bilou"):
        tagged = recode(tagged, scheme)
    best = as_tagging(tagged, tags, source).best
    return PlainTagging(best, None, token_scores(batch, spans) if is_scored else None, spans)


def as_written(answer: Any) -> Any:
    """Take spaCy's spans, and objects such as Presidio's or Pydantic's, as JSON would hold them."""
    if is_of(answer, "spacy") and hasattr(answer, "label_"):
        return [answer.start_char, answer.end_char, answer.label_]
    if isinstance(answer, Enum):
        return answer.value
    if answer is None or isinstance(answer, str | Number):
        return answer
    if isinstance(answer, Mapping):
        return {str(key): as_written(value) for key, value in answer.items()}
    if isinstance(answer, Iterable) and not is_of(answer, "pydantic"):
        return list(map(as_written, answer))
    return (
        {k: as_written(v) for k, v in vars(answer).items() if k[:1] != "_"}
        if hasattr(answer, "__dict__")
        else answer
    )


def answered_spans(answer: Any, text: str) -> tuple[list[document.Span], list[str]]:
    """Return the spans in what a function gave for a text, and remarks on what was decided."""
    if answer is None:
        raise ValueError("it gave None, but must take a document's text and return its entities.")
    noted: list[str] = []
    mentions = parse(answer, text)
    if any(mention.is_tag for mention in mentions):
        raise ValueError("it gives tags such as B-PER; join them into whole entities.")
    return document.as_spans(text, mentions, lambda kind, _: noted.append(kind), "function"), noted


def token_scores(batch: Corpus, spans: SentenceSpans) -> dict[Span, float]:
    """Return the spans' scores by token. Spans that touch the same tokens add theirs."""
    found = ((span, tokens) for span, tokens in placed(batch, spans) if tokens)
    return span_scores(
        ((t.start, t.stop, s.label), 1.0 if s.score is None else s.score) for s, t in found
    )


def has_scores(spans: Iterable[Sequence[document.Span] | None]) -> bool:
    return any(span.score is not None for row in spans for span in row or ())


def _spellings(tags: Sequence[str]) -> dict[str, str]:
    """Return one spelling for each entity type, whatever its letter case."""
    return {type.casefold(): type for type in reversed(roles(tags).types)}


def _filled(probabilities: Floats) -> Floats:
    """Share what a row lacks of 1 evenly among the tags that it leaves out, and normalise."""
    left_out = probabilities == 0
    lacking = np.maximum(1 - probabilities.sum(axis=1, keepdims=True), 0)
    rows = probabilities + left_out * lacking / np.maximum(left_out.sum(axis=1, keepdims=True), 1)
    return rows / rows.sum(axis=1, keepdims=True)


def _stand_in(output: Corpus, tags: Sequence[str], source: str) -> int:
    """Return the commonest of `tags`, to replace a few others; refuse to replace many."""
    counts = np.bincount(output.tags_in(tags), minlength=len(tags) + 1)
    others = sorted(set(output.without_unused_tags().tagset) - set(tags))
    found = f"{source} gives {', '.join(others[:8])} on {counts[-1]:,} tokens"
    if counts[-1] > max(_RARE_TOKENS, _RARE_SHARE * output.n_tokens) or not counts[:-1].any():
        raise InputError(
            f"{found}, but the expected tags are {' '.join(tags[:20])}; list them all with "
            f"{option('tags')}, and fit any saved estimator again."
        )
    commonest = int(counts[:-1].argmax())
    warn(f"{found}. That is outside the expected tags, so it is read as {tags[commonest]}.")
    return commonest

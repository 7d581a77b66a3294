"""`inspect`: say how files are read, before anything depends on it."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

from seqrisk._base.errors import InputError, SeqriskWarning, option
from seqrisk.corpus.alignment import n_untagged, spans_of
from seqrisk.corpus.corpus import NO_TAG, UNLABELLED, Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.io.formats import sniff
from seqrisk.io.layout import Layout, Options
from seqrisk.io.sources import Reading, Source, layouts

_SHOWN_WORDS, _SHOWN_TAGS = 25, 12


@dataclass(frozen=True, slots=True)
class Contents:
    """What was read, with either the labels or the predictions."""

    documents: int = 0
    sentences: int = 0
    tokens: int = 0
    untagged: int = 0  # Tokens.
    counts: Mapping[str, int] = field(default_factory=dict)  # Of each entity type, or else tag.
    overlapping: int = 0  # Spans that are kept, but give no tags.
    not_in_text: int = 0  # Strings.
    first: Sequence[str] = ()  # Sentences, as `Ada/B-PER ran/O`.
    error: str = ""  # Why reading stopped.


@dataclass(frozen=True, slots=True, repr=False)
class Inspection:
    """How one file is read. A column without a name is called by its number."""

    file: str
    format: str
    reason: str
    row: str  # What a row holds: "token", "record" or "span".
    text: str | None
    labels: str | None
    predictions: str | None  # What `predictions:FILE` reads. None if that must be chosen.
    fields: Sequence[str]
    unread: Sequence[str]
    contents: Contents
    predicted: Contents | None  # If the predictions are not the labels.
    warnings: Sequence[str]

    def __repr__(self) -> str:
        predictions = _described(self.predictions, self.predicted)
        if self.labels and not self.predicted:
            unclear = f"unclear; choose with {option('prediction_column')}"
            predictions = "the same as the labels" if self.predictions else unclear
        contents, each = self.contents, f", a {self.row} in each row" * bool(self.row)
        sizes = [(contents.documents, "document"), (contents.sentences, "sentence")]
        rows = [
            ("format", f"{self.format}{each}, because {self.reason}"),
            ("text", _described(self.text or "the whole file")),
            ("labels", _described(self.labels, contents)),
            ("predictions", predictions),
            ("fields", ", ".join(self.fields) or "none"),
            ("unread", ", ".join(map(_described, self.unread)) or "nothing"),
            ("size", ", ".join(_counted(*s) for s in [*sizes, (contents.tokens, "token")])),
            *(("first" * (not i), line) for i, line in enumerate(contents.first)),
        ]
        if self.predicted:
            rows += [("predicted" * (not i), line) for i, line in enumerate(self.predicted.first)]
        rows += [("warning", message) for message in self.warnings]
        rows += [("error", message) for message in self.errors]
        return "\n".join([self.file, *(f"  {name:<13}{value}" for name, value in rows)])

    @property
    def errors(self) -> list[str]:
        both = filter(None, [self.contents, self.predicted])
        return list(dict.fromkeys(part.error for part in both if part.error))


def inspect(
    source: Source,
    *,
    sentences: int = 3,
    prediction_column: str | None = None,
    **reading: Unpack[Reading],
) -> list[Inspection]:
    """Read each file to its end, and return how it was read and what it holds.

    Args:
        sentences: how many of the first to show.
        **reading: as for `read`.
    """
    source = list(source) if isinstance(source, Iterator) else source
    options, found = Options(prediction_column=prediction_column, **reading), []
    for layout in layouts(source, options):
        with warnings.catch_warnings(record=True, action="always") as caught:
            contents, predicted = _contents(layout, sentences), None
            if layout.predictions not in (None, layout.labels):
                again = replace(options, predicted=True)
                is_stored = layout.file.is_stored
                other = sniff(layout.file, again) if is_stored else next(layouts(source, again))
                predicted = _contents(other, sentences)
        messages = dict.fromkeys(str(w.message) for w in caught if w.category is SeqriskWarning)
        found.append(
            Inspection(
                *(layout.file.name, layout.format, layout.reason, layout.row),
                *(layout.text, layout.labels, layout.predictions),
                fields=list(layout.fields),
                unread=layout.unread,
                contents=contents,
                predicted=predicted,
                warnings=list(messages),
            )
        )
    return found


def _contents(layout: Layout, n_shown: int) -> Contents:
    sums, counts, first, error = Counter[str](), Counter[str](), list[str](), ""
    last: object = None
    try:
        for block in layout.read():
            for document in block.fields.get("document", [""] * len(block)):
                sums["documents"] += document != last
                last = document
            sums.update(documents=len(block.blanks), sentences=len(block), tokens=block.n_tokens)
            first += _shown(block.select(slice(n_shown - len(first))))
            if layout.tags and len(block):
                _count_tags(block, sums, counts)
    except InputError as fault:
        error = str(fault)
    return Contents(**sums, counts=dict(counts.most_common()), first=first, error=error)


def _count_tags(block: Corpus, sums: Counter[str], counts: Counter[str]) -> None:
    sums["untagged"] += int((block.tags_in(block.tagset) == UNLABELLED).sum())
    if not (block.spans or is_entity_tagset(block.tagset)):
        counts.update(tag for row in block.tags() for tag in row if tag != NO_TAG)
        return
    spans = spans_of(block)
    counts.update(span.label for row in spans for span in row)
    sums["not_in_text"] += sum(not span.is_in_text for row in spans for span in row)
    sums["overlapping"] += n_untagged(block, spans) if block.spans else 0


def _shown(block: Corpus) -> Iterator[str]:
    for s, words in enumerate(block):
        if block.tagset:
            words = list(map("/".join, zip(words, block.tags()[s], strict=True)))
        shown = " ".join(
            " ".join(word[:60].split()) or "\N{OPEN BOX}" for word in words[:_SHOWN_WORDS]
        )
        yield shown + " ..." * (len(words) > _SHOWN_WORDS)


def _described(name: str | None, contents: Contents | None = None) -> str:
    called = f"column {name}" if name and name.isdigit() else name or "none"
    if not (name and contents):
        return called
    counts = [f"{count:,} {tag}" for tag, count in contents.counts.items()]
    counts[_SHOWN_TAGS:] = [f"and {_counted(len(counts[_SHOWN_TAGS:]), 'other')}"][
        : len(counts) > _SHOWN_TAGS
    ]
    remarks = {
        "overlapping": contents.overlapping,
        "not in the text": contents.not_in_text,
        "tokens without a tag": contents.untagged,
    }
    more = "".join(f"; {count:,} {remark}" for remark, count in remarks.items() if count)
    return f"{called}: {', '.join(counts) or 'nothing'}{more}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

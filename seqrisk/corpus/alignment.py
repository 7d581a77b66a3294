"""Between a document's characters and a corpus's tokens.

Words are never re-cut to fit a span. A span is kept as it was given, for scoring and writing, and
the words that it touches get its tags, for everything that works on tokens. Only there do nested
and overlapping spans yield to the longer.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from seqrisk._base.arrays import offsets_from, sequence_of
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.corpus import NO_TAG, Corpus
from seqrisk.corpus.document import Document, SentenceSpans, Span, flattened
from seqrisk.corpus.schemes import Entities, entities, is_entity_tagset, join_tag, split_tag


class Stretch(NamedTuple):
    """Neighbouring sentences of one document: all of them, unless the corpus is a sample."""

    document: Document
    sentences: range
    first: int  # The first token, counted over the corpus.
    starts: list[int]  # Where each token starts in the document's text,
    ends: list[int]  # and where it ends.

    def touched(self, start: int, end: int) -> range:
        """Return the tokens, counted over the corpus, that have some of these characters."""
        first, stop = bisect_right(self.ends, start), bisect_left(self.starts, end)
        return range(self.first + first, self.first + stop)

    def nearest(self, start: int, end: int) -> range:
        """Return the tokens that are touched, or for mere white space the one next to it."""
        tokens = self.touched(start, end)
        beside = min(tokens.start, self.first + len(self.starts) - 1)
        return tokens or range(beside, beside + 1)

    def own(self, spans: SentenceSpans) -> list[Span]:
        """Return those of the corpus's spans that start in these sentences."""
        return [span for s in self.sentences for span in spans[s]]


def stretches(corpus: Corpus) -> Iterator[Stretch]:
    """Cut the corpus wherever the document changes, or its text starts again."""
    corpus = with_documents(corpus)
    assert corpus.documents is not None and corpus.bounds is not None
    offsets, (starts, ends) = corpus.offsets.tolist(), corpus.bounds.T.tolist()
    cuts = [
        s
        for s, (before, document) in enumerate(pairwise([None, *corpus.documents]))
        if document is not before or starts[offsets[s]] < ends[offsets[s] - 1]
    ]
    for start, stop in pairwise([*cuts, len(corpus)]):
        document, tokens = corpus.documents[start], slice(offsets[start], offsets[stop])
        assert document is not None
        yield Stretch(document, range(start, stop), tokens.start, starts[tokens], ends[tokens])


def with_documents(corpus: Corpus, goes_on: Bools | None = None) -> Corpus:
    """Give each sentence that came without a text one, of its words and their spacing.

    Args:
        goes_on: (S,) whether it is the next line of the text before. By default none is.
    """
    if corpus.documents is not None and all(corpus.documents):
        return corpus
    documents = list(corpus.documents or [None] * len(corpus))
    is_bare = np.repeat([document is None for document in documents], corpus.lengths)
    gaps = np.where(
        np.ones(corpus.n_tokens, bool) if corpus.spaces is None else corpus.spaces, " ", ""
    )
    gaps[corpus.offsets[1:] - 1] = "\n"
    words = np.array(corpus.vocabulary, dtype=object)[corpus.word_ids]
    pieces = (words + gaps.astype(object)).tolist()
    starts = offsets_from(list(map(len, pieces)))[:-1]
    firsts = np.arange(len(corpus)) if goes_on is None else np.flatnonzero(~goes_on)
    cuts = [*firsts.tolist(), len(corpus)]
    starts -= np.repeat(starts[corpus.offsets[firsts]], np.diff(corpus.offsets[cuts]))
    bounds = np.column_stack([starts, starts + list(map(len, words))]).astype(np.int32)
    if corpus.bounds is not None:
        bounds[~is_bare] = corpus.bounds[~is_bare]
    for start, stop in pairwise(cuts):
        if documents[start] is None:
            text = "".join(pieces[corpus.offsets[start] : corpus.offsets[stop]])[:-1]
            document = Document(text, corpus.own_values(start), is_raw=False)
            documents[start:stop] = [document] * (stop - start)
    return replace(corpus, documents=documents, bounds=bounds)


def continues_document(batch: Corpus) -> Bools:
    """Return (S,) whether a sentence is of the same document as the one before it."""
    if batch.documents is not None:
        pairs = pairwise([None, *batch.documents])
        return np.array([this is not None and this is before for before, this in pairs])
    files, names = (batch.fields.get(name, [""] * len(batch)) for name in ("file", "document"))
    places = pairwise([("", ""), *zip(files, names, strict=True)])
    return np.array([before == this and this[1] not in ("", this[0]) for before, this in places])


def by_sentence(corpus: Corpus, find: Callable[[Stretch], Sequence[Span]]) -> SentenceSpans:
    """Share out each document's spans. Those in sentences that the corpus lacks are left out."""
    found: list[list[Span]] = [[] for _ in range(len(corpus))]
    sentence_of = sequence_of(corpus.offsets).tolist()
    for stretch in stretches(corpus):
        for span in find(stretch):
            token = stretch.nearest(span.start, span.end).start - stretch.first
            start, end = stretch.starts[token], stretch.ends[token]
            gap = (
                stretch.document.text[span.start : start] + stretch.document.text[end : span.start]
            )
            if not gap.strip():
                found[sentence_of[stretch.first + token]].append(span)
    return found


def placed(corpus: Corpus, spans: SentenceSpans) -> Iterator[tuple[Span, range]]:
    """Yield each span with the tokens that it touches."""
    for stretch in stretches(corpus):
        yield from ((span, stretch.touched(span.start, span.end)) for span in stretch.own(spans))


def tags_for(corpus: Corpus, spans: SentenceSpans) -> tuple[list[str], Ints]:
    """Return BIO tags and (T,) indices into them. A word that two spans touch is the longer's."""
    tags = ["O"] * corpus.n_tokens
    for stretch in stretches(corpus):
        for span in sorted(flattened(stretch.own(spans)), key=lambda s: s.start - s.end):
            free = [token for token in stretch.touched(span.start, span.end) if tags[token] == "O"]
            for position, token in enumerate(free):
                tags[token] = join_tag("I" if position else "B", span.label)
    return intern(tags)


def n_untagged(corpus: Corpus, spans: SentenceSpans) -> int:
    """Return how many spans have no tags, because they overlap another or share its word."""
    tagset, tag_ids = tags_for(corpus, spans)
    n_tagged = int(np.array([tag[0] == "B" for tag in tagset])[tag_ids].sum())
    return sum(span.is_in_text for row in spans for span in row) - n_tagged


def not_in_text(spans: SentenceSpans | None, ignored: Container[str] = ()) -> Counter[str]:
    """Count by type the strings that were given as entities, but are not in the text."""
    labels = (span.label for row in spans or () for span in row if not span.is_in_text)
    return Counter(label for label in labels if label not in ignored)


def piece_tags(starts: Sequence[int], ends: Sequence[int], pieces: Sequence[Span]) -> list[str]:
    """Give each word the tag of its first piece. A piece may also cover several words."""
    tags = [""] * len(starts)
    for piece in pieces:
        prefix, type = split_tag(piece.label)
        touched = range(bisect_right(ends, piece.start), bisect_left(starts, piece.end))
        for position, word in enumerate([word for word in touched if not tags[word]]):
            tags[word] = join_tag("I", type) if position and prefix != "O" else piece.label
    return [tag or "O" for tag in tags]


def uncut(corpus: Corpus, spans: SentenceSpans | None) -> Corpus:
    """Join the sentences that a span runs across. Tokens and their columns stay as they are."""
    if spans is None:
        return corpus
    is_inside = np.zeros(corpus.n_tokens, dtype=bool)
    for _, tokens in placed(corpus, spans):
        is_inside[tokens.start + 1 : tokens.stop] = True
    goes_on = is_inside[corpus.offsets[:-1]]
    return corpus.merged(goes_on) if goes_on.any() else corpus


def spans_of(corpus: Corpus) -> SentenceSpans:
    """Return the spans as they were given, or else those of the tags.

    Tags that are not entity tags give a span for each token.
    """
    if corpus.spans is not None and None not in corpus.spans:
        return [spans or () for spans in corpus.spans]
    if corpus.tag_ids is None or not corpus.tagset:
        return [()] * len(corpus)
    if is_entity_tagset(corpus.tagset):
        marked = entities(corpus.tagset, corpus.tag_ids, corpus.offsets)
    else:
        rows = np.flatnonzero(np.not_equal([*corpus.tagset, NO_TAG], NO_TAG)[corpus.tag_ids])
        marked = Entities(rows, rows + 1, corpus.tag_ids[rows], corpus.tagset)
    bounds: Any = with_documents(corpus).bounds
    starts, ends = bounds[marked.start, 0].tolist(), bounds[marked.end - 1, 1].tolist()
    spans = list(map(Span, starts, ends, map(marked.types.__getitem__, marked.type.tolist())))
    firsts = marked.start.searchsorted(corpus.offsets).tolist()
    found = [spans[first:stop] or () for first, stop in pairwise(firsts)]
    given = corpus.spans or [None] * len(corpus)
    return [new if old is None else old for old, new in zip(given, found, strict=True)]

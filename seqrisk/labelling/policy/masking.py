"""Replace each span with `[TYPE]`, and leave no copy of it anywhere in its document's record."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from, sequence_of
from seqrisk._base.interning import intern
from seqrisk.corpus.alignment import by_sentence, spans_of, stretches, tags_for, with_documents
from seqrisk.corpus.corpus import Corpus, FileName
from seqrisk.corpus.document import Span

# A run of digits, a word in an alphabet, or any other character: elsewhere, no space need follow.
_PIECE = re.compile(r"\d+|[A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f\u1e00-\u1fff]+|\S")
_SHORT = 3  # Characters.


def masked(batch: Corpus) -> Corpus:
    """Return the batch with a placeholder for each span, as one token that has the span's type.

    Nothing else of the input is carried over, such as lemmas, comments or further columns.
    """
    batch = with_documents(batch)
    spans, sentence_of = spans_of(batch), sequence_of(batch.offsets)
    bounds, firsts, words, documents, placed = [], [], [], [], {}
    fields: dict[str, list[str]] = {name: [] for name in batch.fields}
    for stretch in stretches(batch):
        text, own = stretch.document.text, [span for s in stretch.sentences for span in spans[s]]
        marked = [(text[span.start : span.end], span.label) for span in own]
        edit, elsewhere = (
            _Edit(text, [*own, *_repeats(text, marked)]),
            _Phrases(_with_parts(marked)),
        )
        document = replace(
            stretch.document, text=edit.text, fields=_scrubbed(stretch.document.fields, elsewhere)
        )
        placed[document], tokens = edit.placeholders, edit.tokens(stretch.starts, stretch.ends)
        bounds += [(start, end) for _, start, end in tokens]
        words += [edit.text[start:end] for _, start, end in tokens]
        firsts += [stretch.first + first for first, _, _ in tokens]
        for s in sorted(set(sentence_of[firsts[-len(tokens) :]].tolist())):
            documents.append(document)
            for name, values in batch.fields.items():
                fields[name].append(_scrubbed(values[s], elsewhere))
    sentences, lengths = np.unique(sentence_of[firsts], return_counts=True)
    result = Corpus(
        *intern(words),
        offsets_from(lengths),
        spaces=None
        if batch.spaces is None
        else batch.spaces[np.append(firsts[1:], 0).astype(int) - 1],
        fields=fields,
        documents=documents,
        bounds=np.array(bounds, np.int32),
        blanks=[(int(sentences.searchsorted(s)), blank) for s, blank in batch.blanks],
    )
    new = by_sentence(result, lambda stretch: placed[stretch.document])
    result = replace(result.with_tags(*tags_for(result, new)), spans=new)
    return _with_beliefs(result, batch, firsts)


def _with_beliefs(result: Corpus, batch: Corpus, firsts: Sequence[int]) -> Corpus:
    """Carry the judge's figures over to the joined tokens, which start at these old ones."""
    if batch.confidences is None or batch.errors is None:
        return result
    return replace(
        result,
        tagset=(tagset := tuple(dict.fromkeys([*result.tagset, *batch.tagset]))),
        tag_ids=result.tags_in(tagset),
        confidences=np.minimum.reduceat(batch.confidences, firsts),
        errors=np.add.reduceat(batch.errors, firsts),
        missed=None if batch.missed is None else np.add.reduceat(batch.missed, firsts),
    )


class _Edit:
    """A text with placeholders. Spans that overlap share one, which has the first one's type."""

    def __init__(self, text: str, spans: Iterable[Span]) -> None:
        self.cuts: list[Span] = []
        for span in sorted(spans, key=lambda span: (span.start, -span.end)):
            if self.cuts and span.start < self.cuts[-1].end:
                self.cuts[-1] = self.cuts[-1]._replace(end=max(span.end, self.cuts[-1].end))
            elif text[span.start : span.end].strip():
                self.cuts.append(span)
        pieces, done = [], 0
        for start, end, label, _ in self.cuts:
            pieces += [text[done:start], f"[{label or 'ENTITY'}]"]
            done = end
        ends = list(accumulate(map(len, pieces)))
        self.text = "".join(pieces) + text[done:]
        self.placeholders = list(map(Span, ends[::2], ends[1::2], [cut.label for cut in self.cuts]))

    def tokens(self, starts: Sequence[int], ends: Sequence[int]) -> list[tuple[int, int, int]]:
        """Return each new token's first old one, and its bounds. A placeholder joins its words."""
        cut_starts, cut_ends = [cut.start for cut in self.cuts], [cut.end for cut in self.cuts]
        shifts = [0, *(new.end - end for new, end in zip(self.placeholders, cut_ends, strict=True))]
        tokens: list[tuple[int, int, int]] = []
        for t, (start, end) in enumerate(zip(starts, ends, strict=True)):
            first, stop = bisect_right(cut_ends, start), bisect_left(cut_starts, end)
            start, end = start + shifts[first], end + shifts[stop]
            if first < stop:
                start = min(start, self.placeholders[first].start)
                end = max(end, self.placeholders[stop - 1].end)
            if tokens and start < tokens[-1][2]:
                t, start, _ = tokens.pop()
            tokens.append((t, start, end))
        return tokens


class _Phrases:
    """Finds many phrases at once, as whole words, in any case and with any spacing."""

    def __init__(self, phrases: Iterable[tuple[str, str]]) -> None:
        self.labels = {key: label for phrase, label in phrases if (key := _key(phrase))}
        self.lengths: dict[str, set[int]] = defaultdict(set)  # By the first piece.
        for key in self.labels:
            self.lengths[key[0]].add(len(key))

    def find(self, text: str) -> Iterator[tuple[tuple[str, ...], Span]]:
        folded = _key(text) if self.labels else ()
        if self.lengths.keys().isdisjoint(folded):
            return
        pieces = list(_PIECE.finditer(text))
        for at, piece in enumerate(folded):
            for length in self.lengths.get(piece, ()):
                if len(key := folded[at : at + length]) == length and key in self.labels:
                    end = pieces[at + length - 1].end()
                    yield key, Span(pieces[at].start(), end, self.labels[key])


def _repeats(text: str, marked: Sequence[tuple[str, str]]) -> list[Span]:
    """Return where the marked phrases recur.

    A word such as "of" may be marked inside one name, so a short one without a capital or a digit
    is left alone if the document has it unmarked more often than marked. A capitalised word is not
    looked for in lower case, where "Will" and "May" are other words.
    """
    found, times = list(_Phrases(marked).find(text)), Counter(_key(phrase) for phrase, _ in marked)
    copies, written = Counter(key for key, _ in found), {phrase for phrase, _ in marked}

    def is_copy(key: tuple[str, ...], phrase: str) -> bool:
        if any(c.isupper() or c.isdigit() for c in phrase):
            return len(phrase) > _SHORT or phrase in written or phrase.isupper()
        is_common = len(phrase) <= _SHORT and copies[key] > 2 * times[key]
        return len(key) > 1 or (phrase in written and not is_common)

    return [span for key, span in found if is_copy(key, text[span.start : span.end])]


def _with_parts(marked: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Add each phrase's words and numbers, which another field may hold apart or in any order."""
    for phrase, label in marked:
        parts = (part for part in _PIECE.findall(phrase) if len(part) > 1 + part.isdigit())
        yield from ((part, label) for part in parts)
    yield from (pair for pair in marked if any(map(str.isalnum, pair[0])))


def _scrubbed(value: Any, phrases: _Phrases) -> Any:
    """Mask a field of any shape. A value that holds no phrase keeps its type."""
    if isinstance(value, Mapping):
        return {name: _scrubbed(inner, phrases) for name, inner in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_scrubbed(inner, phrases) for inner in value]
    if value is None or isinstance(value, FileName | bool):
        return value
    spans = [span for _, span in phrases.find(str(value))]
    return _Edit(str(value), spans).text if spans else value


def _key(phrase: str) -> tuple[str, ...]:
    if phrase.isascii():
        return tuple(_PIECE.findall(phrase.lower()))
    return tuple(map(_folded, _PIECE.findall(phrase)))


def _folded(piece: str) -> str:
    return unicodedata.normalize("NFC", piece).casefold()

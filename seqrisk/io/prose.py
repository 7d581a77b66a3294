"""Running text: raw prose, or a sentence per line with spaces between its words or `word/TAG`s."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np

from seqrisk._base.arrays import offsets_from
from seqrisk._base.errors import option
from seqrisk._base.interning import intern
from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import NO_TAG, Corpus, FileName, tokenized
from seqrisk.corpus.document import Document
from seqrisk.io import cells, names
from seqrisk.io.decoding import File, after_last_blank_line, after_last_line
from seqrisk.io.finishing import finish
from seqrisk.io.layout import Layout

_STOP_BEFORE_CAPITAL = re.compile(rb"(?<=[a-z]{3}[.!?]) (?=[A-Z])")
_TWO_ITEMS = re.compile(r"\S[/_|]\S+[ \t]+\S")
_SINGLE_BREAK = re.compile(r"(?<=\S)([ \t]*+)\n(?=[ \t]*+\S)")
_DOCUMENTS_AT_ONCE = 10
_DOCUMENT_BYTES = 100_000  # A model may read a document whole, so a longer file is several.


def decide(layout: Layout, head: str) -> Layout:
    options = layout.options
    if layout.format == "tagged":
        if options.column and options.tags != "unread" and not options.predicted:
            raise layout.error(None, f"word/TAG text has no columns; leave out {option('column')}.")
        return replace(layout, labels="TAG", predictions="TAG", blocks=partial(_tagged, head))
    if options.tags == "required":
        raise layout.error(
            None,
            "this reads as plain text, which has no tags, and labelled text is needed here; give "
            f"a labelled file, or name its format with {option('format')}.",
        )
    blocks = partial(_raw, is_wrapped(head)) if layout.format == "text" else _tokenized
    return replace(layout, blocks=blocks)


def _raw(wrapped: bool, layout: Layout) -> Iterator[Corpus]:
    cut = _after_last_paragraph if wrapped else _after_last_sentence
    documents = _documents(layout.file, cut)
    while group := list(islice(documents, _DOCUMENTS_AT_ONCE)):
        texts = [_SINGLE_BREAK.sub(r"\1 ", d.text) for d in group] if wrapped else []
        corpus, owners = tokenized(group, layout.options.tokenizer, texts)
        called = [FileName(document.fields["file"]) for document in group]
        corpus = replace(corpus, fields={"document": [called[d] for d in owners.tolist()]})
        yield finish(corpus, layout, np.ones(corpus.n_tokens, dtype=np.int64))


def _documents(file: File, cut: Callable[[bytes], int]) -> Iterator[Document]:
    """Yield the file, or its parts, each called by the byte at which it starts."""
    blocks = (block for _, block in file.blocks(cut, _DOCUMENT_BYTES))
    first, place = list(islice(blocks, 2)), file.start
    for block in chain(first or [b""], blocks):
        is_whole = len(first) < 2 and not file.start
        yield Document(block.decode(), {"file": file.name if is_whole else f"{file.name}#{place}"})
        place += len(block)


def _tokenized(layout: Layout) -> Iterator[Corpus]:
    for corpus, lines in _sentences(layout.file, by_line=True):
        yield finish(corpus, layout, lines)


def _tagged(head: str, layout: Layout) -> Iterator[Corpus]:
    """Read `word/TAG`. Where every word has several tags, the last is taken."""
    mark = tag_mark(head) or "/"
    marks = min((item.count(mark, 1) for item in head.split() if mark in item[1:]), default=1)
    for corpus, lines in _sentences(layout.file, by_line=bool(_TWO_ITEMS.search(head))):
        pairs = [
            (parts[0], parts[-1]) if len(parts) > 1 and parts[0] else (item, NO_TAG)
            for item in corpus.vocabulary
            for parts in [item.rsplit(mark, marks)]
        ]
        (words, word_ids), (tags, tag_ids) = map(intern, zip(*pairs, strict=True))
        tagged = Corpus(words, word_ids[corpus.word_ids], corpus.offsets)
        if layout.tags:
            tagged = tagged.with_tags(tags, tag_ids[corpus.word_ids])
        yield finish(tagged, layout, lines)


class Writer(cells.Writer):
    """Writes a sentence per line, with a space between all words and without tags."""

    def draft(self, batch: Corpus) -> bytes:
        words = cells.one_line(batch.vocabulary), batch.word_ids
        return cells.interleave(words, cells.endings(batch, " ", "\n"))


def tag_mark(head: str) -> str | None:
    """Return what stands between word and tag, if most items are like `word/TAG`."""
    items = head.split()[:1000]
    for mark in "/_|" if len(items) > 1 else "":
        tags = [item.rpartition(mark)[2] for item in items if mark in item[1:-1]]
        # Tags in lower case are told from the ends of paths and addresses by being short.
        are_short = bool(_TWO_ITEMS.search(head)) and 2 * sum(map(_is_short, tags)) > len(tags)
        is_enough = len(tags) > 0.6 * len(items) and (len(tags) > 2 or names.are_entity_tags(tags))
        if is_enough and (names.are_tags(tags) or (are_short and mark == "/")):
            return mark
    return None


def is_wrapped(head: str) -> bool:
    """Tell whether lines were broken at a margin: where the next word would not have fitted."""
    lines = [line.rstrip() for line in head.split("\n")]
    margin = max(map(len, lines))
    inner = [(line, below) for line, below in pairwise(lines) if line and below]
    full = sum(
        len(line) + len(below.split()[0]) >= margin - 5 and line[-1] not in ".!?"
        for line, below in inner
    )
    return 50 <= margin <= 120 and full >= max(4, 0.7 * len(inner))


def _is_short(tag: str) -> bool:
    return len(tag) <= 6 and tag[:1].isalpha()


def _sentences(file: File, *, by_line: bool) -> Iterator[tuple[Corpus, Ints]]:
    """Yield the items between spaces, and (T,) their lines. Else blank lines end sentences."""
    for first, block in file.blocks(after_last_line if by_line else after_last_blank_line):
        rows = [
            [*filter(None, line.split(" "))]
            for line in block.decode().replace("\t", " ").split("\n")
        ]
        lengths = np.array(list(map(len, rows)))
        offsets = offsets_from(lengths)
        if offsets[-1]:
            ends = offsets if by_line else offsets[np.append(lengths == 0, True)]
            corpus = Corpus(*intern(chain.from_iterable(rows)), np.union1d([0], ends))
            yield corpus, np.repeat(first + np.arange(len(rows)), lengths)


def _after_last_paragraph(chunk: bytes) -> int:
    return after_last_blank_line(chunk) or _after_last_sentence(chunk)


def _after_last_sentence(chunk: bytes) -> int:
    if end := after_last_line(chunk):
        return end
    stops = _STOP_BEFORE_CAPITAL.finditer(chunk, max(len(chunk) - (1 << 14), 0))
    return max((stop.end() for stop in stops), default=0) or chunk.rfind(b" ") + 1 or len(chunk)

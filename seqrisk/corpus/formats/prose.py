"""Plain text: raw prose, or one sentence per line with spaces between its words."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from seqrisk._base.ragged import offsets_from
from seqrisk.corpus.corpus import Corpus, intern, tokenized
from seqrisk.corpus.formats import cells
from seqrisk.corpus.formats.decoding import File, after_last_blank_line, after_last_line
from seqrisk.corpus.formats.grid import interleave
from seqrisk.corpus.formats.readers import Options, finish

_STOP_BEFORE_CAPITAL = re.compile(rb"(?<=[a-z]{3}[.!?]) (?=[A-Z])")
_SINGLE_BREAK = re.compile(r"(?<=\S)[ \t]*+\n(?=[ \t]*+\S)")


def read(file: File, head: str, options: Options) -> Iterator[Corpus]:
    _refuse_if_tags_are_needed(file, options)
    wrapped = is_wrapped(head)
    for _, block in file.blocks(_after_last_paragraph if wrapped else _after_last_sentence):
        text = _SINGLE_BREAK.sub(" ", block.decode()) if wrapped else block.decode()
        corpus, _ = tokenized([text], options.tokenizer)
        if len(corpus):
            yield finish(corpus, file, options, np.ones(corpus.n_tokens, dtype=np.int64))


def read_tokenized(file: File, head: str, options: Options) -> Iterator[Corpus]:
    _refuse_if_tags_are_needed(file, options)
    for first, block in file.blocks(after_last_line):
        lines = enumerate(block.decode().replace("\t", " ").split("\n"), first)
        rows = {i: list(filter(None, line.split(" "))) for i, line in lines if line.strip(" ")}
        if rows:
            offsets = offsets_from([len(words) for words in rows.values()])
            corpus = Corpus(*intern(chain.from_iterable(rows.values())), offsets)
            yield finish(corpus, file, options, np.repeat(list(rows), corpus.lengths))


class Writer(cells.Writer):
    """Writes a sentence per line, with a space between all words and without tags."""

    def render(self, batch: Corpus) -> bytes:
        words = cells.one_line(batch.vocabulary), batch.word_ids
        return interleave(words, cells.endings(batch, " ", "\n"))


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


def _refuse_if_tags_are_needed(file: File, options: Options) -> None:
    if options.tags == "required":
        raise file.error(
            None,
            "this reads as plain text, which has no tags, and labelled text is needed here; give "
            "a labelled file, or name its format with --format.",
        )


def _after_last_paragraph(chunk: bytes) -> int:
    return after_last_blank_line(chunk) or _after_last_sentence(chunk)


def _after_last_sentence(chunk: bytes) -> int:
    if end := after_last_line(chunk):
        return end
    stops = _STOP_BEFORE_CAPITAL.finditer(chunk, max(len(chunk) - (1 << 14), 0))
    return max((stop.end() for stop in stops), default=0) or chunk.rfind(b" ") + 1 or len(chunk)

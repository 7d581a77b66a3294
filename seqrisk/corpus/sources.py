"""Turn whatever the user has (files, lists, generators) into a `Corpus` or a streamed `Text`."""

import lzma
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text

Source: TypeAlias = Any


def read(source: Source, *, column: str | None = None, format: str | None = None) -> Corpus:
    """Load a source into memory, with its tags if it has any."""
    if isinstance(source, Corpus):
        return source
    if isinstance(source, Text):
        return Corpus.join(list(source.batches()))
    if isinstance(source, str):
        raise InputError("a string is ambiguous: use Path(...) or Corpus.from_texts([...]).")
    rows = [source] if isinstance(source, PathLike) else list(source)
    if not rows:
        raise InputError("the text is empty.")
    if isinstance(rows[0], PathLike):
        return Corpus.join([_read_file(Path(path), column) for path in rows])
    if isinstance(rows[0][0], str):
        return Corpus.from_sentences(rows)
    if isinstance(rows[0], list) and isinstance(rows[0][0], tuple):
        rows = [tuple(zip(*row, strict=True)) for row in rows]
    return Corpus.from_sentences([row[0] for row in rows], [row[1] for row in rows])


def as_labelled(source: Source, *, column: str | None = None, format: str | None = None) -> Corpus:
    """Load a source that must have tags."""
    corpus = read(source, column=column, format=format)
    if corpus.tag_ids is None:
        raise InputError("this text has no tags.")
    return corpus


def open_text(
    source: Source,
    *,
    labelled: bool = False,
    column: str | None = None,
    format: str | None = None,
    threads: int = 1,
    scheduler: Any = None,
) -> Text:
    """Open a source for streaming."""
    if labelled:
        return Text.of(as_labelled(source, column=column, format=format))
    return Text.of(read(source, format=format).without_tags())


def _read_file(path: Path, column: str | None) -> Corpus:
    data = path.read_bytes()
    text = (lzma.decompress(data) if path.suffix == ".xz" else data).decode()
    blocks = [
        [line.split("\t") for line in b.split("\n") if "\t" in line] for b in text.split("\n\n")
    ]
    word, tag = 0, -1
    if ".conllu" in path.suffixes:
        blocks = [[row for row in block if row[0].isdigit()] for block in blocks]
        word, tag = 1, 4 if (column or "").lower() == "xpos" else 3
    blocks = [block for block in blocks if block]
    return Corpus.from_sentences(
        [[row[word] for row in b] for b in blocks], [[row[tag] for row in b] for b in blocks]
    )

"""Write batches to a file or to standard output, and convert between formats."""

import bz2
import gzip
import lzma
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from seqrisk._base.errors import InputError, option, require, warn
from seqrisk._base.files import check_output, replacing
from seqrisk._base.types import FilePath
from seqrisk.corpus.alignment import n_untagged, spans_of
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import Scheme, recode
from seqrisk.corpus.text import Text
from seqrisk.io import documents as document_formats
from seqrisk.io import files, formats, frames
from seqrisk.io.cells import Writer
from seqrisk.io.decoding import format_suffix
from seqrisk.io.documents import in_documents
from seqrisk.io.layout import Options
from seqrisk.io.sources import Reading, Source, load, stream

_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 4, file, mtime=0),  # No name or time: reproducible.
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=2),
}
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]")


def write(
    batches: Corpus | Iterable[Any],
    path: FilePath | None = None,
    format: str | None = None,
    *,
    column: str | None = None,
    documents: bool = False,
) -> int:
    """Write a corpus, batches as they come, records or a table, and return their number of tokens.

    The file appears only when it is complete. None or `-` is standard output, where the default
    is the input's format if that was CoNLL-U, JSON or CSV, and a column file otherwise.

    Args:
        format: By default from the extension, which `.gz`, `.bz2` or `.xz` may follow.
        column: Where CoNLL-U gets the tags: by default `upos`, but `misc:NER` for entities,
            and `xpos` for other tags that would replace Universal ones.
        documents: Write a record for each document, with its text and character spans. That is
            how the records from `tag(..., documents=True)` are written in any case.
    """
    is_listed = isinstance(batches, list) and batches and isinstance(batches[0], Mapping)
    if is_listed or frames.is_table(batches):
        documents = documents or isinstance(batches, document_formats.Records)
        batches = load(batches, Options(predicted=isinstance(batches, document_formats.Records)))
    path = None if str(path) == "-" else path
    format = output_format(path, format, documents=documents)
    remaining = iter([batches] if isinstance(batches, Corpus) else batches)
    remaining = filter(len, remaining)
    remaining = in_documents(remaining) if documents else remaining
    tokens = 0
    with sink(path) as put:
        first = next(remaining, None)
        if first is None:
            raise InputError("there are no sentences to write.")
        writer = _writer(first, path, format, column, documents)
        for batch in chain([first], remaining):
            _warn_of_flattening(batch, documents)
            put(writer.place(writer.draft(batch)))
            tokens += batch.n_tokens
        put(writer.close())
    return tokens


def write_tagged(
    text: Text,
    tag: Callable[[Corpus], Corpus],
    tags: Sequence[str],
    path: FilePath | None,
    format: str | None = None,
    column: str | None = None,
    documents: bool = False,
) -> None:
    """`write(text.map(tag), ...)`, with the batches drafted by the threads or workers that tag."""
    path = None if str(path) == "-" else path
    format = output_format(path, format, documents=documents)
    if documents and format:
        writer = document_formats.WRITERS[format](column)
    else:
        first = next(filter(len, text.batches()))
        example = first.with_tags(tags, np.zeros(first.n_tokens, np.int32))
        writer = _writer(example, path, format, column, documents)
        writer.draft(example)  # It may choose its columns by the first batch.
    results = filter(None, text.map(partial(_drafted, writer, tag, documents), "Tagging"))
    with sink(path) as put:
        for is_drafted, run in groupby(results, itemgetter(0)):
            found = map(itemgetter(1), run)
            for draft in found if is_drafted else map(writer.draft, in_documents(found)):
                put(writer.place(draft))
        put(writer.close())


def _drafted(
    writer: Writer, tag: Callable[[Corpus], Corpus], documents: bool, batch: Corpus
) -> tuple[bool, Any] | None:
    """Return a draft, or else the batch: a document of tokenized text may go on in the next."""
    if not len(tagged := tag(batch)):
        return None
    _warn_of_flattening(tagged, documents)
    is_whole = not documents or tagged.documents is not None
    return is_whole, writer.draft(tagged) if is_whole else tagged


def _warn_of_flattening(batch: Corpus, documents: bool) -> None:
    if batch.spans and not documents and n_untagged(batch, spans_of(batch)):
        warn(
            "spans that overlap a longer one or share its word have no tags, and were left out; "
            f"{option('documents', True)} keeps them."
        )


def _writer(
    first: Corpus, path: FilePath | None, format: str | None, column: str | None, documents: bool
) -> Writer:
    format = format or _default_format(first, path)
    return (document_formats.WRITERS[format] if documents else formats.writer(format))(column)


def output_format(
    path: FilePath | None, format: str | None = None, *, documents: bool = False
) -> str | None:
    """Return the format for this output, or None if the text will decide. Refuse unknown ones."""
    suffix = "" if path is None else format_suffix(str(path))
    if format:
        formats.writer(format)
    elif suffix and suffix not in formats.BY_SUFFIX:
        raise InputError(
            f"{path}: cannot tell the format from {suffix!r}; end the name in .conllu, .conll, "
            ".tsv, .csv, .jsonl, .json, .parquet or .spacy."
        )
    if not format and (documents or suffix != ".txt"):
        format = formats.BY_SUFFIX.get(suffix, "jsonl" if documents else None)
    if documents and format not in document_formats.WRITERS:
        raise InputError(
            f"the format {format} cannot hold documents and spans; end the output's name in "
            ".jsonl, .json, .csv, .parquet or .spacy."
        )
    if format == "parquet":
        require("pyarrow", "parquet")
    return format


def convert(
    source: Source,
    out: FilePath | None,
    scheme: Scheme | None = None,
    *,
    documents: bool = False,
    **reading: Unpack[Reading],
) -> int:
    """Write `source` in the format of `out`, with its tags as they are or in another scheme.

    Return the number of tokens. `documents` is as for `write`.
    """
    text = stream(source, Options("optional", verbatim=True, **reading))
    if out is not None and str(out) != "-":
        shards = [shard for shard in text.shards if isinstance(shard, files.FileShard)]
        check_output(out, [file.path for shard in shards for file in shard.files])
    format = output_format(out)
    batches = text.map(partial(_recoded, scheme), "Converting")
    first = next(batches)
    batches = chain([first], batches)
    if documents or first.conllu is None or format not in (None, "conllu"):
        return write(batches, out, documents=documents)
    if not scheme:  # The lines already hold the tags.
        batches = (batch.without_tags() for batch in batches)
    return write(batches, out, column=reading.get("column"))


def _recoded(scheme: Scheme | None, batch: Corpus) -> Corpus:
    if not scheme:
        return batch
    return replace(recode(batch, scheme), confidences=batch.confidences, spans=batch.spans)


def _default_format(first: Corpus, path: FilePath | None) -> str:
    if first.conllu is not None:
        return "conllu"
    read_as = formats.BY_SUFFIX.get(format_suffix(first.fields.get("file", [""])[0]))
    if first.dense is not None or (path is None and read_as in ("jsonl", "json")):
        return "jsonl"
    if path is None and read_as == "csv":
        return "csv"
    is_prose = path is not None and format_suffix(str(path)) == ".txt" and not first.tagset
    return "text" if is_prose else "conll"


@contextmanager
def sink(path: FilePath | None) -> Iterator[Callable[[bytes], object]]:
    if path is None:
        sys.stdout.flush()
        yield _print
        sys.stdout.flush()
        return
    check_output(path)
    compress = _COMPRESSORS.get(Path(path).suffix.lower(), nullcontext)
    with replacing(path) as file, compress(file) as output:
        yield output.write


def _print(data: bytes) -> None:
    if sys.stdout.isatty():  # A terminal would obey control codes in the text.
        data = _CONTROL.sub(lambda code: b"\\x%02x" % code[0][-1], data)
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(data)
    else:
        sys.stdout.write(data.decode())

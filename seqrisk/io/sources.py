"""Turn whatever the user has (files, lists, generators) into a `Corpus` or a streamed `Text`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from os import PathLike
from typing import Any, TypeAlias, TypedDict, Unpack

from seqrisk._base.errors import InputError, is_of, warn
from seqrisk._base.parallel import Executor
from seqrisk.corpus import checks
from seqrisk.corpus.alignment import n_untagged, spans_of
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.text import Shard, Text, rebatch
from seqrisk.corpus.tokenizer import Tokenizer
from seqrisk.io import files, formats, frames, objects
from seqrisk.io.layout import Layout, Options

Source: TypeAlias = Corpus | Text | PathLike[str] | Iterable[Any]
"""A corpus or text; a `Path` or several (file, folder, glob, or `-` for standard input); or
sentences, each a word list, a `(words, tags)` pair or a list of `(word, tag)` pairs; records or
spaCy Docs; a pandas frame or series, an Arrow table or a Hugging Face dataset."""

_SMALL_BYTES, _SMALL_SENTENCES = 4 << 20, 10_000  # Parsed as soon as they are opened.


class FileOptions(TypedDict, total=False):
    """How to read all the files of a call: the text, train, dev, labels and predictions."""

    column: str | None  # The tags' column or key: "xpos", "misc:NER", "ner_tags", "3".
    text_column: str | None  # The column or key of the text or words.
    fields: Sequence[str] | str | None  # Those to keep for slicing, such as "id,meta.source".
    encoding: str | None


class Reading(FileOptions, total=False):
    """How to read one source. Ordinary files need none of this."""

    format: str | None  # conllu, conll, csv, jsonl, json, parquet, spacy, text or tokens.
    tokenizer: Tokenizer | None  # For raw text.
    tag_names: Sequence[str] | None  # For tags stored as integers.
    other_columns: bool  # Keep those of column files, for a feature function that reads them.


def read(source: Source, **reading: Unpack[Reading]) -> Corpus:
    """Load a source into memory, with whatever tags it has."""
    corpus = load(source, Options("optional", **reading))
    return corpus if corpus.tagset else corpus.without_tags()


def as_labelled(source: Source, **reading: Unpack[Reading]) -> Corpus:
    """Load a source in which every token has a tag, for a model to learn from."""
    corpus = load(source, Options("required", is_main=False, **reading))
    if corpus.spans and (count := n_untagged(corpus, spans_of(corpus))):
        warn(
            f"{count:,} labelled spans overlap a longer one or share its word. They are scored, "
            "but a model that tags tokens learns only from the longer."
        )
    return corpus


def open_text(
    source: Source,
    *,
    labelled: bool = False,
    verbatim: bool = False,
    executor: Executor | None = None,
    **reading: Unpack[Reading],
) -> Text:
    """Open a source to be read in bounded batches, any number of times.

    Args:
        labelled: Every token must have a tag. Otherwise tags are never looked at.
        verbatim: Keep the lines of CoNLL-U files, so that `write` changes only the tags.
        executor: What works on its batches. By default one thread, or what a `Text` has.
    """
    options = Options("required" if labelled else "unread", verbatim=verbatim, **reading)
    text = stream(source, options)
    if executor is not None:
        text = replace(text, executor=executor)
    if _is_small(source, text):
        for _ in text.batches():  # Faults show before any long work, and the batches are kept.
            pass
    return text


def stream(source: Source, options: Options) -> Text:
    """Open a source without reading more of it than must be."""
    if options.format:
        formats.named(options.format)
    if isinstance(source, Corpus):
        return Text.of(_with_wanted_tags(_not_empty(source), options))
    if isinstance(source, Text):
        return replace(source, shards=[_rewrapped(shard, options) for shard in source.shards])
    paths, rows = _paths_or_rows(source)
    if paths:
        name = str(paths[0]) if len(paths) == 1 else f"{paths[0]} and the other files"
        return Text(files.shards(paths, options), name="standard input" if name == "-" else name)
    shard = partial(_batches, partial(_in_memory, rows, options), options)
    return Text([shard if rows is source else objects.SpooledShard(shard())])


def layouts(source: Source, options: Options) -> Iterator[Layout]:
    """Yield the layout of each file, or that of what is in memory. Each can be read only once."""
    paths, rows = _paths_or_rows([source] if isinstance(source, Corpus) else source)
    for file, _spool in files.opened(paths, options):
        yield formats.sniff(file, options)
    if not paths:
        yield _layout(rows, options)


def _layout(rows: Any, options: Options) -> Layout:
    return frames.decide(rows, options) if frames.is_table(rows) else objects.decide(rows, options)


def _in_memory(rows: Any, options: Options) -> Iterator[Corpus]:
    return rebatch(_layout(rows, options).read())


def _paths_or_rows(source: Any) -> tuple[list[Any], Any]:
    """Return the source's paths, or else its rows: itself, if it can be read more than once."""
    if frames.is_table(source):
        return [], source
    rows = _rows(source)
    first = list(islice(rows, 1))
    if not first:
        raise InputError("there are no sentences. A generator can be read only once.")
    if not isinstance(first[0], PathLike):
        return [], source if isinstance(source, Sequence) else chain(first, rows)
    paths = [*first, *rows]
    if not all(isinstance(path, PathLike) for path in paths):
        raise InputError("files and other things are mixed; give each file as a Path.")
    return paths, None


def _is_small(source: Source, text: Text) -> bool:
    sizes = [shard.size for shard in text.shards if isinstance(shard, files.FileShard)]
    if sizes:
        return sum(sizes) <= _SMALL_BYTES
    return isinstance(source, Sequence) and len(source) <= _SMALL_SENTENCES


def load(source: Source, options: Options) -> Corpus:
    if isinstance(source, Corpus):
        return _with_wanted_tags(_not_empty(source), options)
    corpus = Corpus.join(list(stream(source, options).batches()))
    checks.check_tag_count(len(corpus.tagset))
    return corpus


def _rows(source: Any) -> Iterator[Any]:
    if isinstance(source, PathLike):
        return iter([source])
    if isinstance(source, str | bytes):
        raise InputError(checks.AMBIGUOUS_STRING)
    if is_of(source, "datasets") and isinstance(source, Mapping):
        raise InputError(f"this dataset has the splits {', '.join(source)}; pass one of them.")
    if is_of(source, "spacy") and isinstance(source, Iterable):  # One Doc.
        return iter([source])
    if (
        isinstance(source, Mapping)
        or hasattr(source, "columns")
        or not isinstance(source, Iterable)
    ):
        raise InputError(
            f"cannot read sentences from a {type(source).__name__}; pass a Path, a Corpus, a "
            "pandas frame, a list of records, word lists, or zip(word_lists, tag_lists)."
        )
    match source:
        case tuple([[list(), *_], [list(), *_]]):
            raise InputError("for separate lists of sentences and of tags, pass zip(words, tags).")
    return checks.each_copied(source)


def _not_empty(corpus: Corpus) -> Corpus:
    if not len(corpus):
        raise InputError("the corpus has no sentences.")
    return corpus


def _rewrapped(shard: Shard, options: Options) -> Shard:
    """Return an open text's shard, with or without its tags as is wanted now."""
    if isinstance(shard, files.FileShard):
        is_kept = options.tags == "optional"
        verbatim = shard.options.verbatim or options.verbatim
        tags = shard.options.tags if is_kept else options.tags
        return replace(shard, options=replace(shard.options, tags=tags, verbatim=verbatim))
    return partial(_batches, shard, options)


def _batches(shard: Shard, options: Options) -> Iterator[Corpus]:
    done = 0
    for batch in shard():
        yield _with_wanted_tags(batch, options, done)
        done += len(batch)


def _with_wanted_tags(corpus: Corpus, options: Options, done: int = 0) -> Corpus:
    if options.tags == "unread":
        return corpus.without_tags()
    if options.tags == "required":
        if corpus.tag_ids is None:
            raise InputError(
                "this text has no tags, and labelled text is needed here; pass (words, tags) "
                "pairs, or a labelled file."
            )
        if corpus.tag_ids.min() == UNLABELLED:
            sentence = int(corpus.offsets.searchsorted(corpus.tag_ids.argmin(), side="right")) - 1
            cause = "a word has no tag, and labelled text is needed here; tag it."
            raise checks.SentenceError(done + sentence, cause)
    return corpus

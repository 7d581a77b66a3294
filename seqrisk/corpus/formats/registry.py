"""The formats by name, and how a file's format is recognised."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.formats import cells, columns, conllu, docbin, jsonl, prose, table
from seqrisk.corpus.formats.decoding import File
from seqrisk.corpus.formats.dialects import Dialect
from seqrisk.corpus.formats.readers import Options
from seqrisk.corpus.schemes import is_entity_tagset


@dataclass(frozen=True, slots=True)
class Format:
    read: Callable[[File, str, Options], Iterator[Corpus]]
    writer: type[cells.Writer]
    suffixes: tuple[str, ...]


FORMATS = {
    "conllu": Format(conllu.read, conllu.Writer, (".conllu", ".conllup")),
    "conll": Format(
        columns.read,
        columns.Writer,
        (".conll", ".tsv", ".tab", ".iob", ".iob2", ".bio", ".bioes", ".bmes"),
    ),
    "csv": Format(table.read, table.Writer, (".csv",)),
    "jsonl": Format(jsonl.read, jsonl.Writer, (".jsonl", ".ndjson")),
    "json": Format(jsonl.read, jsonl.ArrayWriter, (".json",)),
    "spacy": Format(docbin.read, docbin.Writer, (".spacy",)),
    "text": Format(prose.read, prose.Writer, (".txt", ".text")),
    "tokens": Format(prose.read_tokenized, prose.Writer, (".tok",)),
}
BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}

_CONLLU_ROW = re.compile(r"^\d+(?:\t[^\t\n]+){9}[ \t]*$|\A\s*# *global\.columns", re.MULTILINE)
_JSON = re.compile(r'\s*(?:\{\s*"[^"\n]*"\s*:|\[\s*\{\s*"|\[\s*(?:\[\s*)?"[^"\n]*"\s*[,\]])')
_FENCE = re.compile(r"\s*```\w*\n")


def named(format: str) -> Format:
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}.")
    return FORMATS[format]


def read(file: File, options: Options) -> Iterator[Corpus]:
    """Yield the file's sentences in blocks of any size."""
    format, head = recognise(file, options)
    if format not in ("text", "tokens") and _FENCE.match(head):
        raise file.error(None, "it starts with a Markdown code fence; delete the ``` lines.")
    if format == "csv" and not head.strip():
        return iter(())
    return named(format).read(file, head, options)


def recognise(file: File, options: Options) -> tuple[str, str]:
    """Return the file's format and its first lines, which are empty for a binary format."""
    format = options.format or BY_SUFFIX.get(file.suffix)
    if format == "spacy":
        return format, ""
    head = file.head()
    if format == "conllu" and not options.format and _is_narrow(head):
        return "conll", head  # Some entity corpora use this extension for three columns.
    if options.format or format not in (None, "text", "conll"):
        return format or "", head
    return _by_content(head, is_columns=format == "conll"), head


def _is_narrow(head: str) -> bool:
    if _CONLLU_ROW.search(head) or head.count("\n") < 3:
        return False
    layout = columns.Layout.of(head)
    return 2 <= layout.width <= 5 and layout.regularity == 1


def _by_content(head: str, *, is_columns: bool) -> str:
    if _JSON.match(head):
        return "jsonl"
    if _CONLLU_ROW.search(head):
        return "conllu"
    dialect = Dialect.of(head)
    rows = [row for row in dialect.first_rows(head) if any(row)]
    is_regular = dialect.agreement(head) >= 0.8 * len(rows) > 0
    if table.Header.find(rows, strict=True) or (is_regular and table.has_texts(rows)):
        return "csv"
    if is_columns and is_regular and dialect.separator != "\t":
        return "csv"
    return "conll" if is_columns or _has_columns(head) else "text"


def _has_columns(head: str) -> bool:
    layout = columns.Layout.of(head)
    lines = [line for line in head.split("\n")[:1000] if line.strip() and line[0] != "#"]
    if layout.regularity < 0.9 or not lines:
        return False
    rows = [columns.split(line, layout.on_spaces) for line in lines]
    words = [row[layout.word] for row in rows if len(row) > layout.word]
    if sum(" " in word for word in words) > len(words) / 2 + 2:
        return False
    has_breaks = bool(re.search(r"\S[ \t]*\n[ \t]*\n\s*\S", head))
    tags = [row[layout.tag] for row in rows if layout.tag and len(row) == layout.width]
    if layout.tag == 0 or layout.header:
        return True
    if not tags:
        return has_breaks and not any(" " in word for word in words)
    if not layout.on_spaces:
        return sum(" " in tag for tag in tags) <= len(tags) / 10 and len(tags) > len(rows) / 2
    if len(rows) < 3 and not is_entity_tagset(tags):
        return False  # "I love NYC" is a sentence.
    are_few = has_breaks and len(set(tags)) < len(tags) / 3
    return len(tags) >= 0.9 * len(rows) and (columns.are_tags(tags) or are_few)

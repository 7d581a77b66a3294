"""The formats by name, and how a file's format is recognised."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from seqrisk._base.errors import InputError, option
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import brat, cells, columns, conllu, docbin, frames, jsonl, names, prose, table
from seqrisk.io.decoding import File
from seqrisk.io.dialects import Dialect
from seqrisk.io.header import Header
from seqrisk.io.readers import Options


@dataclass(frozen=True, slots=True)
class Format:
    read: Callable[[File, str, Options], Iterator[Corpus]]
    writer: type[cells.Writer] | None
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
    "parquet": Format(frames.read_parquet, frames.ParquetWriter, (".parquet",)),
    "spacy": Format(docbin.read, docbin.Writer, (".spacy",)),
    "brat": Format(brat.read, None, (".ann",)),
    "tagged": Format(prose.read_tagged, None, ()),
    "text": Format(prose.read, prose.Writer, (".txt", ".text")),
    "tokens": Format(prose.read_tokenized, prose.Writer, (".tok",)),
}
BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}

_CONLLU_ROW = re.compile(r"^[\d.-]+(?:\t[^\t\n]+){9}[ \t]*$")
_JSON = re.compile(r'\s*(?:\{\s*"[^"\n]*"\s*:|\[\s*\{\s*"|\[\s*(?:\[\s*)?"[^"\n]*"\s*[,\]])')
_FENCE = re.compile(r"\s*```\w*\n")
_MARKED_WITHIN = 1 << 14  # Characters.
_NOT_READ = {
    r"(?m)^\S+\|t\|.*\n\s*\S+(\|a\||\t\d+\t\d+\t)": "PubTator; convert it to brat or JSON",
    r"#FORMAT=WebAnno": "WebAnno TSV; export it as CoNLL-U or CoNLL 2002",
    r"#begin document.*\n\S+\s+\d+\s+0\s": "CoNLL-2012; convert its brackets to BIO tags",
    r"(?m)^T\d+\t\S+ \d+ \d+\t": "brat standoff; name it NAME.ann, beside its text in NAME.txt",
    r"\A\s*(<\?xml|<\w[^<>]*>\s*<\w[^\t]*\Z)": "XML; convert it to columns or JSON",
    r"<ENAMEX\b|<START:\w+>": "inline markup; convert it to columns or JSON",
    r'\Ac=".*" \d+:\d+ \d+:\d+\|\|t=': "i2b2's concepts; convert them to brat or JSON",
    r"(?m)^nlu:\s+- intent:|^## intent:": "Rasa's training data; convert it to JSON",
    r"(?m)^\[ (\S+/[A-Z$]+ )+\] *$": "word/TAG text with chunks; delete the brackets",
    r"\A[\s(]*\((ROOT|TOP|S)\s+\(": "bracketed parse trees; convert them to CoNLL-U",
    r"\A\{\\rtf": "an RTF file; save it as plain text",
}


def named(format: str) -> Format:
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}.")
    return FORMATS[format]


def writer(format: str) -> type[cells.Writer]:
    if (found := named(format).writer) is None:
        raise InputError(f"the format {format} is only read; write columns, CoNLL-U or JSON.")
    return found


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
    if format in ("spacy", "parquet"):
        return format, ""
    head = file.head()
    if options.format or format not in (None, "text", "tokens", "conll", "conllu"):
        return format or "", head
    for pattern, what in _NOT_READ.items():
        if re.search(pattern, head[:_MARKED_WITHIN]):
            remedy = f"To read it as raw text, give {option('format', 'text')}."
            raise file.error(None, f"this is {what}. {remedy}")
    if format == "conllu":  # Some entity corpora use this extension for three columns.
        return "conll" if _is_narrow(head) else format, head
    if format == "tokens":
        return "tagged" if prose.tag_mark(head) else format, head
    return _by_content(head, is_columns=format == "conll"), head


def _is_conllu(head: str) -> bool:
    rows = [line for line in head.split("\n")[:1000] if line.strip() and line[0] != "#"]
    return bool(conllu.DECLARATION.search(head)) or 2 * sum(
        bool(_CONLLU_ROW.match(r)) for r in rows
    ) > len(rows)


def _is_narrow(head: str) -> bool:
    if _is_conllu(head) or head.count("\n") < 3:
        return False
    layout = columns.Layout.of(head)
    return 2 <= layout.width <= 5 and layout.regularity == 1


def _by_content(head: str, *, is_columns: bool) -> str:
    if _JSON.match(head):
        return "jsonl"
    if _is_conllu(head):
        return "conllu"
    dialect = Dialect.of(head)
    rows = [row for row in dialect.first_rows(head) if any(row) and not names.is_comment(row)]
    is_regular = dialect.agreement(head) >= 0.8 * len(rows) > 0
    if Header.find(rows, strict=True) or (is_regular and table.has_texts(rows)):
        return "csv"
    has_tags = is_columns or names.are_tags([row[-1] for row in rows])
    if has_tags and is_regular and dialect.separator in (",;|" if is_columns else ",;"):
        return "csv"
    if prose.tag_mark(head):
        return "tagged"
    return "conll" if is_columns or columns.are_columns(head) else "text"

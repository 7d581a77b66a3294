"""The formats by name, and `sniff`, which decides how a file is read."""

import re
from collections.abc import Callable
from typing import NamedTuple

from seqrisk._base.errors import InputError, option
from seqrisk.io import brat, cells, columns, conllu, docbin, frames, jsonl, prose, table
from seqrisk.io.decoding import File
from seqrisk.io.layout import Layout, Options


class Format(NamedTuple):
    decide: Callable[[Layout, str], Layout]  # Completes a layout, given the file's first lines.
    writer: type[cells.Writer] | None
    suffixes: tuple[str, ...]


FORMATS = {
    "conllu": Format(conllu.decide, conllu.Writer, (".conllu", ".conllup")),
    "conll": Format(
        columns.decide,
        columns.Writer,
        (".conll", ".tsv", ".tab", ".iob", ".iob2", ".bio", ".bioes", ".bmes"),
    ),
    "csv": Format(table.decide, table.Writer, (".csv",)),
    "jsonl": Format(jsonl.decide, jsonl.Writer, (".jsonl", ".ndjson")),
    "json": Format(jsonl.decide, jsonl.ArrayWriter, (".json",)),
    "parquet": Format(frames.decide_parquet, frames.ParquetWriter, (".parquet",)),
    "spacy": Format(docbin.decide, docbin.Writer, (".spacy",)),
    "brat": Format(brat.decide, None, (".ann",)),
    "tagged": Format(prose.decide, None, ()),
    "text": Format(prose.decide, prose.Writer, (".txt", ".text")),
    "tokens": Format(prose.decide, prose.Writer, (".tok",)),
}
BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}

_CONLLU_ROW = re.compile(r"^[\d.-]+(?:\t[^\t\n]+){9}[ \t]*$")
_JSON = re.compile(
    r'\s*(?:\{\s*"[^"\n]*"\s*:|\[\s*\{\s*"|\[\s*(?:\[\s*)?"[^"\n]*"\s*(?:,|\](?! *\w)))'
)
_FENCE = re.compile(r"\s*```\w*\n")
_MARKED_WITHIN = 1 << 14  # Characters.
_NOT_READ = {
    r"(?m)^\S+\|t\|.*\n\s*\S+(\|a\||\t\d+\t\d+\t)": "PubTator; convert it to brat or JSON",
    r"#FORMAT=WebAnno": "WebAnno TSV; export it as CoNLL-U or CoNLL 2002",
    r"#begin document.*\n\S+\s+\d+\s+0\s": "CoNLL-2012; convert its brackets to BIO tags",
    r"(?m)^T\d+\t\S+ \d+ \d+\t": "brat standoff; name it NAME.ann, beside its text in NAME.txt",
    r"\A\s*(<\?xml|<\w[^<>]*>\s*<\w(?=[^\t]*\Z)[^\t]*</\w)": "XML; convert it to columns or JSON",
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


def sniff(file: File, options: Options) -> Layout:
    """Decide from the file's name, its first lines and the options how it will be read."""
    layout, head = recognise(file, options)
    if layout.format not in ("text", "tokens") and _FENCE.match(head):
        raise file.error(None, "it starts with a Markdown code fence; delete the ``` lines.")
    return named(layout.format).decide(layout, head)


def recognise(file: File, options: Options) -> tuple[Layout, str]:
    """Return a layout with only its format, and the first lines unless the format is binary."""
    format = options.format or BY_SUFFIX.get(file.suffix, "")
    reason = "it was asked for" if options.format else f"the name ends in {file.suffix}"
    layout = Layout(file, options, format, reason)
    head = "" if format in ("spacy", "parquet") else file.head()
    if options.format or format not in ("", "text", "tokens", "conll", "conllu"):
        return layout, head
    for pattern, what in _NOT_READ.items():
        if re.search(pattern, head[:_MARKED_WITHIN]):
            remedy = f"To read it as raw text, give {option('format', 'text')}."
            raise file.error(None, f"this is {what}. {remedy}")
    found = _by_content(layout, head)
    return layout if found is None else Layout(file, options, *found), head


def _by_content(layout: Layout, head: str) -> tuple[str, str] | None:
    """Return a format and the reason for it, or None if the file's name is right."""
    if layout.format == "conllu":  # Some entity corpora use this extension for three columns.
        if _is_conllu(head) or head.count("\n") < 3:
            return None
        style = columns.Style.of(layout, head)
        is_narrow = 2 <= style.width <= 5 and style.regularity == 1
        return ("conll", "it has too few columns for CoNLL-U") if is_narrow else None
    if layout.format != "tokens":
        if _JSON.match(head):
            return "jsonl", "it starts as JSON does"
        if _is_conllu(head):
            return "conllu", "its rows are those of CoNLL-U"
        if table.is_table(layout, head, has_tags=layout.format == "conll"):
            return "csv", "its first rows are those of a table"
    if mark := prose.tag_mark(head):
        return "tagged", f"most of its words are like word{mark}TAG"
    if layout.format in ("conll", "tokens"):
        return None
    if columns.Style.of(layout, head).are_columns(head):
        return "conll", "its lines are regular columns"
    return "text", "its lines show no columns"


def _is_conllu(head: str) -> bool:
    rows = [line for line in head.split("\n")[:1000] if line.strip() and line[0] != "#"]
    return bool(conllu.DECLARATION.search(head)) or 2 * sum(
        bool(_CONLLU_ROW.match(r)) for r in rows
    ) > len(rows)

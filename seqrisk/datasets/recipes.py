"""Turn the files of a public corpus into the benchmark's: by genre, and with only what it uses."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import PurePosixPath
from typing import Literal

from seqrisk._base.errors import InputError
from seqrisk.corpus.schemes import split_tag

ENTITY_TYPES = ("PER", "LOC", "ORG")

_NEWDOC = re.compile(r"^# newdoc id = (.*?)\s*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Recipe:
    """How one file is made."""

    sources: Sequence[str]  # Paths or patterns in the repository.
    sha256: str  # The `content_hash` of the result.
    documents: str = ""  # Keep the documents whose id starts with this.
    listed_in: str | None = None  # Keep the documents that this file has, in its order.
    fifths: Sequence[int] = (0, 1, 2, 3, 4)  # Keep the units whose index modulo 5 is one of these.
    unit: Literal["sentence", "document"] = "sentence"

    def uses(self, path: str) -> bool:
        return path == self.listed_in or any(fnmatchcase(path, p) for p in self.sources)


@dataclass(frozen=True, slots=True)
class _Sentence:
    document: str
    comments: Mapping[str, str] = field(default_factory=dict)
    rows: Sequence[Sequence[str]] = ()


def treebank(recipe: Recipe, files: Mapping[str, str]) -> str:
    """Return CoNLL-U with only FORM, UPOS, XPOS and SpaceAfter, and without empty nodes."""
    lines = []
    for sentence in _chosen(recipe, files):
        kept = (key for key in ("newdoc id", "sent_id", "text") if key in sentence.comments)
        lines += [f"# {key} = {sentence.comments[key]}" for key in kept]
        for id, form, _, upos, xpos, *_, misc in sentence.rows:
            if "." not in id:
                spacing = "SpaceAfter=No" if "SpaceAfter=No" in misc.split("|") else "_"
                lines.append("\t".join([id, form, "_", upos, xpos, *"____", spacing]))
        lines.append("")
    return "".join(f"{line}\n" for line in lines)


def entity_file(
    recipe: Recipe, files: Mapping[str, str], columns: Sequence[int], types: Mapping[str, str]
) -> str:
    """Return words with BIO tags over `ENTITY_TYPES`, to which `types` renames others."""
    word, tag = columns
    lines = []
    for sentence in _chosen(recipe, files):
        if "newdoc id" in sentence.comments:
            lines += ["-DOCSTART-\tO", ""]
        previous = None
        for row in sentence.rows:
            prefix, type = split_tag(row[tag].strip())
            type = types.get(type, type)
            prefix = "I" if prefix == "I" and type == previous else "B"
            lines.append(f"{row[word]}\t{f'{prefix}-{type}' if type in ENTITY_TYPES else 'O'}")
            previous = type
        lines.append("")
    return "".join(f"{line}\n" for line in lines)


def content_hash(text: str) -> str:
    """Return the SHA-256 of a built file's sentences, sorted and without their comments."""
    blocks = (block.split("\n") for block in text.split("\n\n"))
    sentences = sorted("\n".join(line for line in block if "\t" in line) for block in blocks)
    return hashlib.sha256("\n\n".join(sentences).encode()).hexdigest()


def _chosen(recipe: Recipe, files: Mapping[str, str]) -> list[_Sentence]:
    sentences: list[_Sentence] = []
    for pattern in recipe.sources:
        paths = sorted(path for path in files if fnmatchcase(path, pattern))
        if not paths:
            raise InputError(f"the download has no {pattern}; check the mirror.")
        sentences += [sentence for path in paths for sentence in _sentences(path, files[path])]
    sentences = [s for s in sentences if s.document.startswith(recipe.documents)]
    if recipe.listed_in:
        rank = {id: i for i, id in enumerate(_NEWDOC.findall(files.get(recipe.listed_in, "")))}
        sentences = sorted(
            (s for s in sentences if s.document in rank), key=lambda s: rank[s.document]
        )
    units = [[sentence] for sentence in sentences]
    if recipe.unit == "document":
        units = [list(run) for _, run in groupby(sentences, lambda s: s.document)]
    return [s for index, unit in enumerate(units) if index % 5 in recipe.fifths for s in unit]


def _sentences(path: str, text: str) -> Iterator[_Sentence]:
    """Read leniently, since some of these files have ragged columns and tokens that are blank."""
    document = PurePosixPath(path).stem
    separator = "\t" if "\t" in text else " "
    lines = text.replace("\r\n", "\n").split("\n")
    for is_filled, run in groupby(lines, lambda line: bool(line.strip())):
        comments, rows = {}, []
        for line in run if is_filled else ():
            if line.startswith("#") and separator == "\t" and "\t" not in line:
                key, _, value = line[1:].partition("=")
                comments[key.strip()] = value.strip()
            elif (row := line.split(separator))[0].strip() not in ("", "-DOCSTART-"):
                rows.append(row)
        document = comments.get("newdoc id", document)
        if rows:
            yield _Sentence(document, comments, rows)

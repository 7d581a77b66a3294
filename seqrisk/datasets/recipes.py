"""Turn the files of a public corpus into the benchmark's: by genre, and with only what it uses."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import accumulate, groupby
from pathlib import PurePosixPath
from random import Random
from typing import Literal

from seqrisk._base.errors import InputError
from seqrisk.corpus.schemes import split_tag

ENTITY_TYPES = ("PER", "LOC", "ORG")

_NEWDOC = re.compile(r"^# newdoc id = (.*?)\s*$", re.MULTILINE)
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_CONLLU_COLUMNS = 10
_MOST_RUNS, _LONGEST_RUN = 3, 10


@dataclass(frozen=True, slots=True)
class Recipe:
    """How one file is made. Sentences are chosen in the order of the fields."""

    sources: Sequence[str]  # Paths or patterns in the repository.
    sha256: str  # The `content_hash` of the result.
    documents: str = ""  # Keep the documents whose id starts with this.
    where: Mapping[str, str] = field(default_factory=dict)  # Comments, and how each must start.
    without: Sequence[str] = ()  # Drop the sentences whose first cell is one of these.
    listed_in: str | None = None  # Keep the documents that this file has, in its order.
    fifths: Sequence[int] = (0, 1, 2, 3, 4)  # Keep the units whose index modulo 5 is one of these.
    unit: Literal["sentence", "document"] = "sentence"
    tokens: int | None = None  # Stop after the sentence that reaches this many words.
    bare: bool = False  # Write only stripped words with one tag each: no comments or documents.
    stitched: Mapping[str, str] = field(default_factory=dict)  # Languages, and their built files.

    def uses(self, path: str) -> bool:
        return path == self.listed_in or any(fnmatchcase(path, p) for p in self.sources)


@dataclass(frozen=True, slots=True)
class _SourceSentence:
    document: str
    comments: Mapping[str, str] = field(default_factory=dict)
    rows: Sequence[Sequence[str]] = ()

    @property
    def words(self) -> list[Sequence[str]]:
        """The rows, without CoNLL-U's multiword tokens and empty nodes."""
        return [
            row
            for row in self.rows
            if len(row) != _CONLLU_COLUMNS or not _RANGE_OR_EMPTY_NODE.fullmatch(row[0])
        ]


def treebank(recipe: Recipe, files: Mapping[str, str]) -> str:
    """Return CoNLL-U with only FORM, UPOS, XPOS and SpaceAfter, or if bare only FORM and UPOS."""
    lines_of = _bare_lines if recipe.bare else _treebank_lines
    return "".join(f"{line}\n" for s in _chosen(recipe, files) for line in (*lines_of(s), ""))


def entity_file(
    recipe: Recipe,
    files: Mapping[str, str],
    columns: Sequence[int],
    types: Mapping[str, str],
    *,
    kept_types: Sequence[str] | None = ENTITY_TYPES,
    attribute: str | None = None,
) -> str:
    """Return words with BIO tags.

    Args:
        columns: Of word and tag.
        types: New names for entity types.
        kept_types: After renaming, any other type becomes O. None keeps all.
        attribute: The tag's key, if its column has the form `KEY=VALUE|KEY=VALUE`.
    """
    word, tag = columns
    lines = []
    for sentence in _chosen(recipe, files):
        if "newdoc id" in sentence.comments and not recipe.bare:
            lines += ["-DOCSTART-\tO", ""]
        previous = None
        for row in sentence.words:
            cell = row[tag].strip()
            prefix, type = split_tag(_attributes(cell).get(attribute, "O") if attribute else cell)
            type = types.get(type, type)
            prefix = "I" if prefix == "I" and type == previous else "B"
            is_kept = type and (kept_types is None or type in kept_types)
            form = row[word].strip() if recipe.bare else row[word]
            lines.append(f"{form}\t{f'{prefix}-{type}' if is_kept else 'O'}")
            previous = type
        lines.append("")
    return "".join(f"{line}\n" for line in lines)


def language_file(
    recipe: Recipe, files: Mapping[str, str], attribute: str, languages: Sequence[str]
) -> str:
    """Return the words that have a letter, each with its language.

    That is an attribute of a treebank's MISC, or else the file which the word was stitched from.
    """
    if recipe.stitched:
        texts = {}
        for language, path in recipe.stitched.items():
            rows = (sentence.words for sentence in _sentences(path, files[path]))
            every = sorted(filter(None, ([r[1] for r in s if _has_letter(r[1])] for s in rows)))
            texts[language] = [s for i, s in enumerate(every) if i % 5 in recipe.fifths]
        sentences = stitched(texts, recipe.tokens or 0, seed=recipe.tokens or 0)
    else:
        tagged = (
            [(row[1], _attributes(row[-1].strip()).get(attribute, "")) for row in sentence.words]
            for sentence in _chosen(recipe, files)
        )
        sentences = [[(w, t) for w, t in s if t in languages and _has_letter(w)] for s in tagged]
    return "".join("".join(f"{w}\t{t}\n" for w, t in s) + "\n" for s in sentences if s)


def stitched(
    texts: Mapping[str, Sequence[Sequence[str]]], tokens: int, seed: int
) -> list[list[tuple[str, str]]]:
    """Return sentences of (word, language), each made of a few runs from monolingual sentences."""
    random, languages = Random(seed).random, list(texts)

    def below(limit: int) -> int:  # Only `random` gives the same numbers in every Python.
        return int(random() * limit)

    sentences = []
    while tokens > 0:
        sentence = []
        for _ in range(1 + below(_MOST_RUNS)):
            language = languages[below(len(languages))]
            words = texts[language][below(len(texts[language]))]
            start = below(len(words))
            run = words[start : start + 1 + below(_LONGEST_RUN)]
            sentence += [(word, language) for word in run]
        sentences.append(sentence)
        tokens -= len(sentence)
    return sentences


def content_hash(text: str) -> str:
    """Return the SHA-256 of a built file's sentences, sorted and without their comments."""
    blocks = (block.split("\n") for block in text.split("\n\n"))
    sentences = sorted("\n".join(line for line in block if "\t" in line) for block in blocks)
    return hashlib.sha256("\n\n".join(sentences).encode()).hexdigest()


def _treebank_lines(sentence: _SourceSentence) -> Iterator[str]:
    for key in ("newdoc id", "sent_id", "text"):
        if key in sentence.comments:
            yield f"# {key} = {sentence.comments[key]}"
    for id, form, _, upos, xpos, *_, misc in sentence.rows:
        if "." not in id:  # Not an empty node.
            spacing = "SpaceAfter=No" if "SpaceAfter=No" in misc.split("|") else "_"
            yield "\t".join([id, form, "_", upos, xpos, *"____", spacing])


def _bare_lines(sentence: _SourceSentence) -> Iterator[str]:
    for id, form, _, upos, *_ in sentence.words:
        yield "\t".join([id, form.strip(), "_", upos, *"______"])


def _has_letter(word: str) -> bool:
    return any(map(str.isalpha, word))


def _attributes(cell: str) -> dict[str, str]:
    return {key: value for key, _, value in (pair.partition("=") for pair in cell.split("|"))}


def _chosen(recipe: Recipe, files: Mapping[str, str]) -> list[_SourceSentence]:
    sentences: list[_SourceSentence] = []
    for pattern in recipe.sources:
        paths = sorted(path for path in files if fnmatchcase(path, pattern))
        if not paths:
            raise InputError(f"the download has no {pattern}; check the mirror.")
        sentences += [sentence for path in paths for sentence in _sentences(path, files[path])]
    sentences = [s for s in sentences if _is_wanted(s, recipe)]
    if recipe.listed_in:
        rank = {id: i for i, id in enumerate(_NEWDOC.findall(files.get(recipe.listed_in, "")))}
        sentences = sorted(
            (s for s in sentences if s.document in rank), key=lambda s: rank[s.document]
        )
    units = [[sentence] for sentence in sentences]
    if recipe.unit == "document":
        units = [list(run) for _, run in groupby(sentences, lambda s: s.document)]
    sentences = [s for index, unit in enumerate(units) if index % 5 in recipe.fifths for s in unit]
    if recipe.tokens is None:
        return sentences
    starts = accumulate((len(s.words) for s in sentences), initial=0)
    return [s for s, start in zip(sentences, starts, strict=False) if start < recipe.tokens]


def _is_wanted(sentence: _SourceSentence, recipe: Recipe) -> bool:
    return (
        sentence.document.startswith(recipe.documents)
        and all(sentence.comments.get(k, "").startswith(start) for k, start in recipe.where.items())
        and sentence.rows[0][0] not in recipe.without
    )


def _sentences(path: str, text: str) -> Iterator[_SourceSentence]:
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
            yield _SourceSentence(document, comments, rows)

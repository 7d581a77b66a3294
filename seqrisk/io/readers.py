"""What a caller asks of a reader, and the last steps that all readers share."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Literal

import numpy as np

from seqrisk._base.errors import option, warn
from seqrisk._base.interning import intern
from seqrisk._base.types import Ints
from seqrisk.corpus.checks import MAX_SENTENCE_TOKENS, MAX_TAGS
from seqrisk.corpus.corpus import NO_TAG, UNLABELLED, Corpus, FileName, composed
from seqrisk.corpus.tokenizer import Tokenizer
from seqrisk.io.decoding import File
from seqrisk.io.names import DOCUMENT, find

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Options:
    tags: Literal["unread", "optional", "required"] = "optional"
    column: str | None = None  # Where the tags are.
    format: str | None = None
    encoding: str | None = None
    tokenizer: Tokenizer | None = None  # For raw text.
    tag_names: Sequence[str] | None = None  # For tags stored as integers.
    other_columns: bool = False  # Keep the columns that are neither word nor tag.
    verbatim: bool = False  # Keep CoNLL-U lines, to be written back.
    predicted: bool = False  # A tagger's output is wanted, where a file also has people's answers.


def finish(corpus: Corpus, file: File, options: Options, lines: Ints) -> Corpus:
    """Tidy and check a freshly parsed block, given (T,) each token's line number."""
    if not len(corpus):
        return corpus
    if corpus.lengths.max() > MAX_SENTENCE_TOKENS:
        raise file.error(
            lines[corpus.offsets[corpus.lengths.argmax()]],
            f"this sentence is past the limit of {MAX_SENTENCE_TOKENS:,} tokens; split it.",
        )
    vocabulary, word_ids = corpus.vocabulary, corpus.word_ids
    accented = "\n".join(filterfalse(str.isascii, vocabulary))
    if _SURROGATE.search(accented) or not unicodedata.is_normalized("NFC", accented):
        vocabulary, word_ids = renamed(vocabulary, word_ids, tidy)
    if "" in vocabulary:
        empty = np.argmax(word_ids == vocabulary.index(""))
        raise file.error(lines[empty], "a word is empty; fill it in or delete it.")
    name = [FileName(file.name)] * len(corpus)
    fields = {"file": name, "document": name, **corpus.fields} if file.is_stored else corpus.fields
    corpus = replace(corpus, vocabulary=vocabulary, word_ids=word_ids, fields=fields)
    return corpus if options.tags == "unread" else _finish_tags(corpus, file, options, lines)


def with_document(fields: dict[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    """Add the field `document`, if another holds that under a name such as `doc_id`."""
    if "document" not in fields and (key := find(fields, DOCUMENT)):
        fields["document"] = list(map(FileName, fields[key]))  # So it is not written twice.
    return fields


def warn_of_layers(tag: int | None, layers: Sequence[int], file: File, options: Options) -> None:
    """Name the other columns of entities. Predictions usually come after their labels."""
    others = [str(i + 1) for i in layers if i != tag]
    if not (tag and others) or options.column or options.tags == "unread" or file.start:
        return
    if not options.predicted or tag < layers[-1]:
        flag = "--prediction-column" if options.predicted else "--column"
        warn(
            f"{file.name}: the tags were read from column {tag + 1}, but there are entities in "
            f"column {' and '.join(others)}; choose with {flag}, or its keyword in Python."
        )


def tidy(word: str) -> str:
    """Compose accents (NFC), and replace the halves of emoji that cut-off JSON strings hold."""
    return word if word.isascii() else composed(_SURROGATE.sub("\ufffd", word))


def renamed(
    names: Sequence[str], ids: Ints, rename: Callable[[str], str]
) -> tuple[Sequence[str], Ints]:
    """Rename a column's values once per distinct value, merging those that become equal."""
    new_names = list(map(rename, names))
    if new_names == names:
        return names, ids
    merged, table = intern(new_names)
    return merged, table[ids]


def _finish_tags(corpus: Corpus, file: File, options: Options, lines: Ints) -> Corpus:
    if corpus.tag_ids is None:
        corpus = corpus.with_tags([NO_TAG], np.zeros(corpus.n_tokens, dtype=np.int32))
    names = [tidy(tag.strip()) or NO_TAG for tag in corpus.tagset]
    tagset = [tag for tag in dict.fromkeys(names) if tag != NO_TAG]
    if len(tagset) > MAX_TAGS:
        raise file.error(
            None,
            f"{len(tagset):,} different tags are past the limit of {MAX_TAGS:,}; choose the "
            f"column that holds the tags with {option('column')}.",
        )
    corpus = replace(corpus, tagset=tuple(names))
    tag_ids = corpus.tags_in(tagset)
    tag_ids[tag_ids == len(tagset)] = UNLABELLED
    if options.tags == "required" and tag_ids.min() == UNLABELLED:
        token = tag_ids.argmin()
        raise file.error(
            lines[token],
            f"{corpus.vocabulary[corpus.word_ids[token]][:40]!r} has no tag, and labelled text is "
            f"needed here; add the tags, or say where they are with {option('column')}.",
        )
    _warn_of_misspellings(tagset, tag_ids, file, lines)
    probabilities = None if corpus.probabilities is None else corpus.probabilities_in(tagset)
    return replace(corpus, tagset=tuple(tagset), tag_ids=tag_ids, probabilities=probabilities)


def _warn_of_misspellings(tagset: Sequence[str], tag_ids: Ints, file: File, lines: Ints) -> None:
    counts = np.bincount(tag_ids + 1, minlength=len(tagset) + 1)[1:]
    usual: dict[str, int] = {}
    for tag in np.argsort(-counts, kind="stable").tolist():
        plain = (
            unicodedata.normalize("NFKC", tagset[tag][:99]).casefold().rstrip(".") or tagset[tag]
        )
        if counts[tag] and re.search(r'\w"$', tagset[tag]):
            warn(
                f"{file.place(lines[np.argmax(tag_ids == tag)])}: the tag {tagset[tag]!r} ends in "
                "a quotation mark, as if a spreadsheet had quoted it; remove the added marks."
            )
        elif usual.setdefault(plain, tag) != tag and counts[tag] == 1:
            warn(
                f"{file.place(lines[np.argmax(tag_ids == tag)])}: the tag {tagset[tag]!r} looks "
                f"like a slip for {tagset[usual[plain]]!r}; if it is one, mend it."
            )

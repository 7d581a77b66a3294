"""The last step of every reader: tidy words and tags, and refuse what cannot be used."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse

import numpy as np

from seqrisk._base.errors import option, warn
from seqrisk._base.interning import intern
from seqrisk._base.types import Ints
from seqrisk.corpus.checks import MAX_SENTENCE_TOKENS, MAX_TAGS
from seqrisk.corpus.corpus import NO_TAG, UNLABELLED, Corpus, FileName, composed
from seqrisk.io.decoding import File
from seqrisk.io.layout import Layout
from seqrisk.io.names import DOCUMENT, find

_SURROGATE = re.compile("[\ud800-\udfff]")


def finish(corpus: Corpus, layout: Layout, lines: Ints) -> Corpus:
    """Tidy and check a freshly parsed block, given (T,) each token's line number."""
    file, options = layout.file, layout.options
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
        vocabulary, word_ids = renamed(vocabulary, word_ids, _tidy)
    if "" in vocabulary:
        empty = np.argmax(word_ids == vocabulary.index(""))
        raise file.error(lines[empty], "a word is empty; fill it in or delete it.")
    fields = dict(corpus.fields)
    if "document" not in fields and (key := find(fields, DOCUMENT)):
        fields["document"] = list(map(FileName, fields[key]))  # So it is not written twice.
    if file.is_stored:
        name = [FileName(file.name)] * len(corpus)
        fields = {"file": name, "document": name, **fields}
    corpus = replace(corpus, vocabulary=vocabulary, word_ids=word_ids, fields=fields)
    return corpus if options.tags == "unread" else _finish_tags(corpus, layout, lines)


def _tidy(word: str) -> str:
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


def _finish_tags(corpus: Corpus, layout: Layout, lines: Ints) -> Corpus:
    file, options = layout.file, layout.options
    if corpus.tag_ids is None:
        corpus = corpus.with_tags([NO_TAG], np.zeros(corpus.n_tokens, dtype=np.int32))
    names = [_tidy(tag.strip()) or NO_TAG for tag in corpus.tagset]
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
    if not (options.predicted and corpus.spans):  # An extractor's types are one in any case.
        _warn_of_misspellings(tagset, tag_ids, file, lines)
    probabilities = None if corpus.probabilities is None else corpus.probabilities_in(tagset)
    return replace(corpus, tagset=tuple(tagset), tag_ids=tag_ids, probabilities=probabilities)


def _warn_of_misspellings(tagset: Sequence[str], tag_ids: Ints, file: File, lines: Ints) -> None:
    counts = np.bincount(tag_ids + 1, minlength=len(tagset) + 1)[1:]
    usual: dict[str, int] = {}
    for tag in np.argsort(-counts, kind="stable").tolist():
        start, rest = tagset[tag][:99], tagset[tag][99:]  # Normalising can take quadratic time.
        plain = (unicodedata.normalize("NFKC", start) + rest).casefold().rstrip(".") or tagset[tag]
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

"""Sentences held column by column: one array entry per token, and offsets to cut them up."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, pairwise
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from, runs_of, sequence_of, token_rows
from seqrisk._base.collector import collector_paused
from seqrisk._base.errors import InputError, require
from seqrisk._base.interning import intern as intern
from seqrisk._base.interning import intern_lines
from seqrisk._base.types import Bools, Floats, Ints, Keys
from seqrisk.corpus import checks
from seqrisk.corpus.document import Document, Span
from seqrisk.corpus.tokenizer import Tokenizer, tokenize

UNLABELLED = -1
NO_TAG = "_"
_STOCK_PHRASE = 5  # Tokens.
_BLAKE = hashlib.blake2b(digest_size=8)

_ABOUT_TAGS = ("confidences", "errors", "missed", "probabilities")
_PER_TOKEN = ("tag_ids", "spaces", "bounds", "dense", "other_columns", *_ABOUT_TAGS)
_PER_SENTENCE = ("items", "conllu", "documents", "spans")


class FileName(str):
    """A field's value that the reader supplied. Writers leave it out."""

    __slots__ = ()


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """S non-empty sentences of T tokens in all. Iterating gives each sentence's words."""

    vocabulary: Sequence[str]  # The distinct words that occur.
    word_ids: Ints  # (T,) int32 indices into `vocabulary`
    offsets: Ints  # (S + 1,) int64; sentence s is tokens offsets[s]:offsets[s + 1]
    tagset: tuple[str, ...] = ()
    tag_ids: Ints | None = None  # (T,) int32 indices into `tagset`, or UNLABELLED
    spaces: Bools | None = None  # (T,) whether a space follows the token
    dense: Floats | None = None  # (T, D) real-valued features
    items: Sequence[Any] | None = None  # (S,) CRFsuite items that the user has already built
    fields: Mapping[str, Sequence[str]] = field(default_factory=dict)  # (S,) file, document, ...
    confidences: Floats | None = None  # (T,) the probability that each tag is right; NaN: unknown
    errors: Floats | None = None  # (T,) expected wrong tags, or wrong and missed entities
    missed: Floats | None = None  # (T, entity types, sorted) expected entities left uncovered
    probabilities: Floats | None = None  # (T, len(tagset)) a tagger's stored distribution
    conllu: Sequence[bytes] | None = None  # (S,) the lines read, to be written back
    other_columns: Any = None  # (T,) an object array of tuples: what stood between word and tag
    documents: Sequence[Document | None] | None = None  # (S,) if the sentence came with a text
    bounds: Ints | None = None  # (T, 2) int32; the token is `document.text[start:end]`
    spans: Sequence[Sequence[Span] | None] | None = None  # (S,) if its tags were made from spans
    blanks: Sequence[tuple[int, Document]] = ()  # Documents without words, before which sentence

    def __post_init__(self) -> None:
        checks.check_offsets(self.offsets, self.n_tokens)
        checks.check_ids("word_ids", self.word_ids, 0, len(self.vocabulary))
        checks.check_ids("tag_ids", self.tag_ids, UNLABELLED, len(self.tagset))
        checks.check_lengths(self._columns(_PER_TOKEN), self.n_tokens, "tokens")
        checks.check_lengths(
            {**self._columns(_PER_SENTENCE), **self.fields}, len(self), "sentences"
        )

    @classmethod
    def from_sentences(
        cls,
        words: Iterable[Sequence[str]],
        tags: Iterable[Sequence[str | None]] | None = None,
        *,
        items: Iterable[Any] | None = None,
    ) -> "Corpus":
        """Build a corpus from word lists and, optionally, their tags and CRFsuite items.

        A token whose tag is None or `_` is unlabelled.
        """
        sentences = checks.as_rows(words, "words")
        offsets = offsets_from(checks.sentence_lengths(sentences))
        vocabulary, word_ids = _intern_strings(sentences, "word", offsets[-1])
        corpus = cls(vocabulary, word_ids, offsets)
        if items is not None:
            corpus = replace(corpus, items=checks.as_rows(items, "items", like=sentences))
        if tags is None:
            return corpus
        names, ids = _intern_strings(
            checks.as_rows(tags, "tags", like=sentences), "tag", offsets[-1]
        )
        labels = [name not in (None, NO_TAG) for name in names]
        checks.check_tag_count(sum(labels))
        return corpus.with_tags(*_keep(names, ids, np.array(labels, dtype=bool)))

    @classmethod
    def from_texts(cls, texts: Iterable[str] | str, tokenizer: Tokenizer | None = None) -> "Corpus":
        """Split raw texts into sentences and words. The field `document` numbers them from 1.

        `tokenizer` takes the place of the built-in rules for cutting a run of characters without
        white space into words.
        """
        corpus, text_of = tokenized(list(map(Document, checks.as_texts(texts))), tokenizer)
        return replace(corpus, fields={"document": [str(i + 1) for i in text_of.tolist()]})

    @classmethod
    def from_arrays(
        cls, dense: Iterable[Any], tags: Iterable[Sequence[str]] | None = None
    ) -> "Corpus":
        """Build a corpus that is not text, from one (length, D) feature array per sequence."""
        arrays = checks.as_feature_arrays(dense)
        corpus = cls.from_sentences([["_"] * len(rows) for rows in arrays], tags)
        return replace(corpus, dense=np.concatenate(arrays))

    @classmethod
    def join(cls, parts: Sequence["Corpus"]) -> "Corpus":
        """Concatenate corpora, keeping the columns that all of them have.

        A field that some lack is empty there, and spacing that some lack is a space everywhere.
        """
        if len(parts) == 1:
            return parts[0]
        before = offsets_from([len(part) for part in parts]).tolist()
        blanks = [
            (n + s, blank) for n, p in zip(before, parts, strict=False) for s, blank in p.blanks
        ]
        parts = [part for part in parts if len(part)] or parts
        checks.check_joinable([part.dense for part in parts])
        vocabulary, word_ids = _merge([(p.vocabulary, p.word_ids) for p in parts])
        offsets = offsets_from(np.concatenate([p.lengths for p in parts]))
        columns: dict[str, Any] = {}
        tagged = [(p.tagset, p.tag_ids) for p in parts if p.tag_ids is not None]
        if len(tagged) == len(parts):
            tagset, tag_ids = _merge(tagged)
            columns = {"tagset": tuple(tagset), "tag_ids": tag_ids}
            if all(p.probabilities is not None for p in parts):
                columns["probabilities"] = np.vstack([p.probabilities_in(tagset) for p in parts])
        if any(p.spaces is not None for p in parts):
            spaces = [np.ones(p.n_tokens, bool) if p.spaces is None else p.spaces for p in parts]
            columns["spaces"] = np.concatenate(spaces)
        if any(p.bounds is not None for p in parts):
            bounds = [np.zeros((p.n_tokens, 2)) if p.bounds is None else p.bounds for p in parts]
            columns["bounds"] = np.concatenate(bounds, dtype=np.int32, casting="unsafe")
        for name in ("documents", "spans"):
            if any(getattr(p, name) for p in parts):
                columns[name] = [row for p in parts for row in getattr(p, name) or [None] * len(p)]
        for name in (
            "dense",
            "other_columns",
            "confidences",
            "errors",
            "missed",
            "items",
            "conllu",
        ):
            values = [getattr(p, name) for p in parts]
            if all(value is not None for value in values):
                is_list = name in _PER_SENTENCE
                columns[name] = list(chain(*values)) if is_list else np.concatenate(values)
        fields = {
            name: list(chain.from_iterable(p.fields.get(name, [""] * len(p)) for p in parts))
            for name in dict.fromkeys(name for p in parts for name in p.fields)
        }
        return cls(vocabulary, word_ids, offsets, fields=fields, blanks=blanks, **columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[str]]:
        return iter(self.split(np.array(self.vocabulary, dtype=object)[self.word_ids].tolist()))

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} sentences, {self.n_tokens:,} tokens>"

    @property
    def n_tokens(self) -> int:
        return len(self.word_ids)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def keys(self) -> Keys:
        """(S,) a 64-bit hash of each sentence's words: equal in every corpus and process."""
        return self.hash_sentences(hash_strings(self.vocabulary)[self.word_ids])

    @property
    def telling(self) -> Bools:
        """(S,) which sentences are too long to recur by chance, or else the longest."""
        return self.lengths >= min(_STOCK_PHRASE, self.lengths.max())

    def hash_sentences(self, values: Keys) -> Keys:
        """Return (S,) a hash of each sentence's run of these (T,) values."""
        position = np.arange(self.n_tokens) - np.repeat(self.offsets[:-1], self.lengths)
        return np.add.reduceat(mix(values + position.astype(np.uint64)), self.offsets[:-1])

    def words(self, sentence: int) -> list[str]:
        ids = self.word_ids[self.offsets[sentence] : self.offsets[sentence + 1]]
        return [self.vocabulary[i] for i in ids]

    def tags(self) -> list[list[str]]:
        """Return each sentence's tags, with `_` for a token that has none."""
        if self.tag_ids is None:
            raise InputError("this text has no tags.")
        return self.split(np.array([*self.tagset, NO_TAG], dtype=object)[self.tag_ids].tolist())

    def own_values(self, sentence: int) -> dict[str, str]:
        """Return those of a sentence's fields that came from the input's content."""
        values = ((name, column[sentence]) for name, column in self.fields.items())
        return {name: value for name, value in values if not isinstance(value, FileName)}

    def to_pandas(self) -> Any:
        """Return a data frame with a row for each token, which `read` takes back."""
        sentences, words = sequence_of(self.offsets), np.array(self.vocabulary, dtype=object)
        columns: dict[str, Any] = {"sentence_id": sentences + 1, "word": words[self.word_ids]}
        if self.tag_ids is not None:
            columns["tag"] = np.array([*self.tagset, None], dtype=object)[self.tag_ids]
        if self.confidences is not None:
            columns["confidence"] = self.confidences
        if self.bounds is not None and all(self.documents or ()):
            columns["start"], columns["end"] = self.bounds.T
        for name, values in self.fields.items():
            columns.setdefault(name, np.array(list(map(str, values)), dtype=object)[sentences])
        return require("pandas", "pandas").DataFrame(columns)

    def split(self, column: Any) -> list[Any]:
        """Cut a list or array with one entry per token into sentences."""
        with collector_paused():
            return [column[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def tags_in(self, tagset: Sequence[str]) -> Ints:
        """Return (T,) indices into `tagset`: `len(tagset)` for other tags, or UNLABELLED."""
        if self.tag_ids is None:
            raise InputError("this text has no tags.")
        index = {tag: i for i, tag in enumerate(tagset)}
        table = [index.get(tag, len(tagset)) for tag in self.tagset]
        return np.array([*table, UNLABELLED], dtype=np.int32)[self.tag_ids]

    def probabilities_in(self, tagset: Sequence[str]) -> Floats:
        """Return the stored probabilities as (T, len(tagset)), with 0 for tags they lack."""
        if self.probabilities is None:
            raise InputError("this text has no stored probabilities.")
        same = np.equal.outer(np.array(self.tagset, dtype=object), np.array(tagset, dtype=object))
        return self.probabilities @ same

    def with_tags(self, tagset: Sequence[str], tag_ids: Ints) -> "Corpus":
        """Return these words with other tags. Spans and all probabilities are dropped."""
        tag_ids = np.asarray(tag_ids).astype(np.int32, copy=False)
        return replace(self, tagset=tuple(tagset), tag_ids=tag_ids, **_NOTHING_ABOUT_TAGS)

    def without_tags(self) -> "Corpus":
        if self.tag_ids is None:
            return self
        return replace(self, tagset=(), tag_ids=None, **_NOTHING_ABOUT_TAGS)

    def without_unused_tags(self) -> "Corpus":
        """Drop from the tag set the tags that no token has."""
        if self.tag_ids is None:
            return self
        used = np.bincount(self.tag_ids + 1, minlength=len(self.tagset) + 1)[1:] > 0
        return replace(self.with_tags(*_keep(self.tagset, self.tag_ids, used)), spans=self.spans)

    def select(self, sentences: Ints | Bools | slice) -> "Corpus":
        """Return the chosen sentences, in the order given."""
        chosen = np.arange(len(self))[sentences]
        rows = token_rows(self.offsets, chosen)
        used, word_ids = _renumber(self.word_ids[rows], len(self.vocabulary))

        def pick(values: Sequence[Any], indices: Ints = chosen) -> list[Any]:
            return list(map(values.__getitem__, indices.tolist()))

        columns = {name: values[rows] for name, values in self._columns(_PER_TOKEN).items()}
        columns |= {name: pick(values) for name, values in self._columns(_PER_SENTENCE).items()}
        return replace(
            self,
            vocabulary=pick(self.vocabulary, used),
            word_ids=word_ids,
            offsets=offsets_from(self.lengths[chosen]),
            fields={name: pick(values) for name, values in self.fields.items()},
            blanks=(),
            **columns,
        )

    def thinned(self, tokens: int) -> "Corpus":
        """Keep evenly spaced sentences, with up to about so many tokens."""
        if self.n_tokens <= tokens:
            return self
        return self.select(slice(None, None, -(-self.n_tokens // tokens)))

    def merged(self, goes_on: Bools) -> "Corpus":
        """Join each sentence for which (S,) `goes_on` holds to the one before, of its document."""
        kept = np.flatnonzero(~goes_on)
        firsts = self.select(kept)
        spans = self.spans and [
            None if self.spans[start] is None else [*chain(*filter(None, self.spans[start:stop]))]
            for start, stop in pairwise([*kept.tolist(), len(self)])
        ]
        return replace(
            self,
            offsets=np.append(self.offsets[kept], self.n_tokens),
            fields=firsts.fields,
            documents=firsts.documents,
            spans=spans,
            blanks=[(int(kept.searchsorted(s)), blank) for s, blank in self.blanks],
        )

    def batches(self, tokens: int) -> Iterator["Corpus"]:
        """Yield runs of whole sentences and documents, each ending once it has `tokens` tokens."""
        cuts = np.arange(len(self) + 1)
        if self.documents:
            pairs = pairwise([None, *self.documents, None])
            cuts = cuts[[after is None or after is not before for before, after in pairs]]
        for run in runs_of(self.offsets[cuts], tokens):
            start, stop = int(cuts[run.start]), int(cuts[run.stop])
            if stop - start == len(self):
                yield self
                continue
            last = stop if stop == len(self) else stop - 1
            blanks = [(s - start, blank) for s, blank in self.blanks if start <= s <= last]
            batch = self.select(slice(start, stop))
            yield replace(batch, blanks=blanks) if blanks else batch

    def _columns(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


_NOTHING_ABOUT_TAGS: dict[str, Any] = dict.fromkeys((*_ABOUT_TAGS, "spans"))


def has_words(text: Corpus) -> bool:
    """Tell text from sequences of numeric features, whose tokens all have one placeholder."""
    return text.dense is None or len(text.vocabulary) > 1


def tokenized(
    documents: Sequence[Document], tokenizer: Tokenizer | None, texts: Sequence[str] = ()
) -> tuple[Corpus, Ints]:
    """Return the documents' sentences, and (S,) the document of each.

    `texts` are cut in place of the documents' own, from which they may differ in white space.
    """
    texts = texts or [document.text for document in documents]
    checks.check_documents(
        np.array([*map(len, texts)]), checks.MAX_DOCUMENT_CHARACTERS, "characters"
    )
    found = tokenize(texts, tokenizer)
    sizes = np.bincount(found.text_of, np.diff(found.offsets))
    checks.check_documents(sizes, checks.MAX_SENTENCE_TOKENS, "tokens")
    blank = np.setdiff1d(np.arange(len(documents)), found.text_of)
    corpus = Corpus(
        found.vocabulary,
        found.word_ids,
        found.offsets,
        spaces=found.spaces,
        documents=[documents[d] for d in found.text_of.tolist()],
        bounds=found.bounds,
        blanks=[(int(found.text_of.searchsorted(d)), documents[d]) for d in blank.tolist()],
    )
    return corpus, found.text_of


def composed(word: str) -> str:
    """Return the NFC form. What is too long to be a word stays, as the time can be quadratic."""
    return unicodedata.normalize("NFC", word) if len(word) < 1_000 else word


def hash_strings(strings: Iterable[str]) -> Keys:
    """Return a stable 64-bit hash of each string, however its accents are composed."""
    digests = bytearray()
    for string in strings:
        state = _BLAKE.copy()  # Faster than making one.
        state.update(
            (string if string.isascii() else composed(string)).encode("utf-8", "surrogatepass")
        )
        digests += state.digest()
    return np.frombuffer(digests, "<u8")


def mix(values: Keys) -> Keys:
    """Scramble 64-bit values, after SplitMix64's finaliser."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        values = (values ^ (values >> np.uint64(29))) * np.uint64(multiplier)
    return values ^ (values >> np.uint64(31))


def _intern_strings(
    rows: Sequence[Sequence[Any]], what: str, tokens: int
) -> tuple[list[str], Ints]:
    with suppress(TypeError):
        names, ids = intern_lines("\n".join(map("\n".join, rows)))
        if len(ids) == tokens and all(names):
            return names, ids
    # What is left has line breaks, missing tags, or something to refuse.
    try:
        names, ids = intern(chain.from_iterable(rows))
    except TypeError:
        raise checks.not_a_string(rows, what) from None
    if not all(checks.is_valid(name, what) for name in names):
        raise checks.not_a_string(rows, what)
    return [name and str(name) for name in names], ids  # NumPy's strings become plain ones.


def _keep(names: Sequence[str], ids: Ints, kept: Bools) -> tuple[list[str], Ints]:
    table = np.append(np.where(kept, np.cumsum(kept) - 1, UNLABELLED), UNLABELLED)
    return list(compress(names, kept)), table[ids]


def _renumber(ids: Ints, size: int) -> tuple[Ints, Ints]:
    """Return the ids in order of first appearance, and each one's index among those."""
    table, positions = np.full(size, len(ids), np.int32), np.arange(len(ids), dtype=np.int32)
    np.minimum.at(table, ids, positions)
    used = ids[table[ids] == positions]
    table[used] = positions[: len(used)]
    return used, table[ids]


def _merge(columns: Sequence[tuple[Sequence[str], Ints]]) -> tuple[list[str], Ints]:
    names, ids = intern(chain.from_iterable(names for names, _ in columns))
    tables = np.split(ids, np.cumsum([len(names) for names, _ in columns])[:-1])
    merged = [
        np.append(table, np.int32(UNLABELLED))[old]
        for table, (_, old) in zip(tables, columns, strict=True)
    ]
    return names, np.concatenate(merged)

"""Sentences held column by column: one array entry per token, and offsets to cut them up."""

import gc
import hashlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, pairwise
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.interning import intern as intern
from seqrisk._base.interning import intern_lines
from seqrisk._base.ragged import offsets_from, runs_of, token_rows
from seqrisk._base.types import Bools, Floats, Ints, Keys
from seqrisk.corpus import checks
from seqrisk.corpus.tokenizer import Tokenizer, tokenize

UNLABELLED = -1
NO_TAG = "_"
_BLAKE = hashlib.blake2b(digest_size=8)

_ABOUT_TAGS = ("confidences", "entity_confidences", "probabilities")
_PER_TOKEN = ("tag_ids", "spaces", "dense", "other_columns", *_ABOUT_TAGS)
_PER_SENTENCE = ("items", "conllu")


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
    entity_confidences: Floats | None = None  # (T,) an entity's, stored at its first token
    probabilities: Floats | None = None  # (T, len(tagset)) a tagger's stored distribution
    conllu: Sequence[bytes] | None = None  # (S,) the lines read, to be written back
    other_columns: Any = None  # (T,) an object array of tuples: what stood between word and tag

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
        corpus, text_of = tokenized(checks.as_texts(texts), tokenizer)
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
        for name in ("dense", "other_columns", "confidences", "entity_confidences", *_PER_SENTENCE):
            values = [getattr(p, name) for p in parts]
            if all(value is not None for value in values):
                is_list = name in _PER_SENTENCE
                columns[name] = list(chain(*values)) if is_list else np.concatenate(values)
        fields = {
            name: list(chain.from_iterable(p.fields.get(name, [""] * len(p)) for p in parts))
            for name in dict.fromkeys(name for p in parts for name in p.fields)
        }
        return cls(vocabulary, word_ids, offsets, fields=fields, **columns)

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

    def split(self, column: Any) -> list[Any]:
        """Cut a list or array with one entry per token into sentences."""
        with _collector_paused():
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
        """Return these words with other tags. Confidences and probabilities are dropped."""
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
        return self.with_tags(*_keep(self.tagset, self.tag_ids, used))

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
            **columns,
        )

    def batches(self, tokens: int) -> Iterator["Corpus"]:
        """Yield runs of whole sentences, each ending as soon as it has `tokens` tokens."""
        for run in runs_of(self.offsets, tokens):
            yield self if run == slice(0, len(self)) else self.select(run)

    def _columns(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


_NOTHING_ABOUT_TAGS: dict[str, Any] = dict.fromkeys(_ABOUT_TAGS)


def has_words(text: Corpus) -> bool:
    """Tell text from sequences of numeric features, whose tokens all have one placeholder."""
    return text.dense is None or len(text.vocabulary) > 1


def tokenized(texts: Iterable[str], tokenizer: Tokenizer | None) -> tuple[Corpus, Ints]:
    """Return the sentences of raw texts, with their spacing, and (S,) the text of each."""
    vocabulary, word_ids, offsets, spaces, text_of = tokenize(texts, tokenizer)
    return Corpus(vocabulary, word_ids, offsets, spaces=spaces), text_of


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


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Making many lists sets off searches of the whole heap for cycles, which they cannot form."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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

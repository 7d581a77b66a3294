"""Sentences held column by column: one array entry per token, and offsets to cut them up."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, pairwise
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.ragged import offsets_from, token_rows
from seqrisk._base.types import Bools, Floats, Ints, Keys

UNLABELLED = -1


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

    @classmethod
    def from_sentences(
        cls,
        words: Iterable[Sequence[str]],
        tags: Iterable[Sequence[str]] | None = None,
        *,
        items: Iterable[Any] | None = None,
    ) -> "Corpus":
        """Build a corpus from word lists and, optionally, their tags and CRFsuite items."""
        sentences = list(words)
        vocabulary, word_ids = intern(chain.from_iterable(sentences))
        offsets = offsets_from([len(sentence) for sentence in sentences])
        corpus = cls(vocabulary, word_ids, offsets, items=None if items is None else list(items))
        if tags is None:
            return corpus
        tagset, tag_ids = intern(chain.from_iterable(tags))
        return corpus.with_tags(tagset, tag_ids)

    @classmethod
    def from_arrays(
        cls, dense: Sequence[Any], tags: Iterable[Sequence[str]] | None = None
    ) -> "Corpus":
        """Build a corpus that is not text, from one (length, D) feature array per sequence."""
        corpus = cls.from_sentences([["_"] * len(rows) for rows in dense], tags)
        return replace(corpus, dense=np.concatenate(dense, dtype=np.float64))

    @classmethod
    def join(cls, parts: Sequence["Corpus"]) -> "Corpus":
        """Concatenate corpora, keeping the columns that all of them have."""
        if len(parts) == 1:
            return parts[0]
        vocabulary, word_ids = _merge([(p.vocabulary, p.word_ids) for p in parts])
        offsets = offsets_from(np.concatenate([p.lengths for p in parts]))
        joined = cls(vocabulary, word_ids, offsets)
        tagged = [(p.tagset, p.tag_ids) for p in parts if p.tag_ids is not None]
        if len(tagged) == len(parts):
            joined = joined.with_tags(*_merge(tagged))
        columns: dict[str, Any] = {}
        for name in ("spaces", "dense", "items"):
            values = [getattr(p, name) for p in parts]
            if all(value is not None for value in values):
                columns[name] = list(chain(*values)) if name == "items" else np.concatenate(values)
        shared = [name for name in parts[0].fields if all(name in p.fields for p in parts)]
        fields = {name: [value for p in parts for value in p.fields[name]] for name in shared}
        return replace(joined, fields=fields, **columns)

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
        digests = b"".join(
            hashlib.blake2b(word.encode("utf-8", "surrogatepass"), digest_size=8).digest()
            for word in self.vocabulary
        )
        position = np.arange(self.n_tokens) - np.repeat(self.offsets[:-1], self.lengths)
        mixed = np.frombuffer(digests, "<u8")[self.word_ids] + position.astype(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's finaliser
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(multiplier)
        return np.add.reduceat(mixed ^ (mixed >> np.uint64(31)), self.offsets[:-1])

    def words(self, sentence: int) -> list[str]:
        ids = self.word_ids[self.offsets[sentence] : self.offsets[sentence + 1]]
        return [self.vocabulary[i] for i in ids]

    def tags(self) -> list[list[str]]:
        """Return each sentence's tags, with `_` for a token that has none."""
        if self.tag_ids is None:
            raise InputError("this text has no tags.")
        return self.split(np.array([*self.tagset, "_"], dtype=object)[self.tag_ids].tolist())

    def split(self, column: Any) -> list[Any]:
        """Cut a list or array with one entry per token into sentences."""
        return [column[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def tags_in(self, tagset: Sequence[str]) -> Ints:
        """Return (T,) indices into `tagset`: `len(tagset)` for other tags, or UNLABELLED."""
        if self.tag_ids is None:
            raise InputError("this text has no tags.")
        index = {tag: i for i, tag in enumerate(tagset)}
        table = [index.get(tag, len(tagset)) for tag in self.tagset]
        return np.array([*table, UNLABELLED], dtype=np.int32)[self.tag_ids]

    def with_tags(self, tagset: Sequence[str], tag_ids: Ints) -> "Corpus":
        return replace(self, tagset=tuple(tagset), tag_ids=tag_ids.astype(np.int32, copy=False))

    def without_tags(self) -> "Corpus":
        return replace(self, tagset=(), tag_ids=None)

    def without_unused_tags(self) -> "Corpus":
        """Drop from the tag set the tags that no token has."""
        if self.tag_ids is None:
            return self
        used = np.bincount(self.tag_ids + 1, minlength=len(self.tagset) + 1)[1:] > 0
        table = np.append(np.cumsum(used) - 1, UNLABELLED)
        return self.with_tags(list(compress(self.tagset, used)), table[self.tag_ids])

    def select(self, sentences: Ints | Bools | slice) -> "Corpus":
        """Return the chosen sentences, in the order given."""
        chosen = np.arange(len(self))[sentences]
        rows = token_rows(self.offsets, chosen)
        used, word_ids = np.unique(self.word_ids[rows], return_inverse=True)
        return replace(
            self,
            vocabulary=[self.vocabulary[i] for i in used.tolist()],
            word_ids=word_ids.astype(np.int32),
            offsets=offsets_from(self.lengths[chosen]),
            tag_ids=None if self.tag_ids is None else self.tag_ids[rows],
            spaces=None if self.spaces is None else self.spaces[rows],
            dense=None if self.dense is None else self.dense[rows],
            items=None if self.items is None else [self.items[i] for i in chosen],
            fields={name: [values[i] for i in chosen] for name, values in self.fields.items()},
        )

    def batches(self, tokens: int) -> Iterator["Corpus"]:
        """Yield runs of whole sentences with about `tokens` tokens each."""
        if self.n_tokens <= tokens:
            yield self
            return
        cuts = np.searchsorted(self.offsets, np.arange(0, self.n_tokens, tokens))
        for start, stop in pairwise(np.unique(np.append(cuts, len(self)))):
            yield self.select(slice(start, stop))


def intern(strings: Iterable[str]) -> tuple[list[str], Ints]:
    """Return the distinct strings in order of appearance, and each string's index among them."""
    column = list(strings)
    index = {string: i for i, string in enumerate(dict.fromkeys(column))}
    return list(index), np.fromiter(map(index.__getitem__, column), np.int32, len(column))


def _merge(columns: Sequence[tuple[Sequence[str], Ints]]) -> tuple[list[str], Ints]:
    names, ids = intern(chain.from_iterable(names for names, _ in columns))
    tables = np.split(ids, np.cumsum([len(names) for names, _ in columns])[:-1])
    merged = [
        np.append(table, UNLABELLED)[old] for table, (_, old) in zip(tables, columns, strict=True)
    ]
    return names, np.concatenate(merged).astype(np.int32)

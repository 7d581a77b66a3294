"""Text of any size, read one bounded batch at a time, as often as needed."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain, groupby
from typing import Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from seqrisk._base import progress
from seqrisk._base.errors import InputError
from seqrisk._base.parallel import Executor
from seqrisk._base.types import Keys
from seqrisk.corpus.checks import excerpt
from seqrisk.corpus.corpus import NO_TAG, Corpus, hash_strings, mix

BATCH_TOKENS = 50_000
_BATCH_SCORES = 3_000_000  # Tokens times tags: with many tags, batches are smaller.
_LONGEST_BATCH = 20  # Times the usual length. A sentence or document is never cut.
KEPT_BYTES = 64 << 20  # A text that takes no more than about this is parsed only once.
_LEAST_DRAWN = 100_000  # Tokens, so that one pass serves all the samples of an estimate.
_DRAWS_HELD = 32  # Many small arrays left among the freed batches would fragment the heap.
_LARGEST_MAPPED_SHARD = 256 << 20  # A worker holds a whole shard's results.

R = TypeVar("R")
Shard: TypeAlias = Callable[[], Iterator[Corpus]]
_Result: TypeAlias = tuple[int, int, R]  # The shard's index, the tokens read, and the value.


@dataclass(frozen=True, slots=True)
class Summary:
    """The hash covers words, features and any tags, and not format, order or batching.

    It tells texts apart, but is not cryptographic.
    """

    sentences: int = 0
    tokens: int = 0
    checksum: int = 0  # The sum of the sentences' hashes, modulo 2^64.

    @classmethod
    def of(cls, batch: Corpus) -> "Summary":
        return cls(len(batch), batch.n_tokens, int(_sentence_hashes(batch).sum()))

    def __add__(self, other: "Summary") -> "Summary":
        checksum = (self.checksum + other.checksum) % 2**64
        return Summary(self.sentences + other.sentences, self.tokens + other.tokens, checksum)

    @property
    def digest(self) -> str:
        return f"{self.checksum:016x}"


def _sentence_hashes(batch: Corpus) -> Keys:
    hashes = mix(batch.keys)
    if batch.dense is not None:
        bits = np.ascontiguousarray(batch.dense, dtype=np.float64).view(np.uint64)
        columns = np.arange(bits.shape[1], dtype=np.uint64)
        hashes = mix(hashes + batch.hash_sentences(mix(bits + columns).sum(axis=1)))
    if batch.tag_ids is not None:
        tags = hash_strings([*batch.tagset, NO_TAG])[batch.tag_ids]
        hashes = mix(hashes + batch.hash_sentences(tags))
    return hashes


@runtime_checkable
class StoredShard(Protocol):
    """A shard that a cluster's workers may be able to read for themselves."""

    @property
    def size(self) -> int:
        """About how many bytes of text it holds."""

    @property
    def is_portable(self) -> bool:
        """Whether its paths mean the same on other machines."""

    def __call__(self) -> Iterator[Corpus]: ...


@dataclass(slots=True)
class _Memory:
    batches: list[tuple[int, Corpus]] | None = None
    tokens: int | None = None
    summary: Summary | None = None
    draws: dict[int, tuple[Corpus, Keys]] = field(default_factory=dict)  # The last, by its seed.


@dataclass(frozen=True, slots=True)
class Text:
    """Shards that yield the same batches on every pass, however the work is spread."""

    shards: Sequence[Shard]
    executor: Executor = field(default_factory=Executor)
    name: str = "the text"
    batch_tokens: int = BATCH_TOKENS  # If fewer, the shards' batches are cut further.
    _memory: _Memory = field(default_factory=_Memory, init=False, repr=False, compare=False)

    @property
    def threads(self) -> int:
        return self.executor.threads

    @property
    def n_tokens(self) -> int:
        """Known from any pass that has been made."""
        return self._memory.tokens or self.summary().tokens

    @classmethod
    def of(cls, corpus: Corpus) -> "Text":
        return cls([partial(corpus.batches, BATCH_TOKENS)])

    def for_tags(self, n_tags: int) -> "Text":
        """Return the text in batches whose scores, for so many tags, take bounded memory."""
        tokens = min(self.batch_tokens, tokens_for(n_tags))
        if tokens == self.batch_tokens:
            return self
        cut = replace(self, batch_tokens=tokens)
        if kept := self._memory.batches:
            cut._memory.batches = [(i, part) for i, batch in kept for part in _parts(batch, tokens)]
        return cut

    def batches(self) -> Iterator[Corpus]:
        """Yield the batches in order, read in this process."""
        return (batch for _, batch in self._numbered_batches())

    def map(self, function: Callable[[Corpus], R], description: str = "Reading") -> Iterator[R]:
        """Yield `function(batch)` in order. It must be picklable and safe to run in threads."""
        return (value for _, _, value in self._results(function, description, add=False))

    def total(self, function: Callable[[Corpus], R], description: str = "Reading") -> R:
        """Add up `function(batch)`: in order within each shard, and then over the shards.

        The order is the same on threads and clusters, so even rounding errors are.
        """
        return _total(self._results(function, description, add=True))

    def summary(self) -> Summary:
        """Return the text's size and content hash, which the first call takes a pass to find."""
        if self._memory.summary is None:
            self._memory.summary = _total(
                self._results(Summary.of, "Counting", add=True, light=True)
            )
        return self._memory.summary

    def sample(self, tokens: int, seed: int = 0) -> Corpus:
        """Return all the text if it has at most `tokens` tokens, else random sentences of it.

        Every sentence draws a lot, and the lowest lots are taken until they reach `tokens`. A pass
        keeps only the lots below a bound, so memory is in proportion to the sample.
        """
        available = self.summary().tokens
        if available <= tokens:
            return Corpus.join(list(self.batches()))
        drawn = self._memory.draws.get(seed)
        share = (1.1 * max(tokens, _LEAST_DRAWN) + 1000) / available
        while drawn is None or drawn[0].n_tokens < tokens:
            draws = self._results(partial(_draw, share, seed), "Sampling", add=False, light=True)
            drawn, share = _gathered(value for _, _, value in draws), 2 * share
        self._memory.draws, (corpus, lots) = {seed: drawn}, drawn
        order = np.argsort(lots, kind="stable")
        before = np.cumsum(corpus.lengths[order]) - corpus.lengths[order]
        return corpus.select(np.sort(order[before < tokens]))

    def _numbered_batches(self) -> Iterator[tuple[int, Corpus]]:
        if self._memory.batches is not None:
            yield from self._memory.batches
            return
        kept, size = [], 0
        for index, shard in enumerate(self.shards):
            for batch in _cut(shard, self.batch_tokens):
                size += _footprint(batch)
                kept.append((index, batch))
                if size > KEPT_BYTES:
                    kept.clear()
                yield index, batch
        if not size:
            raise self._empty()
        self._memory.batches = kept or None

    def _results(
        self, function: Callable[[Corpus], R], description: str, *, add: bool, light: bool = False
    ) -> Iterator[_Result[R]]:
        """A `light` function is quicker than sending its batch to another process."""
        sizes = [shard.size if isinstance(shard, StoredShard) else np.inf for shard in self.shards]
        results: Iterator[_Result[R]]
        if self.executor.reads_shards(sizes):
            work = partial(_apply_to_shard, function, add)
            results = chain.from_iterable(self.executor.map(work, self._tasks(add=add)))
        else:
            executor = Executor(self.threads) if light else self.executor
            results = executor.map(partial(_apply, function), self._numbered_batches())
        tokens = 0
        with progress.task(description, self._memory.tokens) as advance:
            for result in results:
                tokens += result[1]
                advance(result[1])
                yield result
        if not tokens:
            raise self._empty()
        self._memory.tokens = tokens

    def _tasks(self, *, add: bool) -> Iterator[tuple[int, Shard]]:
        """Yield the shards that workers can read, and the others' batches one by one."""
        for index, shard in enumerate(self.shards):
            largest = float("inf") if add else _LARGEST_MAPPED_SHARD
            if isinstance(shard, StoredShard) and shard.is_portable and shard.size <= largest:
                yield index, partial(_cut, shard, self.batch_tokens)
            else:
                batches = _cut(shard, self.batch_tokens)
                yield from ((index, partial(iter, [batch])) for batch in batches)

    def _empty(self) -> InputError:
        return InputError(f"{self.name}: there are no sentences in it; check that it is complete.")


def tokens_for(n_tags: int) -> int:
    """Return how many tokens' scores may be held at once."""
    return _BATCH_SCORES // max(n_tags, 1)


def rebatch(blocks: Iterable[Corpus]) -> Iterator[Corpus]:
    """Yield the batches of the joined blocks, so that none depends on how a file was read."""
    held, tokens = list[Corpus](), 0
    for block in blocks:
        if tokens >= BATCH_TOKENS and len(held) == 1 and len(block) and block.documents is None:
            yield from held.pop().batches(BATCH_TOKENS)  # Joining it would only be undone.
            tokens = 0
        held.append(block)
        tokens += block.n_tokens
        if tokens > BATCH_TOKENS and len(block):
            *full, last = Corpus.join(held).batches(BATCH_TOKENS)
            yield from full
            held, tokens = [last], last.n_tokens  # Even if it is full: blank documents may follow.
    if tokens:
        yield Corpus.join(held)


def _cut(shard: Shard, tokens: int) -> Iterator[Corpus]:
    if tokens >= BATCH_TOKENS:
        return shard()
    return (part for batch in shard() for part in _parts(batch, tokens))


def _parts(batch: Corpus, tokens: int) -> Iterator[Corpus]:
    for part in batch.batches(tokens):
        if part.n_tokens > (_LONGEST_BATCH + 1) * tokens:
            raise InputError(
                f"{excerpt(part.words(len(part) - 1))} ends a sentence or document of over "
                f"{_LONGEST_BATCH * tokens:,} tokens, the limit with so many tags; split it."
            )
        yield part


def _total(results: Iterable[_Result[R]]) -> R:
    shards = groupby(results, operator.itemgetter(0))
    return _sum(_sum(value for _, _, value in own) for _, own in shards)


def _sum(values: Iterable[R]) -> R:
    return reduce(operator.add, values)


def _apply(function: Callable[[Corpus], R], numbered: tuple[int, Corpus]) -> _Result[R]:
    index, batch = numbered
    return index, batch.n_tokens, function(batch)


def _apply_to_shard(
    function: Callable[[Corpus], R], add: bool, numbered: tuple[int, Shard]
) -> list[_Result[R]]:
    index, shard = numbered
    results: list[_Result[R]] = []
    for batch in shard():
        tokens, value = batch.n_tokens, function(batch)
        if add and results:
            _, earlier, total = results.pop()
            tokens, value = earlier + tokens, _sum([total, value])
        results.append((index, tokens, value))
    return results


def _draw(share: float, seed: int, batch: Corpus) -> tuple[Corpus, Keys]:
    """Return the sentences whose lots are in the lowest `share`, and those lots."""
    # Seeded by the words, the lots are the same wherever and whenever the batch is read.
    rng = np.random.default_rng([seed % 2**64, int(mix(batch.keys).sum())])
    lots = rng.integers(2**63, size=len(batch), dtype=np.uint64)
    chosen = lots <= int(min(share, 1) * 2**63)
    return batch.select(chosen), lots[chosen]


def _gathered(draws: Iterable[tuple[Corpus, Keys]]) -> tuple[Corpus, Keys]:
    def joined(held: Sequence[tuple[Corpus, Keys]]) -> tuple[Corpus, Keys]:
        return Corpus.join([c for c, _ in held]), np.concatenate([lots for _, lots in held])

    held = []
    for draw in draws:
        held.append(draw)
        if len(held) > _DRAWS_HELD:
            held = [joined(held)]
    return joined(held)


def _footprint(batch: Corpus) -> int:
    """Return about how many bytes a batch takes."""
    arrays = sum(array.nbytes for array in (batch.dense, batch.probabilities) if array is not None)
    per_token = 30 if batch.documents is None else 60
    return arrays + per_token * batch.n_tokens + sum(map(len, batch.conllu or ()))

"""The window tagger: networks over five words, each described by labels and by how it is used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits

from seqrisk._base.archive import Archive
from seqrisk._base.parallel import shared_out
from seqrisk._base.progress import task
from seqrisk._base.types import Floats32, Keys
from seqrisk.corpus.corpus import Corpus, mix
from seqrisk.taggers.protocol import Member, Tagging
from seqrisk.taggers.window import inputs, training
from seqrisk.taggers.window._products import every_row, without_faint
from seqrisk.taggers.window.augmentation import AugmentedText, tag_counts
from seqrisk.taggers.window.contexts import (
    ContextClasses,
    ContextCounts,
    casing,
    context_vectors,
    principal_directions,
    split_by_document,
)
from seqrisk.taggers.window.lexicon import Lexicon, Tally, shares
from seqrisk.taggers.window.network import Network, mean_tagging
from seqrisk.taggers.window.recipes import recipe_for
from seqrisk.taggers.window.spelling import Feature, Spelling, lowercase_all_caps

AUGMENTED_TOKENS = 100_000  # The most that the networks learn from; the lexicon reads the rest too.
TRAINING_TOKENS = 250_000  # The most that a network is shown, counting repeats.
_LEAST_TRAINING_TOKENS = 10_000
_LAYERS = ("embeddings", "hidden", "output", "bias", "transition")


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """What has been counted in new text."""

    sentences: Keys
    contexts: ContextCounts
    casing: Tally


@dataclass(frozen=True, slots=True, eq=False)
class WindowTagger(Member):
    """Only `reading` depends on the new text, so one training serves any number of texts."""

    tags: tuple[str, ...]
    lexicon: Lexicon
    classes: ContextClasses
    directions: Floats32
    contexts: ContextCounts  # In the labelled text.
    networks: Sequence[Network] = ()
    word_dropout: bool = False  # Whether it treats every word as one that it has no labels for.
    reading: Reading | None = None
    by_document: bool = False  # Whether it counts within each document, and not over the batch.
    is_frozen: bool = False  # Whether it counts nothing in new text.
    kind: ClassVar[str] = "window"

    @property
    def name(self) -> str:
        return "lexical"

    @classmethod
    def train(
        cls,
        text: Corpus,
        seed: int = 0,
        threads: int = 1,
        networks: int | None = None,
        epochs: int = 12,
    ) -> "WindowTagger":
        """Learn `text.tagset` from a text in which every token has a tag."""
        text, rng = lowercase_all_caps(text), np.random.default_rng(seed)
        stride = -(-text.n_tokens // AUGMENTED_TOKENS)
        keys = Spelling.of(text.vocabulary).keys
        lexicon = Lexicon.of(keys, tag_counts(text))
        classes = ContextClasses.of(keys, np.bincount(text.word_ids, minlength=len(keys)))
        counts = ContextCounts.of(text, keys, classes, lexicon, keys[:, Feature.WORD])
        tagger = cls(text.tagset, lexicon, classes, principal_directions(counts), counts)

        def contexts_of(cased: Corpus, spelling: Spelling) -> Floats32:
            words = spelling.words
            return tagger._contexts(words, words, [], [casing(cased, spelling, words)])

        data = AugmentedText.of(text, stride, classes.shapes, contexts_of, rng)
        networks = networks or recipe_for(len(text.tagset)).networks
        tokens = min(TRAINING_TOKENS, max(epochs * text.n_tokens, _LEAST_TRAINING_TOKENS))
        with threadpool_limits(1), task("Training the judge", networks * tokens) as advance:
            train = partial(training.train, data, tokens, advance=advance)
            return replace(tagger, networks=shared_out(train, rng.spawn(networks), threads))

    @classmethod
    def from_archive(cls, archive: Archive) -> "WindowTagger":
        header, arrays = archive.header, archive.arrays
        classes = ContextClasses(arrays["classes.words"], arrays["classes.shapes"])
        keys = arrays["contexts.keys"]
        contexts = _sparse(arrays, (len(keys) + 1, 2 * len(classes)))
        lexicon = Tally(arrays["lexicon.keys"], sparse.csr_array(arrays["lexicon.counts"]))
        return cls(
            tuple(map(str, header["tags"])),
            Lexicon(lexicon, most_tags=arrays["contexts.totals"].shape[1] // 2),
            classes,
            arrays["directions"],
            ContextCounts(Tally(keys, contexts), Tally(keys, arrays["contexts.totals"])),
            [
                Network(*(arrays[f"network{n}.{name}"] for name in _LAYERS))
                for n in range(header["networks"])
            ],
            bool(header["word_dropout"]),
        )

    def to_archive(self) -> Archive:
        """Return all but what it has read of new text."""
        contexts, totals = self.contexts.contexts, self.contexts.totals
        header: dict[str, Any] = {
            "tags": self.tags,
            "networks": len(self.networks),
            "word_dropout": self.word_dropout,
        }
        arrays = {
            "lexicon.keys": self.lexicon.tally.keys,
            "lexicon.counts": self.lexicon.tally.rows.toarray(),
            "classes.words": self.classes.words,
            "classes.shapes": self.classes.shapes,
            "directions": self.directions,
            "contexts.keys": contexts.keys,
            "contexts.data": contexts.rows.data,
            "contexts.indices": contexts.rows.indices,
            "contexts.indptr": contexts.rows.indptr,
            "contexts.totals": totals.rows,
        }
        for n, network in enumerate(self.networks):
            layers = zip(_LAYERS, (*network.layers, network.transition), strict=True)
            arrays |= {f"network{n}.{name}": layer for name, layer in layers}
        return Archive(header, arrays)

    @property
    def fingerprint(self) -> str:
        outputs = {str(n): network.output for n, network in enumerate(self.networks)}
        return Archive({"tags": self.tags, "word_dropout": self.word_dropout}, outputs).digest()

    def spelling(self, text: Corpus) -> Spelling:
        return Spelling.of(text.vocabulary)

    def with_target_counts(self, text: Corpus) -> "WindowTagger":
        """Return the tagger that knows how this text, and no earlier one, uses its words."""
        text = lowercase_all_caps(text)
        spelling = self.spelling(text)
        return replace(self, reading=self._read(text, spelling, spelling.words))

    def frozen(self) -> "WindowTagger":
        """Return the tagger whose output for a sentence depends on that sentence alone."""
        return replace(self, reading=None, is_frozen=True)

    def run(self, batch: Corpus) -> Tagging:
        """Sentences that it has not read are read first."""
        batch = lowercase_all_caps(batch)
        spelling = self.spelling(batch)
        if self.by_document:
            batch, rows, documents = split_by_document(batch)
            spelling = spelling.select(rows)
            counted_as = spelling.words + mix(documents.astype(np.uint64))
            readings = [self._read(batch, spelling, counted_as)]
        else:
            counted_as, readings = spelling.words, self._readings(batch, spelling)
        contexts = self._contexts(
            spelling.words, counted_as, [r.contexts for r in readings], [r.casing for r in readings]
        )
        keys, used = spelling.keys, every_row(without_faint(contexts))
        words = inputs.describe(keys, self.lexicon, self.classes.shapes, used)
        table = inputs.table(
            [inputs.drop_out(words, keys, self.lexicon) if self.word_dropout else words]
        )
        own = without_faint(inputs.sentence_style(batch, spelling))
        return mean_tagging(self.networks, table, inputs.windows(batch), own, batch.offsets)

    def _readings(self, batch: Corpus, spelling: Spelling) -> list[Reading]:
        if self.is_frozen:
            return []
        if self.reading is None:
            return [self._read(batch, spelling, spelling.words)]
        unread = ~np.isin(spelling.sentence_keys(batch), self.reading.sentences)
        if not unread.any():
            return [self.reading]
        # With the batch's own vocabulary, so that its spelling serves.
        words = batch.word_ids[np.repeat(unread, batch.lengths)]
        rest = Corpus(batch.vocabulary, words, np.append(0, np.cumsum(batch.lengths[unread])))
        return [self.reading, self._read(rest, spelling, spelling.words)]

    def _read(self, text: Corpus, spelling: Spelling, counted_as: Keys) -> Reading:
        counts = ContextCounts.of(text, spelling.keys, self.classes, self.lexicon, counted_as)
        return Reading(spelling.sentence_keys(text), counts, casing(text, spelling, counted_as))

    def _contexts(
        self, words: Keys, counted_as: Keys, read: list[ContextCounts], casings: list[Tally]
    ) -> Floats32:
        """Describe the words by the labelled text, and by what was read under `counted_as`."""
        capitals = sum(
            (tally[counted_as] for tally in casings), np.zeros((len(words), 2), np.float32)
        )
        texts = [(self.contexts, words), *((counts, counted_as) for counts in read)]
        vectors = context_vectors(texts, self.directions)
        return np.hstack([vectors, shares(capitals, 1.0)])


def _sparse(arrays: Mapping[str, NDArray[Any]], shape: tuple[int, int]) -> Any:
    parts = tuple(arrays[f"contexts.{name}"] for name in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape)
    matrix.check_format(full_check=True)
    return matrix

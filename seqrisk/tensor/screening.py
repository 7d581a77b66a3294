"""A sample of the text, and the checks on it that need no decomposition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from seqrisk._base.arrays import pair_rows, sequence_of
from seqrisk._base.errors import InputError, option
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat
from seqrisk.taggers.mapped import unmapped
from seqrisk.taggers.protocol import Tagging
from seqrisk.tensor.dependence import least_correlation
from seqrisk.tensor.states import MAX_STATES
from seqrisk.tensor.views import Views, log_softmax

_SAMPLE_TOKENS = 50_000
_PROBE_TOKENS = 2_000  # All that a slow tagger has to tag for the screen to turn it down.
_TESTABLE_TOKENS = 10_000  # With fewer, natural language can pass the test of its words.
_TOKENS_PER_TAG = 500
_LEAST_CORRELATION = 0.01
_STRONG_CORRELATION = 0.1
_LEAST_PERSISTENCE = 0.1  # Of a tagger's tags, which its mistakes make less orderly than the truth.

_LEAKING = Caveat(
    "leaking-features",
    "The tagger's scores for a token depend on the tokens around it, so its past, local and "
    "future views overlap. Use another method, or a model with local features.",
    "unreliable",
)
_ENTITIES = Caveat(
    "no-entity-metrics",
    "The tensor method estimates token accuracy, not entity F1. Use the judge for entities.",
)
NO_RUNS = Caveat(
    "dependent-words",
    "The tags do not come in runs, and the words are not seen to be independent given their tags. "
    "As with parts of speech, the classes found in the text need then not be the tags. Use "
    "another method.",
    "unreliable",
)
_SIGNIFICANCE = 1e-4


class NotApplicable(InputError):
    """The tagger is not of a kind that the tensor method can work on."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Random sentences of the text, and what the tagger makes of them when that is asked."""

    evidence: Evidence

    def __post_init__(self) -> None:
        n_tags, states = len(self.evidence.tagger.tags), self.evidence.states
        if not 2 <= n_tags <= MAX_STATES:
            raise NotApplicable(
                f"the tensor method holds (tags)^3 moments and takes 2 to {MAX_STATES} tags, but "
                f"the tagger has {n_tags:,}; use another method."
            )
        if isinstance(states, int) and not n_tags <= states <= MAX_STATES:
            raise InputError(
                f"{option('states')} counts the hidden states of all {n_tags} tags together, so "
                f"give {n_tags} to {MAX_STATES}, or auto; it is {states}."
            )

    @cached_property
    def text(self) -> Corpus:
        return self.evidence.text.sample(_SAMPLE_TOKENS, self.evidence.seed)

    @cached_property
    def tagging(self) -> Tagging:
        return self.evidence.tagger.run(self.text)

    @cached_property
    def is_local_chain(self) -> bool:
        """Whether the tagger's own scores make three separate views."""
        if unmapped(self.evidence.tagger).local is False or self._probe[1].chain is None:
            return False
        assert self.tagging.chain is not None
        return not scores_vary_within_words(self.text, self.tagging.chain)

    @cached_property
    def words_depend(self) -> bool:
        """Given the tags."""
        return words_depend(self.text, len(self.evidence.tagger.tags))

    @property
    def may_be_language(self) -> bool:
        return self.words_depend or self.text.n_tokens < _TESTABLE_TOKENS

    @cached_property
    def has_runs(self) -> bool:
        text, tagging = self._probe
        found = (persistence(tagging.best, text.offsets, apart) for apart in (1, 2))
        return min(found) >= _LEAST_PERSISTENCE

    @cached_property
    def context_correlation(self) -> float:
        """The least between a token's scores and its context's, if they make separate views."""
        if not self.is_local_chain or self.tagging.chain is None:
            return 0.0
        views = Views.of(self.tagging.chain)
        return least_correlation(views.local, views.context)

    @property
    def is_like_parts_of_speech(self) -> bool:
        """Whether the words depend on each other while the context says little about a tag."""
        if not self.words_depend or self.has_runs:
            return False
        return self.context_correlation < _STRONG_CORRELATION

    def caveats(self) -> list[Caveat]:
        """Return those that hold whichever views are used."""
        tags = self.evidence.tagger.tags
        caveats = [_ENTITIES] if is_entity_tagset(tags) else []
        interior = int(np.maximum(self.text.lengths - 2, 0).sum())
        if interior < (enough := _TOKENS_PER_TAG * len(tags)):
            message = (
                f"{interior:,} tokens with a neighbour on each side are too few for three views "
                f"of {len(tags)} tags. Give at least {enough:,}, or use another method."
            )
            very_few = 5 * interior < enough
            caveats.append(Caveat("few-tokens", message, "unreliable" if very_few else "caution"))
        return caveats

    def chain_caveats(self) -> list[Caveat]:
        """Return those against decomposing the tagger's own scores."""
        if not self.is_local_chain:
            return [_LEAKING]
        if self.evidence.states not in (None, len(self.evidence.tagger.tags)):
            return []  # Its K scores are then not all that the views hold.
        return [NO_RUNS] if self.is_like_parts_of_speech else weak_context(self.context_correlation)

    @cached_property
    def _probe(self) -> tuple[Corpus, Tagging]:
        text = self.text.select(slice(None, None, 1 + self.text.n_tokens // _PROBE_TOKENS))
        return text, self.evidence.tagger.run(text)


def weak_context(correlation: float) -> list[Caveat]:
    message = (
        f"Some tags cannot be told apart by their neighbours (least correlation "
        f"{correlation:.2g}). Use another method."
    )
    return [Caveat("weak-context", message, "unreliable")] * (correlation < _LEAST_CORRELATION)


def screened(evidence: Evidence) -> Caveat | Sample:
    """Return the first reason to pass the method over, or else the sample that showed none."""
    if is_entity_tagset(evidence.tagger.tags):
        return _ENTITIES
    try:
        sample = Sample(evidence)
    except NotApplicable as error:
        return not_applicable(error)
    if evidence.states is None and sample.is_like_parts_of_speech:
        return NO_RUNS
    if caveats := sample.caveats():
        return caveats[0]
    if sample.is_local_chain:
        return next(iter(sample.chain_caveats()), sample)
    if not has_words(sample.text):
        return _LEAKING
    return NO_RUNS if sample.may_be_language and not sample.has_runs else sample


def screen(evidence: Evidence) -> Caveat | None:
    """Return a reason to pass the tensor method over, if one is quick to find.

    It reads at most a sample of the text. None is no promise: the full verdict checks more.
    """
    found = screened(evidence)
    return found if isinstance(found, Caveat) else None


def not_applicable(error: InputError) -> Caveat:
    return Caveat("not-applicable", f"Not applicable: {error}", "unreliable")


def scores_vary_within_words(sample: Corpus, chain: Chain) -> bool:
    """Whether one word gets different scores in different places, sentence edges aside."""
    if not _is_text(sample):
        return False
    edges = np.append(chain.offsets[:-1], chain.offsets[1:] - 1)
    words = np.delete(sample.word_ids, edges)
    local = np.exp(log_softmax(np.delete(chain.unary, edges, axis=0)))
    _, example, inverse = np.unique(words, return_index=True, return_inverse=True)
    return not np.allclose(local, local[example[inverse]], atol=1e-3)


def words_depend(sample: Corpus, n_states: int) -> bool:
    """Whether neighbouring words are associated beyond what so many hidden states could cause.

    In an HMM the table of neighbouring pairs has that rank, however the words are binned. This
    is a chi-square test of its further canonical correlations. Natural language fails it.
    """
    if not _is_text(sample):
        return False
    key = np.bincount(sample.word_ids)[sample.word_ids] + sample.word_ids / sample.n_tokens
    bins = np.searchsorted(np.sort(key), key) * (3 * n_states + 12) // len(key)
    table, rows = np.zeros((bins.max() + 1,) * 2), pair_rows(sample.offsets)
    np.add.at(table, (bins[rows - 1], bins[rows]), 1)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) <= n_states:
        return False
    scale = np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)))
    beyond = np.linalg.svd(table / scale, compute_uv=False)[n_states:]
    freedom = np.prod(np.subtract(table.shape, n_states))
    return bool(chdtrc(freedom, len(rows) * beyond @ beyond) < _SIGNIFICANCE)


def persistence(tags: Ints, offsets: Ints, distance: int) -> float:
    """Return Cohen's kappa between the tags that lie so far apart in a sentence."""
    sentence, n_tags = sequence_of(offsets), int(tags.max()) + 1
    rows = np.flatnonzero(sentence[distance:] == sentence[:-distance])
    table = np.zeros((n_tags, n_tags))
    np.add.at(table, (tags[rows], tags[rows + distance]), 1)
    return kappa(table)


def kappa(table: Floats) -> float:
    """Return the agreement beyond chance in a square table of counts: 1 if it is perfect."""
    shares = table / max(table.sum(), 1e-9)
    chance = shares.sum(axis=0) @ shares.sum(axis=1)
    return float((shares.trace() - chance) / max(1 - chance, 1e-9))


def _is_text(sample: Corpus) -> bool:
    return sample.dense is None and len(sample.vocabulary) > 1

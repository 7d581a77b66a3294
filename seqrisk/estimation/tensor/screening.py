"""A sample of the text, and the checks on it that need no decomposition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.naming import option
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat
from seqrisk.estimation.tensor import probes
from seqrisk.estimation.tensor.dependence import least_correlation
from seqrisk.estimation.tensor.states import MAX_STATES
from seqrisk.estimation.tensor.views import Views
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.mapped import unmapped
from seqrisk.taggers.protocol import Tagging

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
        model = unmapped(self.evidence.tagger)
        if (isinstance(model, CRF) and model.local is False) or self._probe[1].chain is None:
            return False
        assert self.tagging.chain is not None
        return not probes.scores_vary_within_words(self.text, self.tagging.chain)

    @cached_property
    def words_depend(self) -> bool:
        """Given the tags."""
        return probes.words_depend(self.text, len(self.evidence.tagger.tags))

    @property
    def may_be_language(self) -> bool:
        return self.words_depend or self.text.n_tokens < _TESTABLE_TOKENS

    @cached_property
    def has_runs(self) -> bool:
        text, tagging = self._probe
        found = (probes.persistence(tagging.best, text.offsets, apart) for apart in (1, 2))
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

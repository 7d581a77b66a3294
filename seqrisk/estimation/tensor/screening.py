"""Checks that need no decomposition, and tell quickly when the tensor method cannot be trusted."""

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat
from seqrisk.estimation.tensor import probes
from seqrisk.taggers.protocol import Tagger

_MAX_TAGS = 50
_SAMPLE_TOKENS = 50_000
_TOKENS_PER_TAG = 500
_LEAST_CORRELATION = 0.01
_ASSOCIATION_LIMITS = (0.1, 0.2)  # For caution, and for unreliable.

_LEAKING = Caveat(
    "leaking-features",
    "The tagger's scores for a token depend on the words around it, so its past, local and future "
    "views overlap. Use another method, or a model with local features.",
    "unreliable",
)
_ENTITIES = Caveat(
    "no-entity-metrics",
    "The tensor method estimates token accuracy, not entity F1. Use the judge for entities.",
)


def screen(evidence: Evidence) -> Caveat | None:
    """Return a reason why the tensor method's verdict cannot be `ok`, if one is quick to find.

    It reads at most a sample of the text. None is no promise: the full verdict checks more.
    """
    found = screened(evidence)
    return found if isinstance(found, Caveat) else None


def screened(evidence: Evidence) -> Caveat | Chain:
    """Return the first reason for doubt, or else the scores of the sample that showed none."""
    if known := tagger_caveats(evidence.tagger):
        return known[0]
    try:
        sample, chain = draw_sample(evidence)
    except NotApplicable as error:
        return Caveat("not-applicable", f"Not applicable: {error}", "unreliable")
    caveats = sample_caveats(sample, chain)
    return caveats[0] if caveats else chain


class NotApplicable(InputError):
    """The tagger is not of a kind that the tensor method can work on."""


def draw_sample(evidence: Evidence) -> tuple[Corpus, Chain]:
    """Return random sentences of the text and their scores, having checked the tagger's kind."""
    n_tags = len(evidence.tagger.tags)
    if not 2 <= n_tags <= _MAX_TAGS:
        raise NotApplicable(
            f"the tensor method holds (tags)^3 moments and takes 2 to {_MAX_TAGS} tags, but the "
            f"tagger has {n_tags:,}; use another method."
        )
    probe = next(evidence.text.batches()).select(slice(1))
    if evidence.tagger.run(probe).chain is not None:
        sample = evidence.text.sample(_SAMPLE_TOKENS, evidence.seed)
        if (chain := evidence.tagger.run(sample).chain) is not None:
            return sample, chain
    raise NotApplicable(
        "the tensor method needs the unary and transition scores of a linear chain, which this "
        "tagger does not give; use another method."
    )


def tagger_caveats(tagger: Tagger) -> list[Caveat]:
    found = {
        _LEAKING: getattr(tagger, "local", None) is False,
        _ENTITIES: is_entity_tagset(tagger.tags),
    }
    return [caveat for caveat, applies in found.items() if applies]


def sample_caveats(sample: Corpus, chain: Chain) -> list[Caveat]:
    caveats = [_LEAKING] if probes.scores_vary_within_words(sample, chain) else []
    association = probes.unexplained_association(sample, chain)
    if association > _ASSOCIATION_LIMITS[0]:
        message = (
            "Neighbouring words depend on each other in ways that their tags cannot explain "
            f"(association {association:.2g}), as is usual in natural language. Use another method."
        )
        strong = association > _ASSOCIATION_LIMITS[1]
        caveats.append(Caveat("dependent-words", message, "unreliable" if strong else "caution"))
    n_tags = len(chain.transition)
    interior = int(np.maximum(sample.lengths - 2, 0).sum())
    if interior < _TOKENS_PER_TAG * n_tags:
        message = (
            f"{interior:,} tokens with a neighbour on each side are too few for the third moments "
            f"of {n_tags} tags. Give at least {_TOKENS_PER_TAG * n_tags:,}, or use another method."
        )
        very_few = 5 * interior < _TOKENS_PER_TAG * n_tags
        caveats.append(Caveat("few-tokens", message, "unreliable" if very_few else "caution"))
    if (correlation := probes.context_correlation(chain)) < _LEAST_CORRELATION:
        message = (
            f"Some tags cannot be told apart by their neighbours (least correlation "
            f"{correlation:.2g}). Use another method."
        )
        caveats.append(Caveat("weak-context", message, "unreliable"))
    return caveats

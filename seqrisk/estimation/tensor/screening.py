"""Checks that need no decomposition, and tell quickly when the tensor method cannot be trusted."""

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat
from seqrisk.estimation.tensor.positions import log_softmax
from seqrisk.estimation.tensor.views import Views
from seqrisk.moments.statistics import with_constant
from seqrisk.moments.whitening import Whitener
from seqrisk.taggers.protocol import Tagger

MAX_TAGS = 50
SAMPLE_TOKENS = 50_000
_TOKENS_PER_TAG = 500
_LEAST_CORRELATION = 0.01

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
    if known := tagger_caveats(evidence.tagger):
        return known[0]
    try:
        sample, chain = draw_sample(evidence)
    except NotApplicable as error:
        return Caveat("not-applicable", str(error).capitalize(), "unreliable")
    return next(iter(sample_caveats(sample, chain)), None)


class NotApplicable(InputError):
    """The tagger is not of a kind that the tensor method can work on."""


def draw_sample(evidence: Evidence) -> tuple[Corpus, Chain]:
    """Return random sentences of the text and their scores, having checked the tagger's kind."""
    n_tags = len(evidence.tagger.tags)
    if not 2 <= n_tags <= MAX_TAGS:
        raise NotApplicable(
            f"the tensor method holds (tags)^3 moments and takes 2 to {MAX_TAGS} tags, but the "
            f"tagger has {n_tags:,}; use another method."
        )
    probe = next(evidence.text.batches()).select(slice(1))
    if evidence.tagger.run(probe).chain is not None:
        sample = evidence.text.sample(SAMPLE_TOKENS, evidence.seed)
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
    caveats = [_LEAKING] if _scores_vary_within_words(sample, chain) else []
    n_tags = len(chain.transition)
    if sample.n_tokens < _TOKENS_PER_TAG * n_tags:
        message = (
            f"{sample.n_tokens:,} tokens are too few for the third moments of {n_tags} tags. "
            f"Give at least {_TOKENS_PER_TAG * n_tags:,}, or use another method."
        )
        very_few = 5 * sample.n_tokens < _TOKENS_PER_TAG * n_tags
        caveats.append(Caveat("few-tokens", message, "unreliable" if very_few else "caution"))
    if (correlation := context_correlation(chain)) < _LEAST_CORRELATION:
        message = (
            f"Some tags cannot be told apart by their neighbours (least correlation "
            f"{correlation:.2g}), as is usual in natural language. Use another method."
        )
        caveats.append(Caveat("weak-context", message, "unreliable"))
    return caveats


def context_correlation(chain: Chain) -> float:
    """Return the K-th canonical correlation between the tagger's local and context views.

    It is at most the product of what each view says about the tags, along its worst direction.
    """
    views = Views.of(chain)
    local, context = _whitened(views.local), _whitened(views.context)
    return float(np.linalg.svd(local.T @ context / len(local), compute_uv=False)[-2])


def _whitened(view: Floats) -> Floats:
    extended = with_constant(view)
    return extended @ Whitener.of(extended.T @ extended).forward.T


def _scores_vary_within_words(sample: Corpus, chain: Chain) -> bool:
    """Whether one word gets different scores in different places, sentence edges aside."""
    if sample.dense is not None:
        return False
    edges = np.append(chain.offsets[:-1], chain.offsets[1:] - 1)
    words = np.delete(sample.word_ids, edges)
    local = np.exp(log_softmax(np.delete(chain.unary, edges, axis=0)))
    _, example, inverse = np.unique(words, return_index=True, return_inverse=True)
    return not np.allclose(local, local[example[inverse]], atol=1e-3)

"""Exact inference in linear chains, over ragged batches of plain arrays."""

from seqrisk.chain.inference import (
    Expectations,
    Messages,
    entropy,
    expectations,
    log_likelihood,
    log_marginals,
    log_partition,
    marginals,
    messages,
    pair_log_marginals,
    path_scores,
    sample,
    span_probabilities,
    viterbi,
)
from seqrisk.chain.scores import Chain

__all__ = [
    "Chain",
    "Expectations",
    "Messages",
    "entropy",
    "expectations",
    "log_likelihood",
    "log_marginals",
    "log_partition",
    "marginals",
    "messages",
    "pair_log_marginals",
    "path_scores",
    "sample",
    "span_probabilities",
    "viterbi",
]

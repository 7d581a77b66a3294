"""A tagger's log loss per sentence, and its output at another temperature."""

import numpy as np

from seqrisk import chain
from seqrisk._base.types import Floats, Ints
from seqrisk.taggers.protocol import ChainTagging, PlainTagging, Tagging

_LEAST = 1e-12  # Stored probabilities are rounded, so a 0 among them only means "small".
_RANGE = (0.05, 5.0)


def log_loss(tagging: Tagging, gold: Ints, offsets: Ints) -> Floats | None:
    """Return (S,) -log p(gold); NaN where a token is unlabelled or has a tag the tagger lacks."""
    if tagging.chain is not None:
        known = (gold >= 0) & (gold < tagging.chain.unary.shape[1])
        loss = -chain.log_likelihood(tagging.chain, gold * known)
    elif (probabilities := tagging.probabilities) is not None:
        known = (gold >= 0) & (gold < probabilities.shape[1])
        chosen = probabilities[np.arange(len(gold)), gold * known]
        loss = np.add.reduceat(-np.log(np.maximum(chosen, _LEAST)), offsets[:-1])
    else:
        return None
    return np.where(np.logical_and.reduceat(known, offsets[:-1]), np.maximum(loss, 0), np.nan)


def expected_log_loss(tagging: Tagging, inverse_temperature: float, offsets: Ints) -> Floats | None:
    """Return (S,) E[-log p(y)] for y drawn from the tempered p. At 1 this is the entropy."""
    if (scores := tagging.chain) is not None:
        # The mean score under p^b is the derivative of log Z(b scores) in b.
        less, more = (
            chain.log_partition(scores.scaled(inverse_temperature + h)) for h in (-1e-5, 1e-5)
        )
        return np.maximum(chain.log_partition(scores) - (more - less) / 2e-5, 0)
    truth = tempered(tagging, inverse_temperature).probabilities
    if truth is None or tagging.probabilities is None:
        return None
    by_token = -(truth * np.log(np.maximum(tagging.probabilities, _LEAST))).sum(axis=1)
    return np.add.reduceat(by_token, offsets[:-1])


def tempered(tagging: Tagging, inverse_temperature: float) -> Tagging:
    """Return the output with p raised to the `inverse_temperature`, and normalised."""
    if tagging.chain is not None:
        return (
            tagging
            if inverse_temperature == 1
            else ChainTagging(tagging.chain.scaled(inverse_temperature))
        )
    if tagging.probabilities is None:
        return tagging
    powers = np.maximum(tagging.probabilities, _LEAST) ** inverse_temperature
    return PlainTagging(tagging.best, powers / powers.sum(axis=1, keepdims=True), tagging.spans)


def fit_inverse_temperature(tagging: Tagging, gold: Ints, offsets: Ints) -> float:
    """Return the one with the least log loss on labelled text; 1 if nothing has a loss."""
    from scipy.optimize import minimize_scalar

    def total(logarithm: float) -> float:
        loss = log_loss(tempered(tagging, np.exp(logarithm)), gold, offsets)
        return 0.0 if loss is None else float(loss[np.isfinite(loss)].sum())

    if total(0.0) == 0:
        return 1.0
    best = minimize_scalar(total, bounds=np.log(_RANGE), options={"xatol": 1e-3})
    return float(np.exp(best.x))

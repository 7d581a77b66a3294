"""Kernels on log scores, which are exact however extreme the scores are.

`following` is a row of scratch, and a last argument after it receives the result.
"""

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Ints
from seqrisk.chain.scores import Chain


def messages(chain: Chain, reverse: bool = False) -> tuple[Floats, Floats]:
    """Return the normalised message into each token, and log Z. `reverse` starts from the last."""
    transition = np.ascontiguousarray(chain.transition.T) if reverse else chain.transition
    edges = (chain.end, chain.start) if reverse else (chain.start, chain.end)
    top = float(transition.max(initial=-1e300))
    links, scratch = (transition, np.exp(transition - top), *edges), np.empty((3, len(transition)))
    message, log_z = np.empty_like(chain.unary), np.zeros(len(chain.offsets) - 1)
    _pass(chain.unary, chain.offsets, links, top, reverse, scratch, message, log_z)
    return message, log_z


@kernel
def _pass(
    unary: Floats,
    offsets: Ints,
    links: tuple[Floats, ...],
    top: float,
    reverse: bool,
    scratch: Floats,
    message: Floats,
    log_z: Floats,
) -> None:
    # message[t, j] = logsumexp_i(message[t-1, i] + unary[t-1, i] + transition[i, j]) - constant
    transition, step, start, end = links
    n_tags, belief, mass, terms = len(transition), scratch[0], scratch[1], scratch[2]
    for s in range(len(log_z)):
        t, direction = (offsets[s + 1] - 1, -1) if reverse else (offsets[s], 1)
        for j in range(n_tags):
            message[t, j] = start[j]
        for remaining in range(offsets[s + 1] - offsets[s] - 1, -1, -1):
            log_z[s] += _normalise(message[t])
            for i in range(n_tags):
                belief[i] = message[t, i] + unary[t, i] + (0.0 if remaining else end[i])
            log_z[s] += _normalise(belief)
            if not remaining:
                break
            t += direction
            mass[:] = 0.0
            for i in range(n_tags):
                weight = np.exp(belief[i])
                for j in range(n_tags):
                    mass[j] += weight * step[i, j]
            for j in range(n_tags):
                if mass[j] > 1e-200:
                    message[t, j] = np.log(mass[j]) + top
                else:  # Underflow may have mattered.
                    for i in range(n_tags):
                        terms[i] = belief[i] + transition[i, j]
                    message[t, j] = _normalise(terms)


@kernel
def entropy(
    log_marginals: Floats,
    ahead: Floats,
    transition: Floats,
    offsets: Ints,
    following: Floats,
    result: Floats,
) -> None:
    # H(y) = H(y_1) + sum_t H(y_t | y_t-1), where ahead = unary + backward message.
    for s in range(len(result)):
        result[s] = _entropy(log_marginals[offsets[s]])
        for t in range(offsets[s] + 1, offsets[s + 1]):
            for i in range(len(transition)):
                if log_marginals[t - 1, i] > -40.0:  # Anything less is lost in rounding.
                    _condition(transition[i], ahead[t], following)
                    result[s] += np.exp(log_marginals[t - 1, i]) * _entropy(following)


@kernel
def sample(
    ahead: Floats,
    transition: Floats,
    offsets: Ints,
    start: Floats,
    uniform: Floats,
    following: Floats,
    tags: Ints,
) -> None:
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            _condition(start if t == offsets[s] else transition[tags[t - 1]], ahead[t], following)
            left = uniform[t]
            for j in range(len(following)):
                if following[j] > -np.inf and left >= 0.0:
                    tags[t] = j
                    left -= np.exp(following[j])


@kernel
def spans(
    log_marginals: Floats,
    ahead: Floats,
    transition: Floats,
    tags: Ints,
    starts: Ints,
    stops: Ints,
    following: Floats,
    logs: Floats,
) -> None:
    for n in range(len(starts)):
        total = log_marginals[starts[n], tags[starts[n]]]
        for t in range(starts[n] + 1, stops[n]):
            _condition(transition[tags[t - 1]], ahead[t], following)
            total += following[tags[t]]
        logs[n] = total


@kernel
def _condition(leaving: Floats, ahead: Floats, following: Floats) -> None:
    """Set `following` to log p(y_t | y_t-1), given the scores of leaving y_t-1."""
    for j in range(len(following)):
        following[j] = leaving[j] + ahead[j]
    _normalise(following)


@kernel
def _normalise(scores: Floats) -> float:
    """Subtract logsumexp(scores) in place and return it. All -inf stays as it is."""
    top = -np.inf
    for score in scores:
        top = max(top, score)
    if top == -np.inf:
        return top
    mass = 0.0
    for score in scores:
        mass += np.exp(score - top)
    total = top + np.log(mass)
    for k in range(len(scores)):
        scores[k] -= total
    return total


@kernel
def _entropy(log_probabilities: Floats) -> float:
    total = 0.0
    for value in log_probabilities:
        if value > -np.inf:
            total -= np.exp(value) * value
    return total

"""Estimate a classifier's log loss after a shift, from three independent views and no labels."""

import numpy as np
from scipy.special import entr, log_softmax

from seqrisk.moments import three_view_risk

rng = np.random.default_rng(0)
labels = rng.choice(4, 30_000, p=[0.4, 0.3, 0.2, 0.1])

# Three sensors score each class. They have drifted: noisier than the model thinks, and biased.
signal, drift = 3 * np.eye(4)[labels], np.array([0.0, 0.5, 0.0, 1.0])
scores = [signal + drift + rng.normal(scale=3, size=signal.shape) for _ in range(3)]

estimate = three_view_risk(scores)
print(estimate)
print("class frequencies:", estimate.fit.prior.round(2))

log_probabilities = log_softmax(sum(scores), axis=1)
print(f"true log loss:     {-log_probabilities[np.arange(len(labels)), labels].mean():.3f}")
print(f"the model expects: {entr(np.exp(log_probabilities)).sum(axis=1).mean():.3f}")

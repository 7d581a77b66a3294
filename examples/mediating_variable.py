"""Estimate risk when each class has two styles, which all three views share."""

import numpy as np
from scipy.special import softmax
from sklearn.metrics import log_loss

from seqrisk.datasets.planted import planted_views
from seqrisk.moments import choose_rank, extend_views, mediated_risk, three_view_risk

rng = np.random.default_rng(0)
old = planted_views(2, rng, subclasses=2, distance=3)
inputs, hidden = old.shifted(0.7, rng).sample(50_000, rng)
scores = old.scores(inputs)

features = extend_views(scores, inputs, extra=6)
choice = choose_rank(features, range(2, 7))
print(choice)
print(f"\nmeasured {log_loss(hidden, softmax(sum(scores), axis=1)):.3f}")
print(f"plain    {three_view_risk(scores).risk:.3f}")
print(f"mediated {mediated_risk(scores, features, choice.rank).risk:.3f}")

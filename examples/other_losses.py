"""Estimate a scikit-learn classifier's risk in a new domain under four losses, without labels."""

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from seqrisk.datasets.planted import planted_views
from seqrisk.moments import (
    exponential_risk,
    hinge_risk,
    product_risk,
    three_view_risk,
    view_scores,
)

rng = np.random.default_rng(0)
old = planted_views(3, rng)
views, labels = old.sample(500, rng)
model = LogisticRegression(C=0.01).fit(np.hstack(views), labels)

views, hidden = old.shifted(0.8, rng).sample(20_000, rng)
scores = view_scores(model, np.hstack(views), old.columns)
doubts = [1 - softmax(view, axis=1) for view in scores]  # A loss of our own: their product.
estimates = {
    "logistic": three_view_risk(scores),
    "per-view hinge": hinge_risk(scores),
    "exponential": exponential_risk(scores),
    "product of doubts": product_risk([doubts], scores),
}

# The labels are used only here, to check.
is_label = np.eye(3, dtype=bool)[hidden]
margins = [s[is_label] - np.where(is_label, -np.inf, s).max(axis=1) for s in scores]
losses = {
    "logistic": logsumexp(sum(scores), axis=1) - sum(scores)[is_label],
    "per-view hinge": sum(np.maximum(1 - margin, 0) for margin in margins),
    "exponential": np.exp(-sum(scores)[is_label]),
    "product of doubts": np.prod(doubts, axis=0)[is_label],
}
for name, estimate in estimates.items():
    print(f"{name:18} estimated {estimate.risk:.3f}, measured {losses[name].mean():.3f}")
print(f"\n{estimates['logistic']}")

"""Improve a weak seed on unlabelled examples: as a linear model, then as small neural networks."""

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from seqrisk.datasets.planted import planted_views
from seqrisk.moments import (
    LinearModel,
    ViewNetworks,
    estimate_targets,
    learn_by_gradients,
    learn_linear,
    view_scores,
)

rng = np.random.default_rng(0)
old = planted_views(3, rng)
new = old.shifted(1.0, rng)
views, labels = old.sample(60, rng)
seed = LogisticRegression().fit(np.hstack(views), labels)

views, hidden = new.sample(10_000, rng)
unlabelled = np.hstack(views)
linear = learn_linear(LinearModel.from_classifier(seed), unlabelled, new.columns).model

targets = estimate_targets(view_scores(seed, unlabelled, new.columns))
networks = ViewNetworks(widths=(10, 10, 10), hidden=16, classes=3)
parameters = learn_by_gradients(networks.objective, networks.initial(rng), views, targets)

oracle = LogisticRegression().fit(unlabelled, hidden)
views, labels = new.sample(10_000, rng)
test = np.hstack(views)
for name, scores in {
    "seed": seed.decision_function(test),
    "linear, no labels": linear.scores(test),
    "networks, no labels": sum(networks.scores(parameters, views)),
    "linear, 10,000 labels": oracle.decision_function(test),
}.items():
    print(f"{name:22} log loss {log_loss(labels, softmax(scores, axis=1)):.3f}")

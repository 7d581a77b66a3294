"""Learn from 20 labels and two weak but independent views."""

import numpy as np

from seqrisk.datasets.planted import planted_views
from seqrisk.twoview import CoEM, CoTraining, SelfTraining, SurrogateLearning, ViewProduct

rng = np.random.default_rng(0)
domain = planted_views(2, rng, n_views=2, width=30, distance=1.6, nuisance=2)
views, y = domain.sample(3000, rng)
y[20:] = -1
test, labels = domain.sample(3000, rng)

for model in (
    ViewProduct(views=domain.columns),
    SelfTraining(),
    SurrogateLearning(views=domain.columns),
    CoTraining(views=domain.columns),
    CoEM(views=domain.columns),
):
    accuracy = model.fit(np.hstack(views), y).score(np.hstack(test), labels)
    print(f"{type(model).__name__:18} accuracy {accuracy:.3f}")

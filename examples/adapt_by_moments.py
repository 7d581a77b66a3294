"""Retrain a CRF for a new domain from unlabelled sequences, and compare with having labels."""

import numpy as np

import seqrisk
from seqrisk.datasets.synthetic import hmm_domains

rng = np.random.default_rng(0)
old, new = hmm_domains(5, rng)
seed = seqrisk.CRF.fit(old.sample(10_000, rng), "local")
text, held_out = new.sample(40_000, rng), new.sample(10_000, rng)

adapted = seqrisk.adapt(seed, text.without_tags(), method="moments")
oracle = seqrisk.CRF.fit(text, "local")

for name, model in {"seed": seed, "adapted": adapted, "with labels": oracle}.items():
    print(f"{name:12} {seqrisk.score(model, held_out).metrics['accuracy'].value:.1%}")

from collections import Counter
from itertools import product

import numpy as np
import pytest

from seqrisk import chain
from seqrisk.corpus.schemes import Entities, encode, entities
from seqrisk.estimation.confidences import Coverage
from seqrisk.estimation.posterior import best_valid_tags, pooled_by_word


def test_entity_probabilities_match_enumeration():
    tags, rng = ("O", "B-X", "I-X"), np.random.default_rng(0)
    stay = np.array([[0.0, 0.0, -np.inf], [0, 0, 0], [0, 0, 0]])
    scores = chain.Chain(rng.normal(size=(4, 3)), stay, start=stay[0])
    truth = Counter()
    for path in product(range(3), repeat=4):
        for span in entities(tags, np.array(path), scores.offsets).tolist():
            truth[span] += np.exp(chain.log_likelihood(scores, path)[0])
    start, end = np.array([span[:2] for span in truth]).T
    coverage = Coverage.of(tags, chain.marginals(scores), scores.offsets)
    found = coverage.probability(Entities(start, end, 0 * start, ("X",)), exact=True)
    assert found == pytest.approx(list(truth.values()), abs=1e-6)
    assert coverage.starts.sum() == pytest.approx(sum(truth.values()))

    marked = Entities(np.array([0, 1]), np.array([1, 3]), np.zeros(2, int), ("X",))
    within = sum(share for (_, stop, _), share in truth.items() if stop <= 3)
    assert (coverage.starts * coverage.covered_by(marked)).sum() == pytest.approx(within, abs=0.02)


@pytest.mark.parametrize("scheme", ["bio", "bioes", "bilou"])
def test_decoded_tags_are_well_formed(scheme):
    offsets, none = np.arange(0, 301, 6), np.zeros(0, dtype=int)
    tags, _ = encode(Entities(none, none, none, ("A", "B")), offsets, scheme)
    best = best_valid_tags(
        tags, np.random.default_rng(0).dirichlet([0.3] * len(tags), 300), offsets
    )
    found = entities(tags, best, offsets)
    assert len(found) > 50
    assert encode(found, offsets, scheme)[1].tolist() == best.tolist()


def test_pooling_lends_a_name_the_type_that_it_has_elsewhere():
    rows = np.array([[0.1, 0.9], [0.6, 0.4], [0.6, 0.4]])
    pooled = pooled_by_word(("O", "B-PER"), rows, np.array([0, 0, 1]), outside=1)
    assert pooled[:, 1] == pytest.approx([0.775, 0.525, 0.4])

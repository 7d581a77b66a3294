import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from seqrisk.corpus.corpus import Corpus
from seqrisk.judge.members import cross_fit
from seqrisk.judge.panel import Panel
from seqrisk.judge.pooling import fit_weights, logs, pool
from seqrisk.taggers.protocol import PlainTagging, Tagger
from tests.judge import domains
from tests.judge.domains import Lookup


class Constant(Tagger):
    """Gives every token the same probabilities."""

    def with_target_counts(self, text):
        return self

    def __init__(self, **probabilities):
        self.tags, self.row = tuple(probabilities), list(probabilities.values())
        self.fingerprint = repr(probabilities)

    def run(self, batch):
        rows = np.tile(self.row, (batch.n_tokens, 1))
        return PlainTagging(rows.argmax(axis=1), rows)


def drawn(probabilities, rng):
    return (probabilities.cumsum(axis=1) < rng.random((len(probabilities), 1))).sum(axis=1)


def test_a_panel_is_the_weighted_geometric_mean_whatever_the_order_of_tags():
    members = [Constant(A=0.8, B=0.2), Constant(B=0.9, A=0.1)]
    panel = Panel(("A", "B"), members, [1.0, 0.5])
    pooled = panel.predict_proba(Corpus.from_sentences([["x"]]))
    odds = 0.8 / 0.2 * (0.1 / 0.9) ** 0.5
    assert pooled[0] == pytest.approx([odds / (1 + odds), 1 / (1 + odds)])


@pytest.mark.parametrize("planted", [(0.7,), (0.2, 1.1), (0.6, 0.0, 0.5), (3.0, 0.3)])
def test_weights_are_those_planted_and_those_of_a_general_optimiser(planted):
    rng = np.random.default_rng(0)
    members = [logs(rng.dirichlet([0.5] * 4, 20_000)) for _ in planted]
    gold = drawn(pool(members, planted), rng)

    def loss(weights):
        return -log_softmax(np.tensordot(weights, members, 1), axis=1)[range(len(gold)), gold].sum()

    best = minimize(loss, np.ones(len(planted)), bounds=[(0, None)] * len(planted)).x
    assert fit_weights(members, gold) == pytest.approx(planted, rel=0.05, abs=0.03)
    assert fit_weights(members, gold) == pytest.approx(best, rel=0.02, abs=0.005)


def test_a_member_that_is_reliably_wrong_gets_no_weight():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet([0.5] * 3, 2000)
    members = [logs(rng.dirichlet([5] * 3, 2000)), logs(1 - truth)]
    assert fit_weights(members, drawn(truth, rng))[1] == 0


def test_cross_fitting_never_tags_a_sentence_with_a_tagger_that_learned_it():
    text = Corpus.from_sentences([["the", f"w{i}"] for i in range(80)], [["DET", "NOUN"]] * 80)
    tagger, held_out = cross_fit(lambda part: Lookup(part, "DET"), text, threads=2)
    assert set(np.array(text.tagset)[held_out.argmax(axis=1)]) == {"DET"}
    assert (tagger.run(text).best == text.tag_ids).mean() == 7 / 8


def test_members_that_read_are_given_the_text():
    class Reading(Constant):
        def with_target_counts(self, text):
            return Constant(A=0.0, B=1.0)

    text = domains.text(1, 0)
    panel = Panel(("A", "B"), [Reading(A=0.9, B=0.1), Constant(A=0.6, B=0.4)], [1, 1])
    assert panel.predict_proba(text)[0].argmax() == 0
    assert panel.with_target_counts(text).predict_proba(text)[0].argmax() == 1


def test_a_bare_tagger_among_hundreds_of_tags_gets_the_weight_of_its_accuracy():
    rng, n_tags = np.random.default_rng(0), 400
    gold = rng.integers(n_tags, size=2000)
    best = np.where(rng.random(len(gold)) < 0.9, gold, (gold + 1) % n_tags)
    [weight] = fit_weights([np.log(np.eye(n_tags)[best] + 0.5)], gold)
    assert 3**weight / (3**weight + n_tags - 1) == pytest.approx(0.9, abs=0.04)

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import seqrisk
from seqrisk import CRF, HMM, Corpus, InputError, tensor
from seqrisk.adaptation import by_moments
from seqrisk.adaptation.by_moments import _Labeller, adapt_by_moments
from seqrisk.corpus.text import Text
from seqrisk.datasets.synthetic import hmm_domains
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.linear.parameters import expected_counts


@pytest.fixture(scope="module")
def texts():
    """Old text, new text to adapt to, and new text to score on."""
    rng = np.random.default_rng(0)
    old, new = hmm_domains(3, rng)
    return old.sample(4_000, rng), new.sample(20_000, rng), new.sample(5_000, rng)


def evidence(tagger, text):
    return Evidence(tagger, Text.of(text.without_tags()))


def accuracy(tagger, text):
    return seqrisk.score(tagger, text).metrics["accuracy"].value


def gap_closed(seed, adapted, oracle, text):
    before, after, best = (accuracy(model, text) for model in (seed, adapted, oracle))
    assert best > before + 0.05
    return (after - before) / (best - before)


def embedded(text, offset, seed):
    noise = np.random.default_rng(seed).normal(size=(text.n_tokens, 3))
    return Corpus.from_arrays(text.split(2 * np.eye(3)[text.tag_ids] + noise + offset), text.tags())


def test_estimated_feature_counts_agree_with_labelled_ones(texts):
    seed, new = CRF.fit(embedded(texts[0], 0, 0)), embedded(texts[1], [1, 0, -1], 1)
    labeller = _Labeller.of(tensor.fit(given := evidence(seed, new)), given.text, seed)
    counted = expected_counts(seed.design(new), new.offsets, np.eye(3)[new.tags_in(seed.tags)])
    estimated = labeller.objective(seed, new.without_tags()).phi_bar
    assert estimated.array / new.n_tokens == pytest.approx(counted.array / new.n_tokens, abs=0.025)


def test_a_text_crf_learns_new_words_and_survives_saving(texts, tmp_path):
    old, new, test = texts
    seed = CRF.fit(old, "local", trainer="crfsuite")
    adapted = seqrisk.adapt(seed, new, method="moments")
    assert gap_closed(seed, adapted, CRF.fit(new, "local"), test) > 0.7
    assert len(adapted.attributes) > len(seed.attributes)
    adapted.save(tmp_path / "adapted.crfsuite")
    again = seqrisk.load(tmp_path / "adapted.crfsuite", "local")
    assert accuracy(again, test) == accuracy(adapted, test)
    assert again.lineage["teacher"] == "moments"


def test_a_dense_crf_recovers_from_an_offset(texts):
    seed = CRF.fit(embedded(texts[0], 0, 0))
    new, test = (embedded(texts[i], [2, 0, -1], i) for i in (1, 2))
    assert gap_closed(seed, adapt_by_moments(evidence(seed, new)), CRF.fit(new), test) > 0.9


def test_without_a_shift_it_does_little_harm(texts):
    _, new, test = texts
    half = np.arange(len(new)) % 2 == 0
    seed = CRF.fit(new.select(half), "local")
    adapted = adapt_by_moments(evidence(seed, new.select(~half)))
    assert accuracy(adapted, test) > accuracy(seed, test) - 0.005


def test_a_strong_pull_keeps_the_seed_and_forbidden_transitions_stay_so(texts, monkeypatch):
    monkeypatch.setattr(by_moments, "_L2_GRID", [1e8])
    seed = CRF.fit(texts[0], "local")
    seed.transition[0, 0] = -np.inf
    with pytest.warns(seqrisk.SeqriskWarning, match="forbids"):
        adapted = adapt_by_moments(evidence(seed, texts[1]))
    assert adapted.transition == pytest.approx(seed.transition, abs=1e-3)


def test_it_refuses_what_it_cannot_do(texts):
    old, new, _ = texts
    window = CRF.fit(old, "window", iterations=10)
    with pytest.raises(InputError, match=r"unreliable.*do not come in runs"):
        adapt_by_moments(evidence(window, new.select(slice(150))))


@pytest.mark.parametrize("train", [HMM.fit, partial(CRF.fit, features="window", iterations=20)])
def test_the_members_posterior_adapts_any_crf_or_hmm(texts, train):
    old, new, test = texts
    seed = train(old)
    assert gap_closed(seed, seqrisk.adapt(seed, new, method="moments"), train(new), test) > 0.5


def test_a_gain_within_the_methods_error_is_not_taken(texts):
    _, new, test = texts
    seed = HMM.fit(new)
    with pytest.warns(seqrisk.SeqriskWarning, match="within the method's own error"):
        adapted = seqrisk.adapt(seed, new, method="moments")
    assert not adapted.report.adapted
    assert accuracy(adapted, test) == accuracy(seed, test)


def test_hidden_states_give_the_counts_of_their_tags():
    rng = np.random.default_rng(0)
    old, new = hmm_domains(2, rng, states=2)
    seed, text = CRF.fit(old.sample(4_000, rng), "local"), new.sample(20_000, rng)
    adapted = seqrisk.adapt(seed, text, method="moments", states=4)
    assert gap_closed(seed, adapted, CRF.fit(text, "local"), new.sample(5_000, rng)) > 0.6


@pytest.mark.parametrize("kind", ["words", "items"])
def test_one_long_sequence_is_enough(kind):
    def prepared(text):
        if kind == "words":
            return text
        return replace(text, items=[[{"word": word} for word in words] for words in text])

    rng = np.random.default_rng(0)
    old, new = hmm_domains(3, rng)
    features = "local" if kind == "words" else None
    seed = CRF.fit(prepared(old.sample(4_000, rng)), features)
    text, test = prepared(new.sample(15_000, rng, (15_000,) * 2)), prepared(new.sample(5_000, rng))
    adapted = seqrisk.adapt(seed, text)
    assert adapted.report.method == "moments"
    before, after, best = (accuracy(m, test) for m in (seed, adapted, CRF.fit(text, features)))
    assert after - before > (best - before) / 3 > 0

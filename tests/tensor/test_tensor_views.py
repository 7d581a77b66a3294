"""The three-view member, hidden states, and the harm that dependence does."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk import CRF, HMM, Corpus, InputError
from seqrisk.cli.main import cli
from seqrisk.datasets.synthetic import hmm_domains
from seqrisk.judge.panel import Panel
from seqrisk.moments.decomposition import assign
from seqrisk.tensor import ThreeViewTagger
from seqrisk.tensor.characters import CharacterModel
from seqrisk.tensor.dependence import excess_correlation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@cache
def runs():
    """Return old and new text whose two tags come in runs."""
    rng = np.random.default_rng(0)
    sticky = np.array([[0.92, 0.08], [0.12, 0.88]])
    old, new = (replace(d, transition=sticky) for d in hmm_domains(2, rng, shift=0.4))
    return old.sample(2_000, rng), new.sample(12_000, rng)


@cache
def mediated():
    rng = np.random.default_rng(0)
    old, new = hmm_domains(2, rng, states=2)
    return HMM.fit(old.sample(5_000, rng)), new.sample(30_000, rng)


def errors(result, tagger, text):
    truth = seqrisk.score(tagger, text).metrics
    return {name: abs(metric.value - truth[name].value) for name, metric in result.metrics.items()}


def test_the_spelling_model_is_an_interpolated_trigram_model_without_the_word_itself():
    words = ["anna", "banana", "nab", "\U0001f600n", ""]
    shares = np.random.default_rng(0).dirichlet(np.ones(2), len(words))
    model, left_out = CharacterModel.fit(words, shares)

    def grams(word):
        padded = f"^^{word}$"
        return [[padded[i - n : i + 1] for n in range(3)] for i in range(2, len(padded))]

    def posterior(word):
        joint = shares.sum(axis=0) + 1
        for tag in range(2):
            counts = Counter()
            for other, share in zip(words, shares[:, tag], strict=True):
                for gram in chain(*grams(other)) if other != word else ():
                    counts[gram] += share
                    counts[gram[:-1], "history"] += share
            for orders in grams(word):
                p = 1 / len(set("".join(words) + "$"))
                for gram in orders:
                    b = model.smoothing
                    p = (counts[gram] + b * p) / (counts[gram[:-1], "history"] + b)
                joint[tag] *= p
        return joint / joint.sum()

    assert left_out == pytest.approx(np.array([posterior(word) for word in words]))
    assert model.posterior(["nanz"])[0] == pytest.approx(posterior("nanz"))


def test_the_member_outdoes_the_tagger_that_names_its_classes_and_joins_a_panel():
    old, new = runs()
    tagger = HMM.fit(old)
    guessed, gold = tagger.run(new).best, new.tags_in(tagger.tags)
    member = ThreeViewTagger.fit(new.without_tags(), tagger.tags, guessed)
    assert (member.run(new).best == gold).mean() > (guessed == gold).mean() + 0.08
    pooled = Panel(tagger.tags, [member, tagger], [1.0, 0.1]).predict_proba(new)
    assert (pooled.argmax(axis=1) == gold).mean() > (guessed == gold).mean() + 0.08
    unseen = member.run(Corpus.from_sentences([["never", "seen"]])).probabilities
    assert unseen.sum(axis=1) == pytest.approx(1)


def test_a_crf_with_neighbour_features_is_estimated_and_auto_says_why():
    old, new = runs()
    tagger = CRF.fit(old, "window", iterations=20)
    result = seqrisk.estimate(tagger, new.without_tags())
    assert (result.method, result.diagnostics["route"]) == ("tensor", "posterior")
    assert "least expected error" in result.reason
    assert errors(result, tagger, new) == pytest.approx({"accuracy": 0, "log_loss": 0}, abs=0.015)
    assert result.likely_errors and result.costly_words


def test_a_tagger_that_gives_only_tags_is_estimated_by_slice_and_from_a_file(tmp_path):
    old, new = runs()
    tagger, text = HMM.fit(old).predict, new.without_tags()

    def tag(words):
        return tagger([words])[0]

    result = seqrisk.estimate(
        tag, text, method="tensor", chunk=6_000, save_estimator=tmp_path / "e"
    )
    assert errors(result, tag, new) == pytest.approx({"accuracy": 0}, abs=0.015)
    assert sum(part.tokens for part in result.slices) == new.n_tokens
    again = seqrisk.estimate(tag, text, estimator=tmp_path / "e")
    assert again.metrics["accuracy"].value == pytest.approx(result.metrics["accuracy"].value)


def test_a_tagger_that_knows_nothing_cannot_name_the_classes():
    _, new = runs()
    rng = np.random.default_rng(0)
    noise = new.with_tags(new.tagset, rng.integers(2, size=new.n_tokens))
    tagger = CRF.fit(noise.select(slice(50)), "window", iterations=5)
    assert seqrisk.estimate(tagger, new.without_tags(), method="tensor").trust == "unreliable"


def test_a_topic_does_not_take_over_a_tag_that_the_text_lacks():
    rng = np.random.default_rng(0)
    favoured = np.tile([[3.0, 1.0], [1.0, 3.0]], 50)
    sentences = [rng.choice(100, 12, p=favoured[s % 2] / 200) for s in range(600)]
    text = Corpus.from_sentences([[f"w{w}" for w in sentence] for sentence in sentences])
    words = np.concatenate(sentences)
    mistaken = (words % 2 == 0) & (words < 12)
    member = ThreeViewTagger.fit(text, ["all", "none"], mistaken.astype(int))
    assert member.run(text).probabilities[:, 1].mean() < 0.15  # Either topic has half.


def test_only_dependence_between_the_scores_is_found():
    _, new = runs()
    rng = np.random.default_rng(0)
    noise = rng.normal(size=new.n_tokens)

    def found(noise):
        p = 1 / (1 + np.exp(1 - 2 * new.tag_ids + noise))
        return excess_correlation(np.column_stack([p, 1 - p]), new.offsets)

    slight, strong = (found(noise + share * np.roll(noise, 1)) for share in (0.2, 0.6))
    assert found(noise) == 0 < slight < strong


def test_hidden_states_remove_the_bias_and_are_saved(tmp_path):
    tagger, text = mediated()
    plain = seqrisk.estimate(tagger, text.without_tags(), method="tensor")
    assert errors(plain, tagger, text)["accuracy"] > 0.05
    assert plain.trust == "unreliable"
    given = tagger, text.without_tags()
    result = seqrisk.estimate(*given, states="auto", save_estimator=tmp_path / "saved")
    assert (result.method, result.diagnostics["states"]) == ("tensor", 4)
    found = errors(result, tagger, text)
    assert found["accuracy"] < 0.015 and found["log_loss"] < 0.05
    assert seqrisk.estimate(*given, estimator=tmp_path / "saved").metrics == result.metrics


def test_states_on_the_command_line(tmp_path):
    tagger, text = mediated()
    tagger.save(tmp_path / "model")
    (tmp_path / "text.conll").write_text("\n\n".join("\n".join(s) for s in text.select(slice(400))))
    command = ["estimate", str(tmp_path / "model"), str(tmp_path / "text.conll"), "--json"]
    done = CliRunner().invoke(cli, [*command, "--method", "tensor", "--states", "4"])
    assert json.loads(done.stdout)["diagnostics"]["states"] == 4
    assert CliRunner().invoke(cli, [*command, "--states", "many"]).exit_code == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": 1}, "give 2 to 50"),
        ({"states": 2.5}, "whole number"),
        ({"states": 4, "method": "confidence"}, "belongs to the tensor method"),
    ],
)
def test_states_that_make_no_sense_are_refused(options, message):
    tagger, text = mediated()
    with pytest.raises(InputError, match=message):
        seqrisk.estimate(tagger, text.select(slice(50)), **options)


def test_every_label_gets_a_state_at_the_least_cost():
    weights = np.array([[0, 0, 0, -9.0], [-5, -1, -7, -8.5], [-9, -9, -9, 0]])
    assert assign(weights)[0].tolist() == [0, 1, 0, 2]


def test_real_code_switching_needs_no_labels(shared):
    folder = shared / "corpora/lang/tr_de"
    tagger = CRF.fit(seqrisk.read(folder / "stitched-1000.train.conll.xz"))
    text = seqrisk.read(folder / "switched.conll.xz")
    result = seqrisk.estimate(tagger, text.without_tags())
    assert result.method == "tensor"
    assert errors(result, tagger, text)["accuracy"] < 0.02

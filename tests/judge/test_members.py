"""An encoder and other taggers on the panel, as a user gives them."""

from pathlib import Path

import numpy as np
import pytest

import seqrisk
from seqrisk._base.errors import InputError
from seqrisk.corpus.schemes import recode
from seqrisk.taggers.encoder.frozen import open_encoder
from seqrisk.taggers.encoder.head import Head
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.hmm import HMM
from tests.judge import domains
from tests.judge.test_estimates import setting, truth_of
from tests.taggers.encoder.fakes import tiny_encoder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQRISK_CACHE", str(tmp_path / "cache"))


def expert(entities=False, scheme=None):
    """Return a tagger that has learned both domains."""
    text = domains.text(600, 7, new=0.5, entities=entities)
    return CRF.fit(recode(text, scheme) if scheme else text)


def estimate(entities=False, labelled=("train", "dev"), **options):
    evidence, new = setting(entities)
    options |= {name: getattr(evidence, name) for name in labelled}
    method = "auto" if "estimator" in options else "judge"
    return seqrisk.estimate(evidence.tagger, new.without_tags(), method=method, **options)


def truth(entities=False):
    counts = truth_of(*setting(entities)).total()
    return counts.f1 if entities else counts.accuracy


@pytest.mark.parametrize("labelled", [("train", "dev"), ("dev",), ("train",)], ids="+".join)
def test_an_encoder_is_a_member_beside_the_lexical_one(tmp_path, labelled):
    folder = tiny_encoder(tmp_path / "model", setting()[0].train)
    found = estimate(labelled=labelled, encoder=folder).diagnostics
    assert (list(found["members"]), found["encoder"]) == (["lexical", folder], folder)
    assert found["uncorrected"] == pytest.approx(truth(), abs=0.08)


def test_a_saved_estimator_finds_its_encoder_and_refuses_a_changed_one(tmp_path):
    folder, saved = tiny_encoder(tmp_path / "model", setting()[0].train), tmp_path / "saved"
    first = estimate(encoder=folder, save_estimator=saved)
    assert estimate(labelled=(), estimator=saved).metrics == first.metrics
    tiny_encoder(Path(folder), setting()[0].train, seed=1)
    open_encoder.cache_clear()
    with pytest.raises(InputError, match="has changed"):
        estimate(labelled=(), estimator=saved)


@pytest.mark.parametrize(("entities", "scheme"), [(False, None), (True, "bio"), (True, "bilou")])
def test_without_labels_a_better_tagger_shows_the_errors_and_corrects_them(entities, scheme):
    evidence, new = setting(entities)
    judges = {"expert": expert(entities, scheme)}
    alone, helped = (estimate(entities, (), judges=j).diagnostics for j in (None, judges))
    assert helped["signals"]["judges"]
    errors = [abs(found["uncorrected"] - truth(entities)) for found in (alone, helped)]
    assert errors[1] < errors[0] / 2
    corrected = seqrisk.tag(evidence.tagger, new.without_tags(), judges=judges, correct=True)
    right = np.concatenate(corrected.tags()) == np.concatenate(new.tags())
    assert right.mean() > truth_of(evidence, new).total().accuracy + 0.02


def test_a_judge_that_knows_nothing_earns_no_weight():
    train = setting()[0].train
    shuffled = train.with_tags(train.tagset, np.random.default_rng(0).permutation(train.tag_ids))
    found = estimate(judges=[HMM.fit(shuffled)])
    assert found.metrics["accuracy"].value == pytest.approx(
        estimate().metrics["accuracy"].value, abs=0.02
    )


def test_the_tagger_is_never_its_own_judge():
    evidence, new = setting()
    stored = new.with_tags(evidence.tagger.tags, evidence.tagger.run(new).best)
    for judge in evidence.tagger, stored:
        with pytest.warns(UserWarning, match="cannot judge it"):
            assert estimate(labelled=(), judges=[judge]).diagnostics["members"] == {"lexical": 1}


def test_a_judge_with_other_tags_is_refused():
    with pytest.raises(InputError, match="use different tags"):
        estimate(judges=[expert(entities=True)])


def test_a_saved_estimator_needs_the_same_judges_again(tmp_path):
    judges, saved = {"expert": expert()}, tmp_path / "saved"
    first = estimate(judges=judges, save_estimator=saved)
    assert estimate(labelled=(), estimator=saved, judges=judges).metrics == first.metrics
    for other in None, [HMM.fit(setting()[0].train)]:
        with pytest.raises(InputError, match="saved with expert"):
            estimate(labelled=(), estimator=saved, judges=other)


def test_the_result_and_its_page_show_where_the_members_disagree():
    evidence, new = setting()
    rival = domains.Lookup(evidence.train, "VERB")
    result, said = estimate(judges={"<rival>": rival}), np.array(rival.tags)[rival.run(new).best]
    own = np.array(evidence.tagger.tags)[evidence.tagger.run(new).best]
    assert result.diagnostics["differing"]["<rival>"] == pytest.approx(
        (said != own).mean(), abs=2e-3
    )
    row, words = result.disagreements[0], np.concatenate(list(new))
    assert row.members["lexical"] != row.members["<rival>"]
    alike = (words == row.word) & (own == row.predicted) & (said == row.members["<rival>"])
    assert 0 < row.count <= alike.sum()
    assert seqrisk.Result.from_dict(result.to_dict()).disagreements == result.disagreements
    assert "&lt;rival&gt;" in seqrisk.to_html(result).partition("members disagree")[2]
    assert not estimate().disagreements


def test_a_judge_that_is_weaker_than_the_tagger_says_so_and_gives_the_command():
    def noisy(text, share):
        rng = np.random.default_rng(0)
        wrong = rng.random(text.n_tokens) < share
        return text.with_tags(
            text.tagset, np.where(wrong, rng.permutation(text.tag_ids), text.tag_ids)
        )

    dev, new = noisy(domains.text(200, 3, new=0.5), 0.2), setting()[1].without_tags()
    result = seqrisk.estimate(
        expert(), new, method="judge", dev=dev, train=noisy(domains.text(10, 4), 0.6)
    )
    assert "weak-judge" in {warning.code for warning in result.warnings}
    assert "--encoder" in seqrisk.to_html(result).partition("Give the judge an encoder")[2]
    assert "weak-judge" not in {warning.code for warning in estimate().warnings}


def test_a_head_is_trained_once_for_each_text_labels_and_seed(tmp_path, monkeypatch):
    text, trainings = domains.text(20, 0), []
    folder, train = tiny_encoder(tmp_path / "model", text), Head.train
    monkeypatch.setattr(
        Head, "train", lambda *given: trainings.append(train(*given)) or trainings[-1]
    )
    first, again = (EncoderTagger.train(text, folder) for _ in range(2))
    for fresh, one, other in zip(
        trainings[0].arrays, first.head.arrays, again.head.arrays, strict=True
    ):
        assert fresh.tolist() == one.tolist() == other.tolist()
    EncoderTagger.train(text, folder, seed=1)
    EncoderTagger.train(text.with_tags(text.tagset, text.tag_ids[::-1]), folder)
    assert len(trainings) == 3

"""The objective, the harm check and the arithmetic on soft tags, against independent oracles."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from seqrisk import CRF, HMM, Corpus
from seqrisk.adaptation import loop, report, selection, teachers
from seqrisk.adaptation.forecast import SLOPES
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.targets import Progress, corrected, decided
from seqrisk.adaptation.trainers import retraining
from seqrisk.adaptation.trainers.linear import LinearTrainer
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.linear.features import resolve_features
from seqrisk.taggers.linear.parameters import Parameters


def lookup_crf(scores, tags=("A", "B")):
    """A CRF whose only attributes are the words."""
    array = np.vstack([*scores.values(), np.zeros((len(tags) + 2, len(tags)))])
    features = resolve_features(lambda words: [[word] for word in words])
    return CRF(tags, list(scores), Parameters(array), features)


def test_the_objective_is_the_expected_log_loss_plus_the_pull():
    rng = np.random.default_rng(0)
    text = Corpus.from_sentences([["x", "new", "y"], ["new"], ["y", "new"]])
    soft = 0.2 + 0.6 * rng.dirichlet([1, 1], 6)
    model = lookup_crf({"x": [1.0, -1.0], "y": [0.5, 2.0]})
    seed, problem = retraining.crf_problem(
        model, [SoftLabels(text, soft, weight=2)], l2_to_init=0.7
    )
    x = rng.normal(size=10)
    weights, transition = x[:6].reshape(3, 2), x[6:].reshape(2, 2)

    expected = 0.7 * np.sum((x - seed.parameters.array[:5].ravel()) ** 2)
    for words, rows in zip(text, text.split(soft), strict=True):
        unary = weights[[seed.attributes.index(word) for word in words]]
        paths = [np.array(path) for path in product(range(2), repeat=len(words))]
        scores = np.array(
            [unary[range(len(p)), p].sum() + transition[p[:-1], p[1:]].sum() for p in paths]
        )
        chances = [rows[range(len(p)), p].prod() for p in paths]
        expected += 2 * np.dot(chances, np.logaddexp.reduce(scores) - scores)
    assert problem.smooth(x)[0] == pytest.approx(expected)


def verdict_for(student_score, allowed=0.003):
    """The original gives "x" its right tag by a margin of 1; the student by `student_score`."""
    original, student = (
        lookup_crf({"x": [1.0, 0]}),
        lookup_crf({"x": [student_score, 0], "z": [0, 4.0]}),
    )
    dev = Corpus.from_sentences([["x"]], [["A"]])
    evidence = Evidence(original, Text.of(dev.without_tags()), dev=dev)
    return examined(original, student, evidence, allowed)


def examined(original, student, evidence, allowed):
    trainer = LinearTrainer(original)
    models = [(student, ""), *trainer.smaller_steps(student)]
    ranked = [selection.Checkpoint.of(trainer, evidence, None, *model) for model in models]
    return selection.select(ranked, trainer, evidence, allowed)


@pytest.fixture
def scripted(monkeypatch):
    """The teacher gives A to four words. Each epoch gives A to so many, and the original to one."""
    words = list("wxyz")
    text = Corpus.from_sentences([[*words, str(n)] for n in range(80)])

    def model(right):
        return lookup_crf({word: [1.0, 2.0 * (i >= right)] for i, word in enumerate(words)})

    def run(rights, original=1):
        trained = []

        class Scripted(LinearTrainer):
            epochs = len(rights)

            def start(self, texts, evidence):
                return lambda: trained.append(rights[len(trained)]) or model(trained[-1])

            def smaller_steps(self, student):
                return []

        teacher = teachers.Teacher(lambda text: np.tile([0.9, 0.1], (text.n_tokens, 1)), True)
        monkeypatch.setattr(teachers, "fit", lambda *_: teacher)
        evidence = Evidence(model(original), Text.of(text))
        return loop.adapt(evidence, Scripted(evidence.tagger), "judge").report, trained

    return run


def test_training_stops_once_the_student_comes_no_closer_to_its_teacher(scripted):
    found, trained = scripted([2, 3, 2, 4])
    assert (found.adapted, trained) == (True, [2, 3, 2])
    assert found.expected_gain == pytest.approx(SLOPES["accuracy", "same"] * 2 * (0.9 - 0.1) / 5)


def test_a_student_that_comes_no_closer_is_turned_down(scripted):
    found, _ = scripted([1, 0])
    assert (found.adapted, "no closer" in found.reason) == (False, True)


def test_a_student_that_comes_closer_only_on_toss_ups_is_turned_down():
    crf, text = lookup_crf({"x": [1.0, 0]}), Corpus.from_sentences([["x"]])
    checkpoint = selection.Checkpoint(crf, crf, "", Progress(agreement=0.9, expected=0.69))
    given = [checkpoint], LinearTrainer(crf), Evidence(crf, Text.of(text)), 0.003
    assert "no gain" in selection.select(*given, Progress(0.8, 0.7)).reason
    assert selection.select(*given, Progress(0.8, 0.6)).passed


def test_nothing_is_trained_if_the_teacher_is_not_expected_to_be_better(scripted):
    found, trained = scripted([4], original=4)
    assert (found.adapted, trained) == (False, [])


def test_a_harmful_student_is_held_back_no_more_than_needed():
    verdict = verdict_for(-0.5)
    assert (verdict.passed, verdict.dev["accuracy"]) == (True, 1)
    np.testing.assert_allclose(verdict.model.weights, [[0.25, 0], [0, 2]])
    assert "50%" in verdict.reason


def test_a_student_that_harms_at_every_step_is_turned_down_unless_that_is_allowed():
    assert not verdict_for(-9).passed
    assert "100.00 points of accuracy" in verdict_for(-9).reason
    assert verdict_for(-9, allowed=1).passed


def test_lost_entities_count_as_harm_although_accuracy_hardly_moves():
    tags = ("O", "B-PER")
    original = lookup_crf({"a": [1.0, 0], "Kim": [0, 1.0]}, tags)
    student = lookup_crf({"a": [1.0, 0], "Kim": [9.0, 1]}, tags)
    dev = Corpus.from_sentences([["a"] * 999 + ["Kim"]], [["O"] * 999 + ["B-PER"]])
    verdict = examined(original, student, Evidence(original, Text.of(dev), dev=dev), 0.003)
    assert not verdict.passed
    assert "entity F1" in verdict.reason


def test_part_of_an_hmm_s_step_is_a_mixture_of_distributions():
    hmm = HMM.fit([(["a", "b"], ["A", "B"])])
    student = hmm.baum_welch([["a", "new", "other"]])
    emissions = retraining.between(hmm, student, 0.25).probabilities.weights
    old, new = hmm.probabilities.weights, student.probabilities.weights
    np.testing.assert_allclose(emissions.sum(axis=0), 1)
    np.testing.assert_allclose(emissions[[0, 1, -1]], 0.75 * old + 0.25 * new[[0, 1, -1]])


def test_merged_tags_share_their_mass_as_the_model_does():
    model = lookup_crf({"x": np.log([1.0, 3, 6])}, ("A", "B", "C"))
    target = SoftLabels(Corpus.from_sentences([["x"]]), np.array([[0.8, 0.2]]))
    own = target.in_own_tags(model, Conventions({"B": "A"}))
    np.testing.assert_allclose(own.tags, [[0.2, 0.6, 0.2]])


def test_paths_drawn_from_a_model_follow_its_marginals():
    model, text = lookup_crf({"x": np.log([1.0, 3])}), Corpus.from_sentences([["x"]] * 4000)
    drawn = teachers.sampled_paths(Evidence(model, Text.of(text)), model, text)
    np.testing.assert_allclose(drawn.mean(axis=0), [0.25, 0.75], atol=0.02)


def test_labels_move_their_own_word_most_and_expected_labels_move_nothing():
    text = Corpus.from_sentences([["Yeah", "yeah", "yeah", "cat"]])
    posterior = np.tile([0.9, 0.1], (4, 1))
    moved = corrected(posterior, text, np.array([1, 1, -1, -1]))
    assert moved[2, 1] > 0.5 > 0.2 > moved[3, 1] > 0.1
    even = np.full((4, 2), 0.5)
    np.testing.assert_allclose(corrected(even, text, np.array([0, 1, -1, -1])), even)


def test_entities_are_well_formed_and_follow_the_word_s_other_tokens():
    tags, text = ("O", "B-PER", "I-PER"), Corpus.from_sentences([["Kim"]] * 4 + [["the"]])
    posterior = np.array([[0, 1, 0], [0, 1, 0], [0, 0.1, 0.9], [0.8, 0.2, 0], [0.9, 0.1, 0]])
    assert decided(posterior, text, tags, 0.3).argmax(axis=1).tolist() == [1, 1, 1, 1, 0]


def test_changes_forget_rare_words_but_not_their_count(monkeypatch):
    monkeypatch.setattr(report, "_TRACKED", 5)
    one = report.Changes(Counter({("A", "B"): 2}), Counter())
    total = report.Changes(Counter(), Counter())
    for i in range(100):
        total += replace(one, by_word=Counter([("often", "A", "B"), (f"rare{i}", "A", "B")]))
    assert len(total.by_word) <= 10
    assert (total.tokens, total.words()[0]) == (200, report.WordChange("often", "A", "B", 100))

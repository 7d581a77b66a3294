"""`tag --correct` changes an entity only where that is expected to gain."""

import numpy as np
import pytest

import seqrisk
from seqrisk import Corpus
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.metrics import compare
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.estimation.posterior import Posterior
from seqrisk.labelling.correcting import corrected
from tests.foreign import english_pipeline

TAGS = "O", "B-PER", "I-PER", "B-LOC", "I-LOC"


def corrected_tags(*sentences):
    """Take each word's tag and the judge's probabilities. Sure names keep the expected F1 high."""
    sentences = [*sentences, *[[("B-PER", {"B-PER": 1})]] * 50]
    text = Corpus.from_sentences(
        [[f"{s}.{t}" for t in range(len(r))] for s, r in enumerate(sentences)]
    )
    rows = [row for sentence in sentences for row in sentence]
    pooled = np.array([[shares.get(tag, 0.0) for tag in TAGS] for _, shares in rows])
    best = np.array([TAGS.index(tag) for tag, _ in rows])
    rated = Confidences.under(pooled, Output(TAGS, best, text.offsets, Conventions()))
    found = corrected(Posterior(text, pooled, rated, len(TAGS))).confidences.output.best
    return [TAGS[k] for k in found[:-50]]


@pytest.mark.parametrize(
    ("tag", "shares", "expected"),
    [
        ("B-PER", {"O": 0.75, "B-PER": 0.25}, "B-PER"),
        ("B-PER", {"O": 0.97, "B-PER": 0.03}, "O"),
        ("B-PER", {"B-LOC": 0.7, "B-PER": 0.3}, "B-LOC"),
        ("O", {"O": 0.2, "B-LOC": 0.8}, "B-LOC"),
        ("O", {"O": 0.3, "B-LOC": 0.36, "B-PER": 0.34}, "O"),
    ],
)
def test_one_word(tag, shares, expected):
    assert corrected_tags([(tag, shares)]) == [expected]


def test_a_name_is_not_cut_short_on_a_doubt_and_sentences_are_decided_apart():
    name = [("B-PER", {"B-PER": 1}), ("I-PER", {"O": 0.72, "I-PER": 0.28})]
    assert corrected_tags(name, [("O", {"B-LOC": 1})]) == ["B-PER", "I-PER", "B-LOC"]


@pytest.mark.slow
def test_spacy_covers_no_fewer_names_for_being_corrected_by_a_weaker_judge(shared):
    folder = shared / "corpora" / "ner"
    text = seqrisk.read(folder / "en_ewt" / "weblog.conll.xz")
    given = {
        "component": "ner",
        "tag_map": {"PERSON": "PER", "GPE": "LOC", "ORG": "ORG", "*": "O"},
        "train": folder / "en_ewt" / "answers.conll.xz",
        "dev": folder / "en_pud" / "news.conll.xz",
    }
    model = f"spacy:{english_pipeline()}"
    before, after = (
        compare(text, tagged.tagset, tagged.tag_ids, Conventions(match="cover")).total().recall
        for tagged in (seqrisk.tag(model, text, correct=flag, **given) for flag in (False, True))
    )
    assert after >= before - 0.01

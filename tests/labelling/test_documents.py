"""A tagger of documents may tag across sentences, and each copy of a sentence differently."""

import re

import pytest

import seqrisk

pytestmark = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")

NAMES = "Ann", "Bo", "Cy", "Di"


def runs_of_names(text):
    """It joins the names of two lines, and finds none in a text that asks a question."""
    runs = re.finditer(r"(?:\s*\b(?:Ann|Bo|Cy|Di)\b)+", "" if "?" in text else text)
    return [(run.end() - len(run[0].lstrip()), run.end(), "PER") for run in runs]


@pytest.mark.parametrize("match", ["exact", "cover"])
@pytest.mark.parametrize("form", ["{0}\n\n{1} wrote {2} notes", "{0}\n\nsent {2} notes{3}"])
def test_spans_across_sentences_and_copies_that_are_tagged_differently(form, match):
    texts = [form.format(NAMES[n % 4], NAMES[n % 3], n, "?" * (n < 5)) for n in range(24)]
    texts += [f"we met {name} there" for name in NAMES]
    found = (re.finditer("|".join(NAMES), text) for text in texts)
    spans = [[{"start": m.start(), "end": m.end(), "label": "PER"} for m in row] for row in found]
    gold = [{"text": text, "spans": row} for text, row in zip(texts, spans, strict=True)]
    given = {"tags": ["PER"], "match": match}
    tagger = seqrisk.span_tagger(runs_of_names)
    truth = seqrisk.score(tagger, gold, **given).to_flat()
    graded = seqrisk.estimate(tagger, gold, labels=gold, **given).to_flat()
    for name in "precision", "recall", "PER:recall":
        assert graded[name] == pytest.approx(truth[name], abs=1e-3)


def test_a_policy_is_not_set_on_a_sentence_s_first_copy_alone():
    texts = [f"Ann\n\nsent {n} notes{'?' * (n % 2)}" for n in range(200)]
    gold = [{"text": text, "spans": [{"start": 0, "end": 3, "label": "PER"}]} for text in texts]
    tagger = seqrisk.span_tagger(runs_of_names)
    policy = seqrisk.calibrate(tagger, gold, labels=gold, recall=0.9, tags=["PER"])
    assert 0.35 < policy.costs[0].share < 0.55  # As tagged, half are found.
    masked = seqrisk.tag(tagger, gold, policy=policy, mask=True, tags=["PER"])
    assert sum("Ann" in record["text"] for record in masked) <= 20

"""Scores do not depend on how a file writes its entities."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval import metrics as seqeval

import seqrisk
from seqrisk import Corpus, SeqriskWarning
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.schemes import is_entity_tagset, scheme_of

pytestmark = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")

STYLES = {
    "usual": lambda prefix, type: f"{prefix}-{type}",
    "underscore": lambda prefix, type: f"{prefix}_{type}",
    "colon": lambda prefix, type: f"{prefix}:{type}",
    "suffix": lambda prefix, type: f"{type}-{prefix}",
    "lower": lambda prefix, type: f"{prefix}-{type}".lower(),
    "bare": lambda prefix, type: type,
}
# Each scheme's prefixes for an entity of one token, and for one of three.
SCHEMES = {"iob1": "I III", "bio": "B BII", "bioes": "S BIE", "bilou": "U BIL", "bmes": "S BME"}


def corpus(*rows):
    rows = [row.split() if isinstance(row, str) else row for row in rows]
    return Corpus.from_sentences([[f"w{i}"] * len(row) for i, row in enumerate(rows)], rows)


def scores(predicted, gold, **options):
    metrics = seqrisk.score(predicted, gold, **options).metrics
    return {name: metric.value for name, metric in metrics.items() if name != "log_loss"}


def written(scheme, style, last_type):
    (only,), three = SCHEMES[scheme].split()
    spell, outside = STYLES[style], "o" if style == "lower" else "O"
    first = [*(spell(prefix, "PER") for prefix in three), outside, spell(only, "LOC")]
    return corpus(first, [outside, spell(only, last_type)])


@settings(max_examples=300)
@given(
    st.data(),
    st.sampled_from(["I", "BI", "BIES", "BILU", "BMES", "BIESLUM"]),
    st.sampled_from(list(STYLES)),
)
def test_any_file_is_fully_right_against_itself(data, prefixes, style):
    tags = [STYLES[style](prefix, type) for prefix in prefixes for type in ("PER", "LOC")]
    tag = st.sampled_from(["O", "O", "[PAD]", *tags])
    rows = data.draw(st.lists(st.lists(tag, min_size=1, max_size=5), min_size=1, max_size=4))
    same = Corpus.from_sentences([["w"] * len(row) for row in rows], rows)  # Sentences may repeat.
    found = scores(same, same)
    assert found["accuracy"] == 1
    if {"O"} < set(same.tagset) - {"[PAD]"}:
        assert found["f1"] == 1


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("other", [("bio", "usual"), ("bmes", "suffix"), ("iob1", "bare")])
def test_scheme_and_spelling_change_no_score(scheme, style, other):
    expected = {"accuracy": 6 / 7, "precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3}
    for ours, theirs in [((scheme, style), other), (other, (scheme, style))]:
        assert scores(written(*ours, "LOC"), written(*theirs, "PER")) == pytest.approx(expected)


WELL_FORMED = ["B-PER I-PER O B-LOC", "O B-PER O O", "B-LOC I-LOC O B-PER"]


@pytest.mark.parametrize("stray", ["I-DATE", "E-PER", "S-LOC", "U-DATE", "L-PER", "DATE", "X"])
def test_one_stray_tag_does_not_change_a_taggers_scheme(stray):
    gold, output = corpus(*WELL_FORMED, "O O"), corpus(*WELL_FORMED, f"O {stray}")
    tagged = dict(zip(map(tuple, output), output.tags(), strict=True))
    listed = {"tags": sorted(output.tagset)}  # As a model that was trained on the stray tag has.
    assert scheme_of(seqrisk.load(output).tags) == "bio"
    for options in ({}, listed):
        found = scores(lambda words: tagged[tuple(words)], gold, **options)
        assert found["accuracy"] == pytest.approx(13 / 14)


def test_iob1_output_is_not_taken_for_bio_because_of_a_b():
    output = corpus("I-PER O I-PER B-PER", "O I-PER")
    assert scheme_of(seqrisk.load(output).tags) == "iob1"
    assert scores(output, corpus("B-PER O B-PER B-PER", "O B-PER"))["accuracy"] == 1


@given(st.lists(st.sampled_from(["O", "B-PER", "I-PER", "I-DATE"]), min_size=4, max_size=4))
def test_ill_formed_bio_is_scored_as_seqeval_scores_it(row):
    gold, output = corpus(*WELL_FORMED, "B-PER I-PER O I-LOC"), corpus(*WELL_FORMED, row)
    for name, value in scores(output, gold).items():
        assert value == pytest.approx(getattr(seqeval, f"{name}_score")(gold.tags(), output.tags()))


def test_padding_among_a_models_labels_leaves_it_an_entity_tagger():
    tags = ["[PAD]", "O", "B-PER", "I-PER", "X", "[CLS]", "[SEP]", "<unk>"]
    found = scores(lambda words: ["B-PER", "I-PER", "X"], corpus("B-PER I-PER O"), tags=tags)
    assert (found["f1"], found["accuracy"]) == pytest.approx((1, 2 / 3))


@pytest.mark.parametrize(
    "tags",
    ["N O ^ V D P ! ,", "n v o ns nr", "NOUN VERB ADJ O", "NP-S VB NN-M JJ DT", "TR DE OTHER"],
)
@pytest.mark.filterwarnings("error")
def test_parts_of_speech_are_no_entities_even_beside_o(tags):
    assert not is_entity_tagset(tags.split())
    assert Conventions().map_tagset(tags.split())[0] == tuple(tags.split())


@pytest.mark.parametrize("tags", ["PER LOC NONE", "DRUG DOSE OUT", "C D O", "B-PER NOUN VERB"])
def test_entities_that_are_not_scored_draw_a_warning(tags):
    with pytest.warns(SeqriskWarning, match="entities are not scored.*`tag_map`"):
        assert "f1" not in scores(corpus(tags), corpus(tags))


def test_a_map_to_a_prefixed_tag_adds_no_second_prefix():
    conventions = Conventions({"PER": "I-PER", "GPE": "LOC", "*": "O"})
    tags, _ = conventions.map_tagset(["O", "PER", "B-PER", "GPE-b", "DATE", "B_GPE"])
    assert tags == ("O", "I-PER", "B-PER", "LOC-b", "B_LOC")
    found = scores(corpus("B-PER I-PER O"), corpus("PER PER O"), tag_map={"PER": "I-PER"})
    assert set(found.values()) == {1}


def test_a_zero_for_o_draws_a_warning():
    with pytest.warns(SeqriskWarning, match="0=O in `tag_map`"):
        scores(corpus("B-PER I-PER 0"), corpus("B-PER I-PER O"))


def test_labels_take_the_scheme_that_the_map_gives_a_tagger():
    tag_map = {"LABEL_0": "O", "LABEL_1": "B-PER", "LABEL_2": "I-PER"}
    output, gold = corpus("LABEL_1 LABEL_2 LABEL_0 LABEL_1"), corpus("B-PER E-PER O S-PER")
    assert set(scores(output, gold, tag_map=tag_map).values()) == {1}


def test_tags_with_spaces_can_be_listed():
    tagger = seqrisk.load(lambda words: ["O"], tags="O, B-Work of art")
    assert tagger.tags == ("O", "B-Work of art")

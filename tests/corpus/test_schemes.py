import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval import metrics as seqeval
from seqeval.metrics.sequence_labeling import get_entities

from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.metrics import compare
from seqrisk.corpus.schemes import SCHEMES, entities, is_entity_tagset, recode, scheme_of
from tests.corpus.helpers import tagged

TAGS = st.sampled_from(["O", *(f"{prefix}-{type}" for prefix in "BIES" for type in ("A", "B-C"))])
SENTENCES = st.lists(st.lists(TAGS, min_size=1, max_size=6).map(" ".join), min_size=1, max_size=4)
PAIRS = st.lists(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=6), min_size=1, max_size=4)


def found(corpus):
    return entities(corpus.tagset, corpus.tag_ids, corpus.offsets).tolist()


def compared(gold, predicted, **conventions):
    return compare(gold, predicted.tagset, predicted.tag_ids, Conventions(**conventions))


@given(SENTENCES)
def test_entities_are_seqevals_even_in_ill_formed_sequences(sentences):
    corpus = tagged(*sentences)
    expected = [
        (offset + start, offset + last + 1, type)
        for offset, tags in zip(corpus.offsets, corpus.tags(), strict=False)
        for type, start, last in get_entities(tags)
    ]
    assert found(corpus) == expected


@given(SENTENCES, st.sampled_from(SCHEMES))
def test_recoding_keeps_the_entities(sentences, scheme):
    assert found(recode(tagged(*sentences), scheme)) == found(tagged(*sentences))


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("iob1", ["I-A I-A I-A B-A I-B O I-A", "I-A"]),
        ("bio", ["B-A I-A I-A B-A B-B O B-A", "B-A"]),
        ("bioes", ["B-A I-A E-A S-A S-B O S-A", "S-A"]),
        ("bilou", ["B-A I-A L-A U-A U-B O U-A", "U-A"]),
    ],
)
def test_each_scheme_is_written_and_recognised(scheme, expected):
    recoded = recode(tagged("B-A I-A I-A B-A I-B O I-A", "I-A"), scheme)
    assert recoded.tags() == [row.split() for row in expected]
    assert scheme_of(recoded.tagset) == scheme


@pytest.mark.parametrize("tags", ["NOUN VERB", "O E L S U", "B-PER NOUN", "", "-LRB- IN"])
def test_other_tag_sets_hold_no_entities(tags):
    assert not is_entity_tagset(tags.split())


def test_part_of_speech_tags_have_no_scheme_to_change():
    with pytest.raises(InputError, match="NOUN"):
        recode(tagged("NOUN"), "bio")


@pytest.mark.filterwarnings("ignore")
@given(PAIRS)
def test_metrics_are_seqevals(rows):
    gold, predicted = (tagged(*(" ".join(p[i] for p in row) for row in rows)) for i in (0, 1))
    comparison = compared(gold, predicted)
    total = comparison.total()
    for name in ("accuracy", "precision", "recall", "f1"):
        expected = getattr(seqeval, f"{name}_score")(gold.tags(), predicted.tags())
        assert getattr(total, name) == pytest.approx(expected)
    by_type = seqeval.f1_score(gold.tags(), predicted.tags(), average=None)
    assert [counts.f1 for counts in comparison.by_type().values()] == pytest.approx(list(by_type))
    alone = [compared(gold.select([s]), predicted.select([s])).total() for s in range(len(rows))]
    assert comparison.by_sentence().right.tolist() == [counts.right for counts in alone]
    assert sum(alone[1:], alone[0]).f1 == pytest.approx(total.f1)


@given(PAIRS)
def test_overlapping_matches_agree_with_comparing_every_pair(rows):
    gold, predicted = (tagged(*(" ".join(p[i] for p in row) for row in rows)) for i in (0, 1))
    total = compared(gold, predicted, match="overlap").total()

    def touching(these, those):
        return sum(any(t == u and a < d and c < b for c, d, u in those) for a, b, t in these)

    assert total.right == touching(found(predicted), found(gold))
    assert total.found == touching(found(gold), found(predicted))


def test_ignored_and_unlabelled_tokens_do_not_count():
    total = compared(tagged("N PUNCT V _"), tagged("N N N N"), ignore=frozenset({"PUNCT"})).total()
    assert (total.tokens, total.correct, total.gold) == (2, 1, 0)
    total = compared(tagged("B-A B-X _"), tagged("B-A B-X B-A"), ignore=frozenset("X")).total()
    assert (total.tokens, total.predicted, total.gold) == (1, 1, 1)


def test_tag_map_renames_merges_and_drops():
    conventions = Conventions({"GPE": "LOC", "MISC": "O", "I-ORG": "O"})
    tags, table = conventions.map_tagset(["O", "B-GPE", "B-LOC", "I-MISC", "B-ORG", "I-ORG"])
    assert [tags[i] for i in table] == ["O", "B-LOC", "B-LOC", "O", "B-ORG", "O"]
    assert len(tags) == 3


def test_labels_take_the_taggers_scheme_before_types_merge():
    mapped = Conventions({"GPE": "LOC"}).map_corpus(
        tagged("I-GPE I-LOC _"), ["O", "B-LOC", "I-LOC"]
    )
    assert mapped.tags() == [["B-LOC", "B-LOC", "_"]]
    assert np.array_equal(mapped.tag_ids, [0, 0, -1])


def test_a_rare_unknown_tag_is_a_warning():
    with pytest.warns(SeqriskWarning, match="X, found on 1 of 4 tokens"):
        Conventions().check(["N", "V"], tagged("N V N X"))
    with pytest.warns(SeqriskWarning, match="B-MISC"):
        Conventions().check(["O", "B-PER"], tagged("B-PER B-MISC B-MISC"))


@pytest.mark.parametrize(
    ("tagger", "gold"),
    [("NOUN SYM", "NN VBZ SYM"), ("O B-PER", "O O O B-person"), ("NOUN", "O B-PER")],
)
def test_different_tag_sets_are_refused_with_both_listed(tagger, gold):
    with pytest.raises(InputError) as error:
        Conventions().check(tagger.split(), tagged(gold))
    assert all(tag in str(error.value) for tag in f"{tagger} {gold}".split())

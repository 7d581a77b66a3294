"""The three ways of matching entities, against their definitions on sets of positions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrisk
from seqrisk.corpus.conventions import MATCHES
from seqrisk.corpus.metrics import matched
from seqrisk.corpus.schemes import Entities

SPANS = st.lists(st.tuples(st.integers(0, 9), st.integers(1, 4), st.integers(0, 1)), max_size=6)


def as_entities(spans):
    start, length, type = np.array(spans, dtype=np.int64).reshape(-1, 3).T
    return Entities(start, start + length, type, ("LOC", "PER"))


def meets(span, others, match):
    def places(start, length, _):
        return set(range(start, start + length))

    alike = [other for other in others if match == "cover" or other[2] == span[2]]
    touched = places(*span) & set().union(*(places(*other) for other in alike))
    return span in others if match == "exact" else bool(touched), touched == places(*span)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(SPANS, SPANS, st.sampled_from(MATCHES))
def test_spans_may_nest_and_overlap_in_any_order(predicted, gold, match):
    right, found = matched(as_entities(predicted), as_entities(gold), match)
    assert right.tolist() == [meets(span, gold, match)[0] for span in predicted]
    assert found.tolist() == [meets(span, predicted, match)[match == "cover"] for span in gold]


@pytest.mark.parametrize(
    ("predicted", "precision", "recall"),
    [
        ([(4, 7, "LOC"), (9, 17, "PER")], 1, 1),  # Only white space shows between them.
        ([(0, 21, "PER")], 1, 1),
        ([(4, 16, "PER")], 1, 0),
        ([(9, 17, "PER"), (18, 21, "PER")], 0.5, 0),
    ],
)
def test_a_name_is_covered_if_none_of_its_characters_shows(predicted, precision, recall):
    text = "See Ada  Lovelace now"
    gold = [{"text": text, "spans": [{"start": 4, "end": 17, "label": "PER"}]}]
    spans = [dict(zip(("start", "end", "label"), span, strict=True)) for span in predicted]
    tagger = seqrisk.span_tagger(lambda text: spans)
    metrics = seqrisk.score(tagger, gold, match="cover").metrics
    assert (metrics["precision"].value, metrics["recall"].value) == (precision, recall)

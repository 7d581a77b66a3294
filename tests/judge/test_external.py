import numpy as np
import pytest

from seqrisk.api.inputs import _shared
from seqrisk.corpus.schemes import SCHEMES, bio_tags, encode, entities, recode
from seqrisk.judge.pooling import translated
from tests.judge import domains


@pytest.mark.parametrize("theirs", SCHEMES)
@pytest.mark.parametrize("ours", SCHEMES)
def test_certain_entities_are_the_same_in_every_scheme(theirs, ours):
    text = domains.text(60, 0, entities=True)
    own, ids = encode(entities(text.tagset, text.tag_ids, text.offsets), text.offsets, theirs)
    wanted = recode(text, ours)
    found = translated(np.eye(len(own))[ids], own, wanted.tagset, text.offsets)
    np.testing.assert_allclose(found, np.eye(len(wanted.tagset))[wanted.tag_ids], atol=1e-6)


def test_a_type_that_it_lacks_goes_with_its_o_and_one_that_only_it_has_is_o():
    own, tags = bio_tags(["per", "DATE"]), bio_tags(["PER", "MISC"])
    found = translated(np.array([[0.5, 0.2, 0, 0.3, 0]]), own, tags, np.array([0, 1]))
    np.testing.assert_allclose(found, [[0.8, 0.2, 0, 0.8, 0.8]], atol=1e-6)


def test_tag_sets_are_compared_by_type_or_by_tag():
    assert _shared(bio_tags(["PER", "DATE", "GPE"]), ["O", "U-per", "U-LOC"]) == 0.5
    assert _shared(["NOUN", "VERB"], ["NOUN", "VERB", "X"]) == 1
    assert _shared(["NOUN", "O"], bio_tags(["NOUN"])) == 0

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import seqrisk
from seqrisk import InputError, SeqriskWarning
from seqrisk.taggers.adapters.state import state_digest
from tests import toy
from tests.foreign import assert_keeps_the_protocol

LEXICON = {word: tag for tag, words in toy.WORDS.items() for word in words}
TEXT = toy.corpus(60)


def look_up(words, lexicon=LEXICON):
    return [lexicon[word] for word in words]


def as_pairs(words):
    return zip(words, look_up(words), strict=True)


def as_probabilities(words):
    return [{"X": 0.1, tag: 0.8} for tag in look_up(words)]


@pytest.mark.parametrize("function", [look_up, as_pairs, as_probabilities])
def test_a_function_needs_no_list_of_tags(function):
    expected = [look_up(words) for words in TEXT]
    assert seqrisk.tag(function, iter(TEXT)).tags() == expected
    truth = np.mean(np.concatenate(expected) == np.concatenate(TEXT.tags()))
    assert seqrisk.score(function, TEXT).metrics["accuracy"].value == pytest.approx(truth)
    dev = iter(toy.tagged(60))
    result = seqrisk.estimate(function, [["the"]], dev=dev, method="dev")
    assert result.metrics["accuracy"].value == pytest.approx(truth)
    assert_keeps_the_protocol(seqrisk.load(function, tags=[*toy.WORDS, "X"]), TEXT)


def test_probability_that_is_not_given_is_shared_among_the_other_tags():
    tagger = seqrisk.load(as_probabilities, tags="DET,X,NOUN,VERB")
    tagging = tagger.run(seqrisk.Corpus.from_sentences([["the"]]))
    np.testing.assert_allclose(tagging.probabilities, [[0.8, 0.1, 0.05, 0.05]])


def test_calls_never_overlap():
    inside = []

    def unsafe(words):
        inside.append(words)
        time.sleep(0.001)
        assert inside == [words]
        return look_up(inside.pop())

    with ThreadPoolExecutor(4) as pool:
        taggings = pool.map(seqrisk.load(unsafe, tags=list(toy.WORDS)).run, TEXT.batches(20))
        assert sum(len(tagging.best) for tagging in taggings) == TEXT.n_tokens


def test_a_rare_unlisted_tag_warns_and_a_common_one_is_refused():
    with pytest.warns(SeqriskWarning, match="gives PUNCT on 1 tokens.*read as DET"):
        assert seqrisk.tag(look_up, [["the", "."]], tags=["NOUN", "DET"]).tags() == [["DET"] * 2]
    with pytest.raises(InputError, match="list them all with `tags`"):
        seqrisk.tag(look_up, TEXT, tags=["NOUN", "DET"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (look_up, r"look_up failed on 'new words' \(KeyError"),
        (lambda words: ["X"], "1 answers for the 2 words"),
        (lambda words: "XX", "1 answers for the 2 words"),
        (lambda words: None, "TypeError"),
        (lambda words: [0, 1], "gave 0 for a word"),
        (lambda words: [{"X": 2.5}] * 2, "softmax"),
        (lambda words: [{"X": float("nan")}] * 2, "NaN"),
        (lambda words: [{"X": "high"}] * 2, "not a number"),
    ],
)
def test_bad_answers(function, message):
    with pytest.raises(InputError, match=message):
        seqrisk.tag(function, [["new", "words"]])


def test_the_fingerprint_follows_code_and_data():
    def closed_over(lexicon):
        return lambda words: look_up(words, lexicon)

    other = {**LEXICON, "the": "NOUN"}
    functions = [look_up, as_pairs, as_probabilities, partial(look_up, lexicon=other)]
    functions += [closed_over(LEXICON), closed_over(other)]
    assert len(set(map(state_digest, functions))) == len(functions)
    assert state_digest(closed_over(dict(other))) == state_digest(closed_over(other))


def test_a_stated_fingerprint_overrides_the_data():
    calls = []

    def counting(words):
        calls.append(words)

    counting.fingerprint = "v1"
    before = state_digest(counting)
    counting(["a"])
    assert state_digest(counting) == before
    counting.fingerprint = "v2"
    assert state_digest(counting) != before


def test_the_fingerprint_is_the_same_in_every_process():
    script = """
import logging
from seqrisk.taggers.adapters.state import state_digest
log, names = logging.getLogger(), set("abcdefgh")
tags = {name: object() for name in names}
print(state_digest(lambda words: [log, names, tags, words[0] in {"x", "y", "z"}]))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | seed)
        for seed in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    )
    assert first == second

import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import seqrisk
from seqrisk import InputError, SeqriskWarning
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


@pytest.mark.parametrize("is_async", [False, True])
def test_so_many_calls_are_made_at_once_and_none_twice(is_async):
    text, asked = [[f"w{n}"] for n in range(16)] * 2, []
    meeting = asyncio.Barrier(4) if is_async else threading.Barrier(4, timeout=30)
    inside = threading.BoundedSemaphore(4)

    def waiting(words):
        assert inside.acquire(blocking=False)
        asked.append(words)
        meeting.wait()
        inside.release()
        return [words[0].upper()]

    async def awaiting(words):
        asked.append(words)
        await asyncio.wait_for(meeting.wait(), 30)
        return [words[0].upper()]

    tagged = seqrisk.tag(awaiting if is_async else waiting, text, calls=4, threads=2)
    assert tagged.tags() == [[word.upper()] for (word,) in text]
    assert sorted(asked) == sorted(text[:16])


def test_answers_that_were_under_way_are_kept_when_one_call_fails(tmp_path):
    meeting, asked = threading.Barrier(3, timeout=30), []

    def failing(words):
        meeting.wait()
        if words == ["b"]:
            raise TimeoutError
        time.sleep(0.1)
        return ["X"]

    def mended(words):
        asked.append(words)
        return ["X"]

    failing.fingerprint = mended.fingerprint = "v1"
    with pytest.raises(InputError, match="failed on 'b'"):
        seqrisk.tag(failing, [["a"], ["b"], ["c"]], calls=3, cache=tmp_path)
    seqrisk.tag(mended, [["a"], ["b"], ["c"]], cache=tmp_path)
    assert asked == [["b"]]


async def leaving(words):
    sys.exit(0)


@pytest.mark.parametrize("function", [lambda words: sys.exit(0), leaving])
def test_a_function_that_exits_has_failed(function):
    with pytest.raises(InputError, match=r"failed on 'a' \(SystemExit: 0"):
        seqrisk.tag(function, [["a"]])


@pytest.mark.parametrize("calls", [0, 1.5, 10**6])
def test_a_bad_number_of_calls_is_refused(calls):
    with pytest.raises(InputError, match="whole number from 1"):
        seqrisk.load(look_up, calls=calls)

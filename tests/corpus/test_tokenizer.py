import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.tokenizer import LONGEST_SENTENCE, split_run
from seqrisk.io.sources import open_text
from tests.corpus.helpers import shown


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I can't, won’t; cannot.", "I ca n't , wo n’t ; can not ."),
        ("Ada's dogs' O'Neil shouldn't've", "Ada 's dogs ' O'Neil should n't 've"),
        (
            "Dr. J. Lund paid $1,200.50 in the U.S. Fine!",
            "Dr. J. Lund paid $ 1,200.50 in the U.S. Fine !",
        ),
        ("(see https://example.org/a?b=1).", "( see https://example.org/a?b=1 ) ."),
        ("@ada: mail a.b@example.org #wow :)", "@ada : mail a.b@example.org #wow :)"),
        (
            'He left. "Why?" she asked... and went.',
            'He left . | " Why ? " she asked ... and went .',
        ),
        ('"Go." Then: e-mail well-known', '" Go . " | Then : e-mail well - known'),
        ("l'uomo dell'anno", "l' uomo dell' anno"),
        ("नमस्ते दुनिया। ठीक", "नमस्ते दुनिया । | ठीक"),
        ("你好。好！", "你 好 。 | 好 ！"),
        ("hi👩‍🔧👍🏽🇳🇴", "hi 👩‍🔧 👍🏽 🇳🇴"),
        ("one\r\n\r\ntwo", "one | two"),
    ],
)
def test_words_and_sentences(text, expected):
    assert shown(Corpus.from_texts([text])) == expected


@given(st.lists(st.text(st.sampled_from("a.'\" \n。") | st.characters(), max_size=20), max_size=3))
def test_words_and_spacing_give_the_text_back(texts):
    corpus = Corpus.from_texts(texts)
    words = [word for sentence in corpus for word in sentence]
    rebuilt = "".join(
        word + " " * space for word, space in zip(words, corpus.spaces.tolist(), strict=True)
    )
    assert rebuilt.split() == " ".join(texts).split()


def test_another_tokenizer_cuts_the_words():
    corpus = Corpus.from_texts(["ab c", "", "d"], tokenizer=list)
    assert shown(corpus) == "a b c | d"
    assert corpus.spaces.tolist() == [False, True, True, True]
    assert corpus.fields["document"] == ["1", "3"]


@pytest.mark.parametrize("piece", ["a.", "a-", "www.", "1,", "a'", "a@", "http://."])
def test_long_runs_lose_nothing(piece):
    assert "".join(split_run(piece * 3000)) == piece * 3000


def test_text_without_punctuation_is_cut_into_bounded_sentences():
    assert Corpus.from_texts("a " * 1200).lengths.tolist() == [LONGEST_SENTENCE] * 2 + [200]


@pytest.mark.slow
def test_ten_megabytes_on_one_line(save):
    summary = open_text(save("a.txt", "The café opened again. " * 450_000)).summary()
    assert (summary.sentences, summary.tokens) == (450_000, 2_250_000)

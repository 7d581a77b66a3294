"""Strings in bulk against Python's own, one at a time."""

from hypothesis import given
from hypothesis import strategies as st

from seqrisk._base.interning import intern_lines
from seqrisk._base.strings import CharacterClasses, HashIndex, Strings
from seqrisk.corpus.corpus import Corpus

# Few letters and long shared beginnings, so that words often differ only far in, or in length.
ENDINGS = st.text("aA\0İΣé😀\ud800", max_size=3)
WORDS = st.lists(st.builds(lambda n, end: "a" * n + end, st.integers(0, 18), ENDINGS), min_size=1)


@given(WORDS)
def test_lines_are_numbered_in_order_of_appearance(words):
    distinct, ids = intern_lines("\n".join(words))
    assert distinct == list(dict.fromkeys(words))
    assert [distinct[i] for i in ids] == words


def test_words_may_hold_line_breaks():
    sentences = [["a\nb", "a"], ["\n", "b", "a\nb"]]
    assert list(Corpus.from_sentences(sentences)) == sentences


@given(WORDS)
def test_strings_changed_together_are_as_if_changed_apart(words):
    codes, bounds = Strings.of(words, str.lower)
    found = ["".join(map(chr, codes[bounds[i] : bounds[i + 1] - 1])) for i in range(len(words))]
    assert found == [word.lower() for word in words]


@given(WORDS, WORDS)
def test_an_index_finds_just_the_strings_that_it_has(known, wanted):
    known = list(dict.fromkeys(known))
    found = HashIndex(Strings.of(known).hashes()).find(Strings.of(wanted).hashes())
    assert found.tolist() == [known.index(word) if word in known else -1 for word in wanted]


@given(WORDS)
def test_character_classes(words):
    classes = CharacterClasses(lambda c: "X" if c.isupper() else c)
    expected = "".join("X" if c.isupper() else c for word in words for c in word + "\0")
    assert "".join(map(chr, classes.of(Strings.of(words)))) == expected

"""Feature functions with the right keys and wrong values are noticed, and new words are not."""

import re

import numpy as np
import pytest

import seqrisk
from seqrisk import Corpus, SeqriskWarning
from seqrisk.taggers.linear.mismatch import mismatch


def text(seed):
    """Words are drawn anew for each seed, so two texts share only their endings."""
    rng, endings = np.random.default_rng(seed), [a + b for a in "aeiou" for b in "lmnrst"]
    words = ["".join(rng.choice(list("bdgkpaeiou"), 4)) + rng.choice(endings) for _ in range(400)]
    words = [word.title() if rng.random() < 0.4 else word for word in words]
    common = ["the", "of", "and", *(f"w{number}" for number in range(60))]
    rows = rng.choice(words + common, (150, 8)).tolist()
    return Corpus.from_sentences(rows, [[word[-1] for word in row] for row in rows])


def items(words, lower=str.lower, end=lambda word: word[-3:], title=str.istitle):
    return [{"lower": lower(word), "end": end(word), "title": title(word)} for word in words]


def listed(words, **changes):
    return [[f"{key}={value}" for key, value in item.items()] for item in items(words, **changes)]


TRAIN, NEW = text(0), text(1)
MODEL = seqrisk.train(TRAIN, features=items, iterations=5)


def first_letters(words):
    return items([word[:1] for word in words])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lower": lambda word: word[0]}, "'lower', the function's values are shorter"),
        ({"end": lambda word: word[-4:]}, "'end', the function's values are longer"),
        ({"lower": str.upper}, r"'lower', the function gives only 0 of the model's \d+ values"),
        ({"end": lambda word: "NNP"}, r"'end', the function gives only 0 .* \['end:NNP'\]"),
        ({"lower": str}, r"'lower', the training text gives only \d\d%"),
        ({"title": lambda word: str(word.istitle())}, "'title', .* a string where the model has"),
    ],
)
def test_each_kind_of_wrong_value_is_named(changes, message):
    result = seqrisk.estimate(
        MODEL, NEW, features=lambda words: items(words, **changes), train=TRAIN, method="confidence"
    )
    (warning,) = [caveat for caveat in result.warnings if caveat.code == "features-differ"]
    assert re.search(message, warning.message)
    assert result.trust != "ok"


def test_names_in_lists_have_keys_too():
    model = seqrisk.train(TRAIN, features=listed, iterations=5)
    wrong = seqrisk.load(model, lambda words: listed(words, lower=str.upper))
    assert mismatch(model, NEW, TRAIN) is None
    assert "'lower'" in mismatch(wrong, NEW)


@pytest.mark.parametrize("train", [TRAIN, TRAIN.select(slice(120)), text(2), None])
@pytest.mark.parametrize("sentences", [1, 150])
def test_the_right_function_passes_on_any_text(train, sentences):
    assert mismatch(MODEL, NEW.select(slice(sentences)), train) is None


def test_scoring_and_tagging_say_so_too():
    result = seqrisk.score(MODEL, NEW, features=first_letters)
    assert "features-differ" in [caveat.code for caveat in result.warnings]
    with pytest.warns(SeqriskWarning, match="do not look like those that the model was trained on"):
        seqrisk.tag(MODEL, NEW, features=first_letters)

"""Text with a language tag on each word."""

from collections.abc import Mapping, Sequence
from random import Random

_MOST_RUNS, _LONGEST_RUN = 3, 10


def stitched(
    texts: Mapping[str, Sequence[Sequence[str]]], tokens: int, seed: int
) -> list[list[tuple[str, str]]]:
    """Return sentences of (word, language), each made of a few runs from monolingual sentences."""
    random, languages = Random(seed).random, list(texts)

    def below(limit: int) -> int:  # Only `random` gives the same numbers in every Python.
        return int(random() * limit)

    sentences = []
    while tokens > 0:
        sentence = []
        for _ in range(1 + below(_MOST_RUNS)):
            language = languages[below(len(languages))]
            words = texts[language][below(len(texts[language]))]
            start = below(len(words))
            run = words[start : start + 1 + below(_LONGEST_RUN)]
            sentence += [(word, language) for word in run]
        sentences.append(sentence)
        tokens -= len(sentence)
    return sentences

"""Any Python function from a sentence's words to its tags."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.checks import excerpt
from seqrisk.corpus.corpus import Corpus, intern
from seqrisk.corpus.text import Text
from seqrisk.taggers.adapters.foreign import Adapter, calling
from seqrisk.taggers.adapters.outputs import Survey, as_tagging
from seqrisk.taggers.adapters.state import state_digest
from seqrisk.taggers.linear.chain_model import check_tags
from seqrisk.taggers.protocol import PlainTagging

_CONTRACT = (
    "it must take one sentence's words, and return for each word a tag, a (word, tag) pair or a "
    "dict of tags' probabilities"
)


def from_function(
    function: Callable[[list[str]], Any], tags: Sequence[str] | None = None
) -> "FunctionTagger":
    """Wrap a function. Without `tags`, they are found by `surveyed`."""
    name = getattr(function, "__qualname__", type(function).__name__)
    return FunctionTagger(
        function, f"the function {name}", tuple(tags or ()), state_digest(function)
    )


@dataclass(frozen=True, slots=True, eq=False)
class FunctionTagger(Adapter):
    function: Callable[[list[str]], Any]
    name: str
    tags: tuple[str, ...]  # Empty until they are known.
    fingerprint: str

    def run(self, batch: Corpus) -> PlainTagging:
        if not self.tags:
            raise InputError(f"the tags of {self.name} are not known; list them with tags=[...].")
        return as_tagging(self._output(batch), self.tags, self.name)

    def over_tags(self, tags: Sequence[str]) -> "FunctionTagger":
        return replace(self, tags=tuple(tags))

    def surveyed(self, texts: Iterable[Text]) -> "FunctionTagger":
        """Return the tagger with the tags that it gives on these texts, at the cost of a pass."""
        seen = sum((text.total(self._survey, "Finding the tags") for text in texts), Survey())
        if seen.tags:
            check_tags(list(seen.tags))
        return replace(self, tags=seen.completed())

    def _survey(self, batch: Corpus) -> Survey:
        return Survey.of(self._output(batch))

    def _output(self, batch: Corpus) -> Corpus:
        answers = list(chain.from_iterable(map(self._call, batch)))
        if all(isinstance(answer, str) and answer for answer in answers):
            return batch.with_tags(*intern(map(str, answers)))
        for answer in answers:
            if not isinstance(answer, Mapping) or not answer:
                raise InputError(f"{self.name} gave {answer!r:.60} for a word; {_CONTRACT}.")
        tags, columns = intern(chain.from_iterable(answers))
        check_tags(tags)
        rows = np.repeat(np.arange(len(answers)), list(map(len, answers)))
        probabilities = np.zeros((len(answers), len(tags)))
        with calling(f"{self.name} gave a probability that is not a number"):
            probabilities[rows, columns] = [float(p) for a in answers for p in a.values()]
        if not (probabilities.min() >= 0 and probabilities.sum(axis=1).max() <= 1.01):
            raise InputError(
                f"{self.name} gave probabilities that are negative, NaN or add up to more than 1; "
                "apply a softmax to scores."
            )
        tagged = batch.with_tags(tags, probabilities.argmax(axis=1))
        return replace(tagged, probabilities=probabilities)

    def _call(self, words: list[str]) -> list[Any]:
        with calling(f"{self.name} failed on {excerpt(words)}", _CONTRACT):
            output = self.function(words.copy())
            answers = [output] if isinstance(output, str) else list(output)
        if len(answers) != len(words):
            raise InputError(
                f"{self.name} gave {len(answers)} answers for the {len(words)} words of "
                f"{excerpt(words)}; {_CONTRACT}."
            )
        return [a[1] if isinstance(a, tuple | list) and len(a) == 2 else a for a in answers]

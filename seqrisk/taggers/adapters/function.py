"""Any Python function, from a sentence's words to its tags or from a text to its spans.

A call may cost money, so every answer is kept, and no input is asked about twice.
"""

import inspect
import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any, Self

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk._base.interning import intern
from seqrisk._base.interrupts import interrupted, is_asked_to_stop
from seqrisk._base.parallel import shared_out
from seqrisk._base.types import FilePath
from seqrisk.corpus import document
from seqrisk.corpus.alignment import by_sentence, stretches, tags_for, with_documents
from seqrisk.corpus.checks import excerpt
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.taggers.adapters.answers import Answers
from seqrisk.taggers.adapters.fingerprint import ADOPTING, Fingerprint
from seqrisk.taggers.adapters.foreign import awaited, calling
from seqrisk.taggers.adapters.outputs import (
    Survey,
    answered_spans,
    as_tagging,
    as_written,
    from_spans,
    has_scores,
)
from seqrisk.taggers.linear.chain_model import check_tags
from seqrisk.taggers.protocol import PlainTagging, Tagger

_CONTRACT = (
    "it must take one sentence's words, and return for each word a tag, a (word, tag) pair or a "
    "dict of tags' probabilities. A function from a text to spans is spans:MODULE:NAME, or in "
    "Python seqrisk.span_tagger(function)"
)
_SPAN_CONTRACT = (
    "it must take a document's text, and return its entities, each (start, end, label), "
    "(string, label) or a dict with such keys, or JSON that holds them"
)


def from_function(
    function: Callable[[list[str]], Any], tags: Sequence[str] | None = None
) -> "WordFunction":
    """Wrap a function. Without `tags`, they are found by `surveyed`."""
    return WordFunction.of(function, tags or ())


def span_tagger(function: Callable[[str], Any]) -> "SpanFunction":
    """Make a model of a function from a document's text to its entities.

    It returns `(start, end, label)` or `(string, label)` for each, perhaps with a score; or dicts
    with such keys; or a language model's raw JSON. Offsets count characters, and the end is
    exclusive.
    """
    if not callable(function):
        raise InputError(f"a {type(function).__name__} is no function; {_SPAN_CONTRACT}.")
    return SpanFunction.of(function, ())


@dataclass(frozen=True, eq=False)
class FunctionTagger(Tagger, ABC):
    function: Callable[[Any], Any]
    name: str
    tags: tuple[str, ...]  # Empty until they are known.
    state: Fingerprint
    answers: Answers
    calls: int = 1  # At once.
    is_scored: bool = False  # Some of its spans have scores.

    @classmethod
    def of(cls, function: Callable[[Any], Any], tags: Sequence[str]) -> Self:
        name = getattr(function, "__qualname__", type(function).__name__)
        state = Fingerprint(function)
        return cls(function, f"the function {name}", tuple(tags), state, Answers(state.value))

    def run(self, batch: Corpus) -> PlainTagging:
        if not self.tags:
            raise InputError(f"the tags of {self.name} are not known; list them with tags=[...].")
        return self._tagging(batch)

    @property
    def fingerprint(self) -> str:
        return self.state.value

    def has_fingerprint(self, saved: str) -> bool:
        return self.state.matches(saved)

    @property
    def is_costly(self) -> bool:
        return True

    def cached(self, folder: FilePath | None) -> Self:
        if not folder or self.answers.folder == Path(folder).absolute():
            return self
        self.state.warn_of_gaps()
        return replace(self, answers=Answers(self.fingerprint, folder, self.state.name))

    def with_calls(self, calls: int) -> Self:
        return replace(self, calls=calls)

    def over_tags(self, tags: Sequence[str]) -> Self:
        return replace(self, tags=tuple(tags))

    def surveyed(self, texts: Iterable[Text]) -> Self:
        """Return the tagger with the tags that it gives on these texts, unless it has its own."""
        seen, remarks = Survey(), Counter[str]()
        for text in texts:
            for survey, found in text.map(self._survey, "Calling the function"):
                seen, remarks = seen + survey, remarks + found
        for remark, count in remarks.items():
            warn(f"{self.name}: {remark} ({count:,} in all).")
        if seen.tags:
            check_tags(list(seen.tags))
        is_scored = self.is_scored or seen.is_scored
        return replace(self, tags=self.tags or seen.completed(), is_scored=is_scored)

    def _survey(self, batch: Corpus) -> tuple[Survey, Counter[str]]:
        remarks = Counter[str]()
        return Survey.of(self._output(batch, remarks)), remarks

    def _answers(self, inputs: Sequence[Any]) -> list[Any]:
        """Return the answer for each input. A new one is on disk as soon as it arrives."""
        questions = list(map(json.dumps, inputs))
        given = dict(zip(questions, inputs, strict=True))

        def ask(question: str) -> None:
            found[question] = self.answers.put(question, self._answer(given[question]))

        with self.answers.turn():
            found = self.answers.get(given)
            if missing := [question for question in given if question not in found]:
                with self._asking() if self.answers.folder else nullcontext():
                    shared_out(ask, missing, self.calls)
        return [json.loads(found[question]) for question in questions]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """What a function does to its own data while it answers does not make it another model."""
        if earlier := self.answers.earlier_versions():
            before = self.answers.original(self.state.of_release_0_2())
            adopted = before if before in earlier else next(iter(earlier))
            warn(
                f"{self.answers.folder} holds {earlier[adopted]:,} answers under an earlier "
                f"fingerprint of {self.name}. They are kept, but the function is asked again. If "
                "it still answers as it did, adopt them, until its next change, with: "
                f'function.fingerprint = "{ADOPTING}{adopted}"'
            )
        is_unchanged = self.answers.original(self.state.now()) == self.answers.fingerprint
        try:
            yield
        finally:
            if is_unchanged and not is_asked_to_stop():
                self.answers.alias(self.state.now())

    @contextmanager
    def _called(self, argument: Any, shown: str, contract: str) -> Iterator[Any]:
        """Yield what the function returns. It may be a generator, which runs within the block."""
        with calling(f"{self.name} failed on {shown}", contract, alone=self.calls == 1):
            output = self.function(argument)
            yield awaited(output) if inspect.isawaitable(output) else output
        if interrupted.is_set() and current_thread() is main_thread():
            raise KeyboardInterrupt  # The function caught it, so this may not be its real answer.

    @abstractmethod
    def _answer(self, given: Any) -> bytes:
        """Call the function, and return its checked answer as JSON."""

    @abstractmethod
    def _output(self, batch: Corpus, remarks: Counter[str]) -> Corpus:
        """Return the batch with the function's tags, counting what had to be decided."""

    @abstractmethod
    def _tagging(self, batch: Corpus) -> PlainTagging: ...


class WordFunction(FunctionTagger):
    def surveyed(self, texts: Iterable[Text]) -> Self:
        return self if self.tags else super().surveyed(texts)

    def _tagging(self, batch: Corpus) -> PlainTagging:
        return as_tagging(self._output(batch, Counter()), self.tags, self.name)

    def _output(self, batch: Corpus, remarks: Counter[str]) -> Corpus:
        answers = list(chain.from_iterable(self._answers(list(batch))))
        if all(isinstance(answer, str) for answer in answers):
            return batch.with_tags(*intern(answers))
        answers = [{answer: 1.0} if isinstance(answer, str) else answer for answer in answers]
        tags, columns = intern(chain.from_iterable(answers))
        check_tags(tags)
        rows = np.repeat(np.arange(len(answers)), list(map(len, answers)))
        probabilities = np.zeros((len(answers), len(tags)))
        probabilities[rows, columns] = [p for answer in answers for p in answer.values()]
        tagged = batch.with_tags(tags, probabilities.argmax(axis=1))
        return replace(tagged, probabilities=probabilities)

    def _answer(self, words: list[str]) -> bytes:
        with self._called(words.copy(), excerpt(words), _CONTRACT) as output:
            answers = [output] if isinstance(output, str) else list(output)
        if len(answers) != len(words):
            raise InputError(
                f"{self.name} gave {len(answers)} answers for the {len(words)} words of "
                f"{excerpt(words)}; {_CONTRACT}."
            )
        answers = [a[1] if isinstance(a, tuple | list) and len(a) == 2 else a for a in answers]
        if not all(isinstance(answer, str) and answer for answer in answers):
            answers = list(map(self._distribution, answers))
        return json.dumps(answers).encode()

    def _distribution(self, answer: Any) -> dict[str, float]:
        if not isinstance(answer, Mapping) or not answer:
            raise InputError(f"{self.name} gave {answer!r:.60} for a word; {_CONTRACT}.")
        check_tags(list(answer))
        with calling(f"{self.name} gave a probability that is not a number"):
            shares = {tag: float(share) for tag, share in answer.items()}
        if not (min(shares.values()) >= 0 and sum(shares.values()) <= 1.01):
            raise InputError(
                f"{self.name} gave probabilities that are negative, NaN or add up to more than 1; "
                "apply a softmax to scores."
            )
        return shares


class SpanFunction(FunctionTagger):
    """Where a sentence came without a text, its words and their spacing are the text."""

    def _tagging(self, batch: Corpus) -> PlainTagging:
        batch = with_documents(batch)
        found = self._spans(batch, Counter())
        is_scored = self.is_scored or has_scores(found)
        return from_spans(batch, found, self.tags, self.name, is_scored=is_scored)

    def _output(self, batch: Corpus, remarks: Counter[str]) -> Corpus:
        batch = with_documents(batch)
        found = self._spans(batch, remarks)
        return replace(batch.with_tags(*tags_for(batch, found)), spans=found)

    def _spans(self, batch: Corpus, remarks: Counter[str]) -> document.SentenceSpans:
        texts = [stretch.document.text for stretch in stretches(batch)]
        found = {}
        for text, (given, noted) in zip(texts, self._answers(texts), strict=True):
            found[text] = [document.Span(*span) for span in given]
            remarks.update(noted)
        return by_sentence(batch, lambda stretch: found[stretch.document.text])

    def _answer(self, text: str) -> bytes:
        with self._called(text, excerpt(text.split()), _SPAN_CONTRACT) as answer:
            output = as_written(answer)
        try:
            found, noted = answered_spans(output, text)
        except ValueError as error:
            raise InputError(f"{self.name} on {excerpt(text.split())}: {error}") from error
        return json.dumps([found, noted]).encode()

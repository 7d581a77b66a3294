"""What adaptation changed. Field names are the JSON keys."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqrisk._base.display import plain, printable
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.result import SCHEMA, Caveat, Metric
from seqrisk.taggers.protocol import Tagger

_LISTED = 30
# A new model is clearly worse if it is so far behind: on the new text, and on dev.
_CLEAR_LOSS = {"f1": (0.05, 0.15), "accuracy": (0.015, 0.05)}
_NAMES = {"f1": "F1", "accuracy": "accuracy"}
_TRACKED = 50_000  # Beyond so many distinct changes to words, the rarest are forgotten.


@dataclass(frozen=True, slots=True)
class TagChange:
    """How many tokens went from one tag to another."""

    before: str
    after: str
    tokens: int


@dataclass(frozen=True, slots=True)
class WordChange:
    """How many tokens of one word went from one tag to another."""

    word: str
    before: str
    after: str
    tokens: int


@dataclass(frozen=True, slots=True)
class Gain:
    """The new model's score less the old one's, on the text without what it has learned."""

    value: float
    low: float
    high: float
    metric: str  # "f1" for entities, otherwise "accuracy".
    level: float
    tokens: int  # The labels that it rests on.
    warnings: Sequence[Caveat] = ()  # About those labels.
    folds: int | None = None  # If they were cross-fitted, and not held out.
    score: Metric | None = None  # The new model's own, from the same labels.


@dataclass(frozen=True, slots=True)
class Report:
    """If the original was kept, the changes, `dev_after` and `gain` are the rejected model's."""

    method: str
    adapted: bool  # False if the original was kept.
    reason: str  # Why this method, and why the model was held back or the original kept.
    tokens: int
    changed: int = 0  # Tokens of the text whose tag changed.
    labels: int = 0  # Labelled tokens that were learned.
    new_attributes: int = 0  # Those of a CRF that gained weights, or an HMM's new words.
    dev_before: Mapping[str, float] = field(default_factory=dict)
    dev_after: Mapping[str, float] = field(default_factory=dict)
    tags: Sequence[TagChange] = ()
    words: Sequence[WordChange] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    gain: Gain | None = None  # By labels that were held out, or by folds.
    # These three are changes in the `metric`, on the new text.
    expected_gain: float | None = None  # Of the new model over the original,
    teacher_lead: float | None = None  # of the teacher's own tags over the original,
    doubling_gain: float | None = None  # and of learning from twice as much text.
    agreement: float | None = None  # The `metric` against the teacher, on sentences kept back.
    into: str = "same"
    metric: str = "accuracy"  # "f1" for entities.
    better_into: str | None = None  # Another kind of student, if that would gain much more.

    @property
    def is_worse(self) -> bool:
        """Whether the model that was written is clearly worse than the one that it replaces."""
        return bool(self._worse_on)

    @property
    def headline(self) -> str:
        """What a user has to know who reads no further."""
        if not self.adapted:
            return f"Kept the original model rather than adapt it by {self.method}"
        labels, name = f" and {self.labels:,} labels" if self.labels else "", _NAMES[self.metric]
        said, figures = f"Adapted by {self.method}{labels}", []
        if self.method == "self-training" and self.into != "same":
            said = f"Distilled from the tagger{labels}"
        if self.is_worse:
            said = f"The new model is clearly worse than the tagger on {self._worse_on}. {said}"
        if self.agreement is not None:
            figures.append(f"{name} {self.agreement:.1%} against its teacher on unseen text")
        if self.metric in self.dev_after:
            before, after = self.dev_before[self.metric], self.dev_after[self.metric]
            figures.append(f"{name} {after:.1%} on dev, where the tagger has {before:.1%}")
        if not figures and self.gain is None:
            figures.append("nothing could check it")
        return f"{said}: {'; '.join(figures)}" if figures else said

    @property
    def forecast(self) -> str:
        """What is expected of the new model, and of more text."""
        said = []
        if self.adapted and self.expected_gain is not None:
            said.append(
                f"On this text, expect {100 * self.expected_gain:+.1f} points of "
                f"{_NAMES[self.metric]} over the tagger."
            )
        if self.adapted and self.doubling_gain is not None:
            said.append(f"Twice the text would add about {100 * self.doubling_gain:.1f} points.")
        return " ".join(said)

    @property
    def alternative(self) -> str:
        """Which other kind of student would gain much more, if any."""
        if self.better_into is None:
            return ""
        return f"Adapting into {self.better_into} would keep much more of the teacher's accuracy."

    @property
    def certificate(self) -> str:
        """What the labels say of the new model, if any were held out or there were folds."""
        if (gain := self.gain) is None:
            return ""
        verdict = "They cannot tell it from the original; more labels would."
        if gain.low > 0 or gain.high < 0:
            verdict = "It is the better model." if gain.low > 0 else "The original is better."
        labels = f"labels in {gain.folds} folds" if gain.folds else "held-out labels"
        own = gain.score
        reaches = f" and reaches {own.value:.1%} ({own.low:.1%} to {own.high:.1%})" if own else ""
        return (
            f"By {gain.tokens:,} {labels}, the {'new' if self.adapted else 'rejected'} "
            f"model gains {100 * gain.value:+.1f} points of {gain.metric} ({gain.level:.0%} "
            f"interval {100 * gain.low:+.1f} to {100 * gain.high:+.1f}){reaches}. {verdict}"
        )

    @property
    def changes(self) -> str:
        """How many of the text's tags differ from the original's."""
        share = self.changed / self.tokens
        return f"{self.changed:,} of {self.tokens:,} tags changed ({share:.1%})."

    @property
    def _worse_on(self) -> str:
        """Labels have the last word about the new text."""
        if not self.adapted:
            return ""
        on_text, on_dev = _CLEAR_LOSS[self.metric]
        if self.gain.high < 0 if self.gain else (self.expected_gain or 0) < -on_text:
            return "this text"
        fall = self.dev_before.get(self.metric, 0) - self.dev_after.get(self.metric, 1)
        return "dev" if fall > on_dev else ""

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {"schema": SCHEMA} | {k: v for k, v in plain(self).items() if v is not None}

    def __str__(self) -> str:
        said = [self.forecast, self.reason, self.certificate, self.alternative]
        lines = [self.headline, *filter(None, said), *[self.changes] * self.adapted]
        for name in filter(self.dev_before.__contains__, self.dev_after):
            before, after = self.dev_before[name], self.dev_after[name]
            lines.append(f"  dev {name:<10}{before:.3f} -> {after:.3f}")
        for word in self.words[: 5 * self.adapted]:
            lines.append(f"  {word.word}: {word.before} -> {word.after} ({word.tokens:,})")
        return printable("\n".join(lines))


@dataclass(frozen=True, slots=True, eq=False)
class Changes:
    """Where two taggers disagree. It adds across batches, in bounded memory."""

    by_tag: Counter[tuple[str, str]]
    by_word: Counter[tuple[str, str, str]]

    @classmethod
    def of(cls, old: Tagger, new: Tagger, batch: Corpus) -> "Changes":
        """Both have the same tags."""
        before, after = old.run(batch).best, new.run(batch).best
        rows = np.column_stack([batch.word_ids, before, after])[before != after].tolist()
        named = [(batch.vocabulary[word], old.tags[i], new.tags[j]) for word, i, j in rows]
        return cls(Counter((i, j) for _, i, j in named), Counter(named))

    def __add__(self, other: "Changes") -> "Changes":
        by_word = self.by_word + other.by_word
        if len(by_word) > 2 * _TRACKED:
            by_word = Counter(dict(by_word.most_common(_TRACKED)))
        return Changes(self.by_tag + other.by_tag, by_word)

    @property
    def tokens(self) -> int:
        return self.by_tag.total()

    def tags(self) -> list[TagChange]:
        return [TagChange(*pair, n) for pair, n in self.by_tag.most_common(_LISTED)]

    def words(self) -> list[WordChange]:
        return [WordChange(*change, n) for change, n in self.by_word.most_common(_LISTED)]

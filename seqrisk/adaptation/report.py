"""What adaptation changed. Field names are the JSON keys."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqrisk._base.display import plain, printable
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.result import SCHEMA, Caveat
from seqrisk.taggers.protocol import Tagger

_LISTED = 30
_AMPLE_TOKENS = 50_000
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
    tokens: int  # The labels that were held out.
    warnings: Sequence[Caveat] = ()  # About those labels.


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
    gain: Gain | None = None  # With labels held out.
    # In accuracy or F1 over the original, as the judge expects it
    expected_gain: float | None = None  # of the new model, on sentences that were kept back,
    teacher_lead: float | None = None  # and of the judge's own tags.

    @property
    def forecast(self) -> str:
        """What the judge expects of the new model, and what would make it better."""
        if not self.adapted or self.expected_gain is None or self.teacher_lead is None:
            return ""
        gain, lead = 100 * self.expected_gain, 100 * self.teacher_lead
        said = (
            f"The judge expects a gain of {gain:+.1f} points, where its own tags gain {lead:+.1f}."
        )
        if gain < lead / 2 and self.tokens < _AMPLE_TOKENS:
            return f"{said} More unlabelled text would bring the new model closer."
        return said

    @property
    def certificate(self) -> str:
        """What the labels that were held out say of the new model, if there were any."""
        if (gain := self.gain) is None:
            return ""
        verdict = "They cannot tell it from the original; more labels would."
        if gain.low > 0 or gain.high < 0:
            verdict = "It is the better model." if gain.low > 0 else "The original is better."
        return (
            f"By {gain.tokens:,} held-out labels, the {'new' if self.adapted else 'rejected'} "
            f"model gains {100 * gain.value:+.1f} points of {gain.metric} ({gain.level:.0%} "
            f"interval {100 * gain.low:+.1f} to {100 * gain.high:+.1f}). {verdict}"
        )

    @property
    def headline(self) -> str:
        if not self.adapted:
            return f"Kept the original model rather than adapt it by {self.method}"
        share = (
            f"{self.changed:,} of {self.tokens:,} tags changed ({self.changed / self.tokens:.1%})"
        )
        labels = f" and {self.labels:,} labels" if self.labels else ""
        return f"Adapted by {self.method}{labels}: {share}"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {"schema": SCHEMA} | {k: v for k, v in plain(self).items() if v is not None}

    def __str__(self) -> str:
        lines = [self.headline, *filter(None, [self.reason, self.forecast, self.certificate])]
        for name, after in self.dev_after.items():
            lines.append(f"  dev {name:<10}{self.dev_before[name]:.3f} -> {after:.3f}")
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

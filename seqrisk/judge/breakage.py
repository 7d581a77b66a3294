"""Tell a broken tagger from one that finds the text hard.

A token is a clear case if the judge is sure of its tag, and the labelled text nearly always gave
that tag to that very word. On new text of any kind, working taggers get almost all of these right.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.arrays import Additive, Groups
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import entity_tags, roles
from seqrisk.estimation.confidences import Output
from seqrisk.estimation.result import Caveat
from seqrisk.estimation.sampling import wilson_interval

_SURE = 0.8
_CERTAINTY = 0.99  # A limit counts as passed only if the whole interval of this level is past it.
# The most that the share of wrong clear cases may rise above dev's.
_TAGS_LIMIT, _OUTSIDE_LIMIT, _ENTITIES_LIMIT = 0.05, 0.02, 0.25
_MOST_EXCUSED = 0.25  # Dev excuses no more of all tags than this: it may be broken there too.
_ONE_TAG_LIMIT = 0.5  # The least share of one tag's clear cases, against dev's, that are right.
_LATE_LIMIT = 0.4  # The most that more entity cases are wrong late in a sentence than early.
_FOUND_LIMIT = 0.2  # The fewest entities, per one that the judge expects; less if dev has few too.
_MOSTLY = 0.75


def clear_tags(judged: Floats, usual: Ints, shares: Floats) -> Ints:
    """Return (T,) the tag of each clear case, and -1 for other tokens.

    Args:
        judged: (T, K) the judge's probabilities.
        usual: (T,) each word's commonest tag in the labelled text, which had these `shares`.
    """
    is_sure = np.minimum(shares, judged[np.arange(len(usual)), usual]) > _SURE
    return np.where(is_sure, usual, -1)


@dataclass(frozen=True, slots=True, eq=False)
class ClearCases(Additive):
    by_tag: Ints  # (2, K) how many cases each tag has, and how many of them are wrong
    late: Ints  # The same in the later half of each sentence.
    words: Ints  # (K,) the distinct words among each tag's cases, batch by batch
    displaced: Ints  # (2,) wrong cases whose tag the tagger gave to the token before, and after
    mistakes: Counter[tuple[int, int]]  # By clear tag and predicted tag.

    @classmethod
    def of(cls, clear: Ints, words: Ints, output: Output, groups: Groups) -> list["ClearCases"]:
        """Take (T,) the `clear_tags` and the words."""
        rows, best = np.flatnonzero(clear >= 0), output.best
        middles = np.repeat(output.offsets[:-1] + output.offsets[1:], np.diff(output.offsets)) / 2
        late = rows[rows >= middles[rows]]
        wrong, padded = rows[best[rows] != clear[rows]], np.pad(best, 1, constant_values=-1)
        first = np.unique(groups.of_token[rows] << 32 | words[rows], return_index=True)[1]

        def counted(cases: Ints) -> Ints:
            both = cases, cases[best[cases] != clear[cases]]
            return np.stack([groups.table(clear[t], len(output.tags), t) for t in both], axis=1)

        beside = [groups.sums(None, wrong[padded[wrong + n] == clear[wrong]]) for n in (0, 2)]
        mistakes: list[Counter[tuple[int, int]]] = [Counter() for _ in range(groups.count)]
        for group, tag, given in np.array([groups.of_token, clear, best])[:, wrong].T.tolist():
            mistakes[group][tag, given] += 1
        distinct = counted(rows[first])[:, 0]
        return list(map(cls, counted(rows), counted(late), distinct, np.array(beside).T, mistakes))


def unseen_dev(n_tags: int, lenient: bool) -> Ints:
    """Return what stands for `by_tag` on dev where there is none.

    Args:
        lenient: the tagger did not learn what makes a case clear, so all is excused that dev could.
    """
    return np.repeat([[round(1 / _MOST_EXCUSED)], [1]], n_tags, axis=1) * lenient


@dataclass(frozen=True, slots=True, eq=False)
class Limits:
    """The largest shares of wrong clear cases that a working tagger has."""

    tags: Sequence[str]
    outside: Bools  # (K,) the tags that are counted, and are no entity's,
    inside: Bools  # and those that are.
    of_outside: float
    of_inside: float
    of_each: Floats  # (K,)
    least_found: float

    @classmethod
    def of(
        cls, on_dev: Ints, scored: Counts, tags: Sequence[str], excused: Collection[str]
    ) -> "Limits":
        """Take `ClearCases.by_tag` on dev or `unseen_dev`, and the tagger's counts there if any.

        Args:
            excused: tags that are ignored, or that the tagger cannot give.
        """
        counted = np.array([tag not in excused for tag in tags])
        entity = roles(entity_tags(tags)).type[:-1] >= 0
        outside, inside = counted & ~entity, counted & entity
        limit = _OUTSIDE_LIMIT if entity.any() else _TAGS_LIMIT
        usual = min(_wrong(on_dev, outside), _MOST_EXCUSED)
        right = 1 - on_dev[1] / np.maximum(on_dev[0], 1)
        return cls(
            tags,
            outside,
            inside,
            usual + limit + min(usual, limit),  # One that slips on dev too varies more.
            _wrong(on_dev, inside) + _ENTITIES_LIMIT,
            np.where(outside, 1 - _ONE_TAG_LIMIT * right, 1),
            _FOUND_LIMIT * min(1, (scored.predicted + 1) / (scored.gold + 1)),
        )

    def breakage(self, new: ClearCases, expected: Counts, among: int = 1) -> Caveat | None:
        """Return `tagger-broken`, with the symptom, if there is one.

        Args:
            expected: the entities that the tagger found, and that the judge expects.
            among: the slices that are tested, which share one chance of a false alarm.
        """
        level = 1 - (1 - _CERTAINTY) / among
        if new.mistakes and (symptom := self._passed(new, level)):
            return _broken(symptom)
        found, trials = expected.predicted, max(expected.gold, expected.predicted)
        if trials and wilson_interval(found / trials, trials, level).high < self.least_found:
            return _broken(f"it finds {found:,} entities of about {expected.gold:,.0f}")
        return None

    def _passed(self, new: ClearCases, level: float) -> str | None:
        outside, inside = self.outside, self.inside
        # Each test has its tags, trials and limit. Few words, however frequent, prove little.
        tests = [
            (outside, new.words[outside].sum(), self.of_outside),
            (inside, new.words[inside].sum(), self.of_inside),
        ]
        for k in np.flatnonzero(new.by_tag[1] > self.of_each * new.by_tag[0]):
            tests.append((np.arange(len(self.tags)) == k, new.words[k], self.of_each[k]))
        for group, trials, most in tests:
            if wilson_interval(_wrong(new.by_tag, group), trials, level).low > most:
                return _symptom(new, self.tags, group)
        early, late = _wrong(new.by_tag - new.late, inside), _wrong(new.late, inside)
        trials = min(new.late[0, inside].sum(), new.words[inside].sum())
        if wilson_interval(late, trials, level).low <= early + _LATE_LIMIT:
            return None
        return (
            f"of the entities that are beyond doubt, it gets {late:.0%} wrong in the later half of "
            f"a sentence and {early:.0%} in the earlier, as if its input were cut short"
        )


def _wrong(by_tag: Ints, group: Bools) -> float:
    cases, wrong = by_tag[:, group].sum(axis=1)
    return float(wrong / max(cases, 1))


def _symptom(new: ClearCases, tags: Sequence[str], group: Bools) -> str:
    wrong = np.zeros((len(tags), len(tags)), np.int64)
    for pair, count in new.mistakes.items():
        wrong[pair] = count * group[pair[0]]
    cases = new.by_tag[0, group].sum()
    kind = f"tag, {tags[int(group.argmax())]}," if group.sum() == 1 else "tag"
    what = (
        f"of {cases:,} words whose {kind} is beyond doubt, it gets {wrong.sum() / cases:.0%} wrong"
    )
    given = wrong.sum(axis=0)
    if given.max() > _MOSTLY * wrong.sum():
        return f"{what}, and calls most of those {tags[int(given.argmax())]}"
    if new.displaced.max() > _MOSTLY * new.by_tag[1].sum():
        return f"{what}, with tags that come one token {('early', 'late')[new.displaced.argmax()]}"
    true, predicted = np.unravel_index(
        np.argsort(-wrong, axis=None, kind="stable")[:3], wrong.shape
    )
    pairs = [
        f"{tags[p]} for {tags[t]}" for t, p in zip(true, predicted, strict=True) if wrong[t, p]
    ]
    return f"{what}, giving {', '.join(pairs)}"


def _broken(symptom: str) -> Caveat:
    advice = "Check its label ids, the alignment of tags and tokens, and what it is fed."
    return Caveat("tagger-broken", f"The tagger looks broken: {symptom}. {advice}", "unreliable")

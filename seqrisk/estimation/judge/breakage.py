"""Tell a broken tagger from one that finds the text hard.

A token is a clear case if the judge is sure of its tag, and the labelled text nearly always gave
that tag to that very word. On new text of any kind, working taggers get almost all of these right.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.additive import Additive
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import entity_tags, roles
from seqrisk.estimation.intervals import wilson_interval
from seqrisk.estimation.result import Caveat
from seqrisk.panel.confidences import Output

_SURE = 0.8
_CERTAINTY = 0.99  # A limit counts as passed only if the whole interval of this level is past it.
# The most that the share of wrong clear cases may rise above dev's.
_TAGS_LIMIT, _OUTSIDE_LIMIT, _ENTITIES_LIMIT = 0.05, 0.02, 0.25
_MOST_EXCUSED = 0.25  # Dev excuses no more of all tags than this: it may be broken there too.
_ONE_TAG_LIMIT = 0.5  # The least share of one tag's clear cases, against dev's, that are right.
_LATE_LIMIT = 0.4  # The most that more entity cases are wrong late in a sentence than early.
_FOUND_LIMIT = 0.2  # The fewest entities, per one that the judge expects.
_MOSTLY = 0.75


@dataclass(frozen=True, slots=True, eq=False)
class ClearCases(Additive):
    counts: Ints  # (K, K) [clear tag, predicted tag]
    words: Ints  # (K,) the distinct words among each tag's cases, batch by batch
    displaced: Ints  # (2,) wrong cases whose tag the tagger gave to the token before, and after
    late: Ints  # `by_tag` in the later half of each sentence

    @classmethod
    def of(cls, judged: Floats, usual: Floats, words: Ints, output: Output) -> "ClearCases":
        """Take (T, K) the judge's probabilities, (V, K) `usual_tags`, and (T,) the words."""
        n_tags, best = len(output.tags), output.best
        tags, is_usual = usual.argmax(axis=1)[words], (usual.max(axis=1) > _SURE)[words]
        rows = np.flatnonzero(is_usual & (judged[np.arange(len(best)), tags] > _SURE))
        tags = tags[rows]
        distinct = np.bincount(tags[np.unique(words[rows], return_index=True)[1]], minlength=n_tags)
        cells = np.bincount(tags * n_tags + best[rows], minlength=n_tags**2)
        beside = np.pad(best, 1, constant_values=-1)[np.column_stack([rows, rows + 2])]
        displaced = (beside == tags[:, None])[best[rows] != tags].sum(axis=0)
        sentence = np.searchsorted(output.offsets, rows, side="right") - 1
        is_late = 2 * rows >= output.offsets[sentence] + output.offsets[sentence + 1]
        kinds = is_late, is_late & (best[rows] != tags)
        late = np.array([np.bincount(tags[kind], minlength=n_tags) for kind in kinds])
        return cls(cells.reshape(n_tags, n_tags), distinct, displaced, late)

    @property
    def by_tag(self) -> Ints:
        """(2, K) how many cases each tag has, and how many of them are wrong."""
        cases = self.counts.sum(axis=1)
        return np.array([cases, cases - self.counts.diagonal()])


def unseen_dev(n_tags: int, lenient: bool) -> Ints:
    """Return what stands for `by_tag` on dev where there is none.

    Args:
        lenient: cases are clear only by other taggers' word, so all is excused that dev could.
    """
    return np.repeat([[round(1 / _MOST_EXCUSED)], [1]], n_tags, axis=1) * lenient


def breakage(
    new: ClearCases, on_dev: Ints, tags: Sequence[str], excused: Collection[str], expected: Counts
) -> Caveat | None:
    """Return `tagger-broken`, with the symptom, if there is one.

    Args:
        on_dev: `ClearCases.by_tag` there, or `unseen_dev`.
        excused: tags that are ignored, or that the tagger cannot give.
        expected: the entities that the tagger found, and that the judge expects.
    """
    counted = np.array([tag not in excused for tag in tags])
    entity = roles(entity_tags(tags)).type[:-1] >= 0
    outside, inside = counted & ~entity, counted & entity
    limit = _OUTSIDE_LIMIT if entity.any() else _TAGS_LIMIT
    # Each test has its tags, its trials and its limit. Few words, however frequent, prove little.
    tests = [
        (
            outside,
            new.by_tag[0, outside].sum(),
            min(_wrong(on_dev, outside), _MOST_EXCUSED) + limit,
        ),
        (inside, new.words[inside].sum(), _wrong(on_dev, inside) + _ENTITIES_LIMIT),
    ]
    for k in np.flatnonzero(outside):
        one = np.arange(len(tags)) == k
        tests.append((one, new.words[k], 1 - _ONE_TAG_LIMIT * (1 - _wrong(on_dev, one))))
    for group, trials, most in tests:
        if wilson_interval(_wrong(new.by_tag, group), trials, _CERTAINTY).low > most:
            return _broken(_symptom(new, tags, group))
    early, late = _wrong(new.by_tag - new.late, inside), _wrong(new.late, inside)
    trials = min(new.late[0, inside].sum(), new.words[inside].sum())
    if wilson_interval(late, trials, _CERTAINTY).low > early + _LATE_LIMIT:
        return _broken(
            f"of the entities that are beyond doubt, it gets {late:.0%} wrong in the later half of "
            f"a sentence and {early:.0%} in the earlier, as if its input were cut short"
        )
    trials = max(expected.gold, expected.predicted)
    if (
        trials
        and wilson_interval(expected.predicted / trials, trials, _CERTAINTY).high < _FOUND_LIMIT
    ):
        return _broken(f"it finds {expected.predicted:,} entities of about {expected.gold:,.0f}")
    return None


def _wrong(by_tag: Ints, group: Bools) -> float:
    cases, wrong = by_tag[:, group].sum(axis=1)
    return float(wrong / max(cases, 1))


def _symptom(new: ClearCases, tags: Sequence[str], group: Bools) -> str:
    wrong = (new.counts - np.diag(new.counts.diagonal())) * group[:, None]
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

"""How a run's text and tags differ from those of the recent runs."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqrisk.estimation.history import Run, word_hash
from seqrisk.estimation.result import Change, Composition, Result

_STANDARD_ERRORS = 3  # A smaller change in a count is put down to chance.
_LISTED = 5


def changes(result: Result, recent: Sequence[Run]) -> Iterator[Change]:
    """Yield what sets a result apart from these runs, the likeliest causes first."""
    models = {run.result.provenance.get("model") for run in recent}
    if models and result.provenance.get("model") not in models:
        yield Change("tagger", "The tagger is not the one that the recent runs used.")
    if now := result.composition:
        before = [(c, run.result.tokens) for run in recent if (c := run.result.composition)]
        yield from _casing(now, result.tokens, before)
        yield from _rates(now, result.tokens, before)
    if known := {number for run in recent for number in run.costly}:
        new = [cost.word for cost in result.costly_words if word_hash(cost.word) not in known]
        if new:
            yield Change("costly-words", f"Newly costly words: {', '.join(new[:_LISTED])}")


def _casing(
    now: Composition, tokens: int, before: Sequence[tuple[Composition, int]]
) -> Iterator[Change]:
    size, usual = _departure(now.capitalised, tokens, [(c.capitalised, n) for c, n in before])
    if size > _STANDARD_ERRORS:
        share = now.capitalised / tokens
        yield Change(
            "casing", f"{share:.1%} of the tokens start with a capital; it was {usual:.1%}."
        )


def _rates(
    now: Composition, tokens: int, before: Sequence[tuple[Composition, int]]
) -> Iterator[Change]:
    departures = {
        tag: _departure(now.tags.get(tag, 0), tokens, [(c.tags.get(tag, 0), n) for c, n in before])
        for tag in sorted({*now.tags, *(tag for c, _ in before for tag in c.tags)})
    }
    for tag, (size, usual) in sorted(departures.items(), key=lambda pair: -pair[1][0])[:_LISTED]:
        if size > _STANDARD_ERRORS:
            rate = now.tags.get(tag, 0) / tokens
            often = f"given {1000 * rate:.1f} times in 1,000 tokens" if rate else "never given"
            yield Change("rate", f"{tag} is {often}; it was {1000 * usual:.1f} in 1,000.")


def _departure(count: int, tokens: int, before: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """Return how many standard errors a count lies from its usual rate, and that rate.

    Names come in bursts, so a rate within the range of the earlier ones is no departure at all.
    """
    if not before:
        return 0.0, 0.0
    counts, sizes = np.array(before).T
    usual = counts.sum() / sizes.sum()
    if min(counts / sizes) <= count / tokens <= max(counts / sizes):
        return 0.0, usual
    # The square root of a Poisson count has variance 1/4.
    size = 2 * abs(count**0.5 - (usual * tokens) ** 0.5)
    return size / (1 + tokens / sizes.sum()) ** 0.5, usual

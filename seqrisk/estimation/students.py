"""A model that was adapted to guessed tags flatters itself, and whichever judge guessed them.

It does so most on the sentences that it learned. Some are therefore always kept back from it, and
its lineage has a sketch of the others: their smallest hashes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from seqrisk._base.errors import warn
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.corpus import Corpus, mix
from seqrisk.corpus.text import Shard, Text
from seqrisk.estimation.result import Caveat, Result
from seqrisk.taggers.protocol import Tagger

_ONE_IN = 8  # Of the sentences is kept back.
_SKETCHED = 256
_LEAST_MET, _NOTABLE_SHARE = 3, 0.25

LEARNED_TEXT = Caveat(
    "own-teacher",
    "This model was adapted to this very text by the judge, so the estimate is too high. Estimate "
    "it on later text, or on the whole of this one without slices.",
    "unreliable",
)


def is_kept_back(text: Corpus) -> Bools:
    """Return (S,) which sentences no student of the judge learns. Their words alone decide."""
    return mix(text.keys) % np.uint64(_ONE_IN) == 0


def sketch(learned: Corpus, earlier: Iterable[int] = ()) -> list[int]:
    return sorted({*_hashes(learned).tolist(), *earlier})[:_SKETCHED]


def is_student(lineage: Mapping[str, Any]) -> bool:
    """Tell whether the judge taught it, and it says what it learned, as early ones do not."""
    return lineage.get("teacher") == "judge" and "learned" in lineage


def has_learned(tagger: Tagger, text: Text) -> bool:
    """Tell whether a student has learned a notable share of this text."""
    if not is_student(tagger.lineage):
        return False
    met, among = text.total(partial(_overlap, tagger.lineage["learned"]), "Counting")
    return bool(met >= max(_LEAST_MET, _NOTABLE_SHARE * among))


def unlearned(text: Text, taggers: Sequence[Tagger]) -> Text:
    """Return what was kept back of a text that any of these has learned, and else all of it."""
    if not any(has_learned(tagger, text) for tagger in taggers):
        return text
    if not text.total(_tokens_kept_back, "Counting"):
        return text
    warn("the model was adapted to this text, so only the sentences kept back from it are judged.")
    return replace(text, shards=[partial(_kept_back, shard) for shard in text.shards])


def student_caveats(tagger: Tagger, method: str) -> list[Caveat]:
    """Return a warning if the way that the tagger was adapted biases this method."""
    teacher = tagger.lineage.get("teacher")
    if method == "judge" and teacher == "judge":
        cause = "by the judge and shares its mistakes"
        if is_student(tagger.lineage):
            message = f"This model was adapted {cause}. The estimate allows for that."
            return [Caveat("student", message)]
    elif method in ("atc", "confidence") and teacher not in (None, "moments"):  # Unbiased counts.
        cause = "to tags that a model gave it, which inflates its confidence"
    else:
        return []
    message = (
        f"This model was adapted {cause}, so the estimate is too high. Draw a few labels with "
        "`seqrisk sample`, and estimate with those."
    )
    return [Caveat("own-teacher", message, "unreliable")]


def with_student_caveats(result: Result, tagger: Tagger, text: Text | None = None) -> list[Caveat]:
    """Return a result's warnings, with any that follow from how the tagger was adapted."""
    if result.method != "judge":  # The judge records its own when it is fitted.
        return [*result.warnings, *student_caveats(tagger, result.method)]
    if text is None or not has_learned(tagger, text):
        return list(result.warnings)
    others = [warning for warning in result.warnings if warning.code != "student"]
    is_said = any(warning.code == LEARNED_TEXT.code for warning in others)
    return [*others, *[LEARNED_TEXT] * (not is_said)]


def _hashes(text: Corpus) -> Ints:
    telling = ~is_kept_back(text) & text.telling
    return np.unique(mix(text.keys[telling]) >> np.uint64(32)).astype(np.int64)


def _overlap(sketched: Sequence[int], batch: Corpus) -> Ints:
    """Return how many sentences are in the sketch, of how many that would be if learned."""
    hashes = _hashes(batch)
    if len(sketched) == _SKETCHED:
        hashes = hashes[hashes <= max(sketched)]
    return np.array([np.isin(hashes, sketched).sum(), len(hashes)])


def _tokens_kept_back(batch: Corpus) -> int:
    return int(batch.lengths[is_kept_back(batch)].sum())


def _kept_back(shard: Shard) -> Iterator[Corpus]:
    return (batch.select(kept) for batch in shard() if (kept := is_kept_back(batch)).any())

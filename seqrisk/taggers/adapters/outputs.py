"""Tags that arrive as text, from a file or a function, where no model lists the tag set."""

from collections.abc import Iterable, Sequence

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import encode, entities, scheme_of
from seqrisk.taggers.protocol import PlainTagging

_RARE_SHARE, _RARE_TOKENS = 0.02, 3  # Up to this many unforeseen tags do not stop the work.


def completed(seen: Iterable[str]) -> tuple[str, ...]:
    """Sort the tags. Each entity type gets all its scheme's tags, whether or not they occurred."""
    tags = sorted(set(seen))
    if (scheme := scheme_of(tags)) is None:
        return tuple(tags)
    # An IOB1 tagger may one day set B-, but adding that now would pass it off as BIO.
    if scheme == "iob1" or any(tag[1:2] == "_" for tag in tags):
        return tuple(sorted({"O", *tags}))
    offsets = np.array([0, len(tags)])
    every_type = entities(tags, np.arange(len(tags)), offsets)
    return tuple(sorted({*tags, *encode(every_type, offsets, scheme)[0]}))


def as_tagging(output: Corpus, tags: Sequence[str], source: str) -> PlainTagging:
    """Express a tagged corpus, with its probabilities or confidences if it has any, in `tags`."""
    best = output.tags_in(tags)
    if (unforeseen := best == len(tags)).any():
        best[unforeseen] = _stand_in(output, tags, source)
    if output.probabilities is not None:
        probabilities = output.probabilities_in(tags)
    elif output.confidences is not None:
        probabilities = np.zeros((len(best), len(tags)))
        probabilities[np.arange(len(best)), best] = np.nan_to_num(output.confidences, nan=1.0)
    else:
        return PlainTagging(best)
    return PlainTagging(best, _filled(probabilities))


def _filled(probabilities: Floats) -> Floats:
    """Share what a row lacks of 1 evenly among the tags that it leaves out, and normalise."""
    left_out = probabilities == 0
    lacking = np.maximum(1 - probabilities.sum(axis=1, keepdims=True), 0)
    rows = probabilities + left_out * lacking / np.maximum(left_out.sum(axis=1, keepdims=True), 1)
    return rows / rows.sum(axis=1, keepdims=True)


def _stand_in(output: Corpus, tags: Sequence[str], source: str) -> int:
    """Return the commonest of `tags`, to replace a few others; refuse to replace many."""
    counts = np.bincount(output.tags_in(tags), minlength=len(tags) + 1)
    others = sorted(set(output.without_unused_tags().tagset) - set(tags))
    found = f"{source} gives {', '.join(others[:8])} on {counts[-1]:,} tokens"
    if counts[-1] > max(_RARE_TOKENS, _RARE_SHARE * output.n_tokens) or not counts[:-1].any():
        raise InputError(
            f"{found}, but the expected tags are {' '.join(tags[:20])}; list them all with --tags "
            "(tags=... in Python), and fit any saved estimator again."
        )
    commonest = int(counts[:-1].argmax())
    warn(
        f"{found}. That is outside the expected tags (--tags), so it is read as {tags[commonest]}."
    )
    return commonest

"""What a tagger from outside says, whether it gives probabilities, scored spans or bare tags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.schemes import is_entity_tagset, roles, scheme_of
from seqrisk.panel.confidences import Confidences, Output
from seqrisk.panel.pooling import in_order, logs
from seqrisk.panel.spans import Coverage
from seqrisk.taggers.protocol import Tagging, is_bare

# A tagger's certainty counts as odds of at most 100 to 1, and a bare tag as 3 to 1.
_FLOOR, _BARE_FLOOR = 0.01, 0.5


class Opinion(NamedTuple):
    probabilities: Floats  # (T, K)
    floor: float  # Added to each, so that the tagger cannot silence the others in a pool.

    @classmethod
    def of(cls, tagging: Tagging, output: Output) -> "Opinion":
        """Return it over the output's tags, of which the tagger's own come first."""
        n_tags = len(output.tags)
        if (given := tagging.probabilities) is not None:
            return cls(in_order(given, output.tags[: given.shape[1]], output.tags), _FLOOR)
        chosen = np.eye(n_tags)[output.best]
        if is_bare(tagging):
            return cls(chosen, _BARE_FLOOR)
        right = Confidences.own(tagging, output).tokens[:, None]
        return cls(right * chosen + (1 - right) * (1 - chosen) / max(n_tags - 1, 1), _FLOOR)

    def logs(self) -> Floats:
        return logs(self.probabilities, self.floor)


def translated(given: Floats, own: Sequence[str], tags: Sequence[str], offsets: Ints) -> Floats:
    """Return (T, len(tags)) how well each tag goes with (T, len(own)) a tagger's probabilities.

    Entity tags may be in another scheme. A type that only the tagger has counts as O, and one
    that it lacks goes with its O: it cannot tell the two apart.
    """
    if not (is_entity_tagset(own) and is_entity_tagset(tags)):
        return in_order(given, own, tags)
    coverage, role, scheme = Coverage.of(own, given, offsets), roles(tags), scheme_of(tags)
    theirs, ours = ([type.casefold() for type in types] for types in (coverage.types, role.types))
    inside, starts = (in_order(c, theirs, ours) for c in (coverage.inside, coverage.starts))
    ends = inside - np.roll(inside - starts, -1, axis=0)  # Nothing runs on into a sentence.
    opens, closes = (np.clip(part / (inside + 1e-9), 0, 1) for part in (starts, ends))
    if scheme == "iob1":  # It marks only a start that follows an entity of the same type.
        opens *= np.roll(inside, 1, axis=0)
        opens[offsets[:-1]] = 0
    type = role.type[:-1]
    found = inside[:, type] * np.where(role.opens[:-1], opens[:, type], 1 - opens[:, type])
    if scheme in ("bioes", "bilou"):
        found *= np.where(role.closes[:-1], closes[:, type], 1 - closes[:, type])
    is_known = (type >= 0) & np.isin(ours, theirs)[type]
    return np.where(is_known, found, np.maximum(1 - inside.sum(axis=1, keepdims=True), 0))

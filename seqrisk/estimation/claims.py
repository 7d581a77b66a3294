"""How sure a tagger itself is of each tag and entity that it predicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.ragged import pair_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.schemes import Entities, entities, entity_tags, roles
from seqrisk.taggers.protocol import Tagging


@dataclass(frozen=True, slots=True, eq=False)
class Claims:
    tokens: Floats  # (T,) P(the predicted tag is right)
    predicted: Entities  # Empty for tags that are not entity tags.
    entities: Floats  # (E,) P(the predicted entity is right)
    starts: Floats  # (T,) P(an entity starts here)


def claims(
    tags: Sequence[str], best: Ints, tagging: Tagging, offsets: Ints, conventions: Conventions
) -> Claims:
    """Read the probabilities of the tags `best` off per-token probabilities or scored spans."""
    tags = entity_tags(tags)
    predicted = conventions.kept(entities(tags, best, offsets))
    if (probabilities := tagging.probabilities) is not None:
        tokens = probabilities[np.arange(len(best)), best]
        starts = entity_starts(tags, probabilities, offsets)
        kept = [type not in conventions.ignore for type in predicted.types]
        right = _entity_probabilities(tags, probabilities, best, predicted, offsets)
        return Claims(tokens, predicted, right, starts[:, np.array(kept, bool)].sum(axis=1))
    if tagging.spans is None:
        raise InputError("this method needs a tagger's probabilities; for hard tags use the judge.")
    covered, starts = np.zeros(len(best)), np.zeros(len(best))
    for (start, end, type), probability in tagging.spans.items():
        covered[start:end] += probability
        starts[start] += probability * (type not in conventions.ignore)
    tokens = np.clip(1 - covered, 0, 1)
    right = np.array([tagging.spans.get(span, 0.0) for span in predicted.tolist()])
    for start, end, probability in zip(predicted.start, predicted.end, right, strict=True):
        tokens[start:end] = probability
    return Claims(tokens, predicted, right, starts)


def entity_starts(tags: Sequence[str], probabilities: Floats, offsets: Ints) -> Floats:
    """Return (T, types) P(an entity of that type starts here), in any scheme."""
    return probabilities @ _by_type(tags)[0] - _continuing(tags, probabilities, offsets)


def _entity_probabilities(
    tags: Sequence[str], probabilities: Floats, best: Ints, predicted: Entities, offsets: Ints
) -> Floats:
    """Return (E,) each entity's least token probability, times that of its not continuing."""
    if not len(predicted):
        return np.zeros(0)
    tokens = np.append(probabilities[np.arange(len(best)), best], 1)
    least = np.minimum.reduceat(tokens, np.column_stack([predicted.start, predicted.end]).ravel())
    continuing = np.pad(_continuing(tags, probabilities, offsets), ((0, 1), (0, 0)))
    return least[::2] * (1 - continuing[predicted.end, predicted.type])


def _continuing(tags: Sequence[str], probabilities: Floats, offsets: Ints) -> Floats:
    """Return (T, types) P(an entity runs on into this token): as much as both sides allow."""
    _, inner, unclosed = _by_type(tags)
    rows, result = pair_rows(offsets), np.zeros((len(probabilities), inner.shape[1]))
    result[rows] = np.minimum((probabilities @ inner)[rows], (probabilities @ unclosed)[rows - 1])
    return result


def _by_type(tags: Sequence[str]) -> tuple[Floats, Floats, Floats]:
    """Return (K, types) indicators: of the type; and can follow within it; and can be followed."""
    role = roles(tags)
    member = (role.type[:-1, None] == np.arange(len(role.types))).astype(np.float64)
    return member, member * ~role.opens[:-1, None], member * ~role.closes[:-1, None]

"""Turn a teacher's posterior into the tags that a pupil learns best from."""

from collections.abc import Sequence

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.adaptation.lessons import normalised, one_hot
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset, roles
from seqrisk.estimation.judge.spans import best_valid_tags

_POOLING = 0.5  # The share of a token's type that comes from all tokens of its word.
_OUTSIDE = 0.3  # The factor on O. Pupils miss entities whose words they have not seen.


def decided(posterior: Floats, text: Corpus, tags: Sequence[str]) -> Floats:
    """Return (T, K) one-hot rows that form well-formed sequences."""
    if is_entity_tagset(tags):
        posterior = _for_entities(posterior, text, tags)
    return one_hot(best_valid_tags(tags, posterior, text.offsets), len(tags))


def _for_entities(posterior: Floats, text: Corpus, tags: Sequence[str]) -> Floats:
    """A word tends to keep its type throughout a text, and F1 is best served by doubting O."""
    type = roles(tags).type[:-1] + 1  # 0 is outside.
    by_token = normalised(posterior @ np.eye(type.max() + 1)[type])
    by_word = np.zeros((len(text.vocabulary), by_token.shape[1]))
    np.add.at(by_word, text.word_ids, by_token)
    pooled = (1 - _POOLING) * by_token + _POOLING * normalised(by_word)[text.word_ids]
    pooled[:, 0] *= _OUTSIDE
    return normalised(normalised(posterior) * (pooled / by_token)[:, type])

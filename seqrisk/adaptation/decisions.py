"""Turn a teacher's posterior into the tags that a student learns best from."""

from collections.abc import Sequence

from seqrisk._base.types import Floats
from seqrisk.adaptation.soft_labels import one_hot
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.panel.decoding import best_valid_tags, pooled_by_word

_OUTSIDE = 0.3  # The factor on O. Students miss entities whose words they have not seen.


def decided(posterior: Floats, text: Corpus, tags: Sequence[str]) -> Floats:
    """Return (T, K) one-hot rows that form well-formed sequences."""
    if is_entity_tagset(tags):
        posterior = pooled_by_word(tags, posterior, text.word_ids, _OUTSIDE)
    return one_hot(best_valid_tags(tags, posterior, text.offsets), len(tags))

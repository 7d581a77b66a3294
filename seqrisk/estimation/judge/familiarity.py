"""What the labelled text knows of another text's words. The window tagger has counted them."""

from collections.abc import Sequence

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entity_tags, roles
from seqrisk.estimation.shift import Profile
from seqrisk.panel.pooling import in_order
from seqrisk.taggers.window import WindowTagger
from seqrisk.taggers.window.lexicon import shares
from seqrisk.taggers.window.spelling import Feature, Spelling


def profile(
    tagger: WindowTagger, text: Corpus, spelling: Spelling, learned: bool = False
) -> Profile:
    """Describe a text. If the tagger has `learned` it, no word is familiar from itself alone."""
    known = tagger.lexicon.counts(spelling.keys).sum(axis=1) > learned
    classes = tagger.classes.of_words(spelling.keys)[text.word_ids]
    counts = np.bincount(classes, minlength=len(tagger.classes))
    return Profile.of(text, counts, known, spelling.capitalised, spelling.lower)


def usual_tags(tagger: WindowTagger, spelling: Spelling, tags: Sequence[str]) -> Floats:
    """Return (V, K) how often each word, as written, had each tag: n / (all + 1/2)."""
    counts = tagger.lexicon.counts(spelling.keys, Feature.FORM)
    return in_order(shares(counts, 0.5).astype(np.float64), tagger.tags, tags)


def entity_share(tagger: WindowTagger) -> float:
    """Return about what share of the labelled tokens were in entities."""
    counts = tagger.contexts.totals.rows[:, : len(tagger.tags)].sum(axis=0)
    return float(
        counts[roles(entity_tags(tagger.tags)).type[:-1] >= 0].sum() / max(counts.sum(), 1)
    )

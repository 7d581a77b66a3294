"""What the labelled text knows of another text's words. The window tagger has counted them."""

from collections.abc import Sequence

import numpy as np

from seqrisk._base.groups import Groups
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entity_tags, roles
from seqrisk.estimation.shift import Profile, WordKinds
from seqrisk.taggers.window import WindowTagger
from seqrisk.taggers.window.lexicon import shares
from seqrisk.taggers.window.spelling import Feature, Spelling


def word_kinds(tagger: WindowTagger, spelling: Spelling, learned: bool = False) -> WordKinds:
    """If the tagger has `learned` this text, no word is familiar from itself alone."""
    known = tagger.lexicon.occurrences(spelling.keys) > learned
    classes = tagger.classes.of_words(spelling.keys)
    return WordKinds(classes, len(tagger.classes), known, spelling.capitalised, spelling.lower)


def profile(tagger: WindowTagger, text: Corpus, learned: bool) -> Profile:
    words = word_kinds(tagger, tagger.spelling(text), learned)
    return Profile.of(text, words, Groups.of(text.offsets))[0]


def usual_tags(
    tagger: WindowTagger, spelling: Spelling, tags: Sequence[str]
) -> tuple[Ints, Floats]:
    """Return (V,) the tag that each word, as written, had most, and its share n / (all + 1/2)."""
    usual = shares(tagger.lexicon.counts(spelling.keys, Feature.FORM).toarray(), 0.5)
    column = {tag: k for k, tag in enumerate(tags)}
    columns = np.array([column[tag] for tag in tagger.tags])
    return columns[usual.argmax(axis=1)], usual.max(axis=1).astype(np.float64)


def entity_share(tagger: WindowTagger) -> float:
    """Return what share of the labelled tokens were in entities."""
    counts = tagger.lexicon.tally[tagger.contexts.totals.keys].sum(axis=0)
    return float(
        counts[roles(entity_tags(tagger.tags)).type[:-1] >= 0].sum() / max(counts.sum(), 1)
    )

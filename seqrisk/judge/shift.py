"""Signs that a text is unlike the one that an estimate was calibrated on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from seqrisk._base.arrays import Additive, Groups
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entity_tags, roles
from seqrisk.estimation.result import Caveat
from seqrisk.taggers.window import WindowTagger
from seqrisk.taggers.window.lexicon import shares
from seqrisk.taggers.window.spelling import Feature, Spelling

FEW_TOKENS = 1000
TOO_FEW_TOKENS = 100
_BY_CHANCE = 0.003
_MINORITY = 0.05

# A word with punctuation or a clitic left on it, such as `said,` `(see` or `don't`.
_GLUED = re.compile(r"[^\W\d_]{2}[,;:!?)\"”]$|[^\W\d_]{4}\.$|^[(\"“][^\W\d_]|[^\W\d_]{2}['’]\w")


class WordKinds(NamedTuple):
    """An entry for each word of a batch's vocabulary."""

    classes: Ints
    n_classes: int
    known: Bools  # The labelled text has it.
    capital: Bools  # It starts with a capital,
    small: Bools  # or with a small letter.


@dataclass(frozen=True, slots=True)
class Profile(Additive):
    """Counts of tokens, which add across batches."""

    classes: Ints  # How often each of a few hundred frequent words and word shapes occurs.
    sentences: int
    tokens: int
    unknown: int  # Tokens that the judge's labelled text lacks, in any case.
    words: int  # Tokens that start with a letter.
    familiar: int  # Those that are not unknown.
    capitalised: int
    glued: int
    foreign: int  # Tokens of sentences whose words are far less familiar than the others'.

    @classmethod
    def of(cls, batch: Corpus, words: WordKinds, groups: Groups) -> list["Profile"]:
        ids, known, word = batch.word_ids, words.known, words.capital | words.small
        glued = ~np.fromiter(map(str.isalnum, batch.vocabulary), bool, len(known))
        glued[glued] = [bool(_GLUED.search(w)) for w in compress(batch.vocabulary, glued.tolist())]
        kinds = [kind[ids] for kind in (~known, word, word & known, words.capital, glued)]
        kinds.append(np.repeat(_is_foreign(batch, known, words.small), batch.lengths))
        sizes = np.bincount(groups.of_sentence).tolist(), groups.sums()
        classes = groups.table(words.classes[ids], words.n_classes)
        return list(map(cls, classes, *sizes, *(groups.sums(None, kind) for kind in kinds)))

    def distance(self, other: "Profile") -> float:
        """Return sum (p - q)^2 / 2 (p + q) over the classes, less its sampling noise: 0 to 1."""
        p, q = self.classes / self.tokens, other.classes / other.tokens
        excess = (p - q) ** 2 - p / self.tokens - q / other.tokens
        return max(0.0, float((excess / (2 * (p + q) + 1e-12)).sum()))

    def share(self, count: int) -> float:
        """Return a count as a share of the words."""
        return count / max(self.words, 1)


def _is_foreign(batch: Corpus, known: Bools, plain: Bools) -> Bools:
    """Tell which sentences have under half the usual share of known words, beyond chance.

    Only `plain` words count, since names are new in any language. The usual share is that of the
    more familiar half of the batch, so a text that is unfamiliar throughout has no such sentences.
    """
    words, familiar = (
        np.add.reduceat(kind[batch.word_ids], batch.offsets[:-1], dtype=np.int64)
        for kind in (plain, plain & known)
    )
    if not words.any():
        return np.zeros(len(batch), bool)
    share = familiar / np.maximum(words, 1)
    native = share >= np.median(np.repeat(share, words))
    usual = familiar[native].sum() / words[native].sum()
    return (share < usual / 2) & (bdtr(familiar, words, usual) < _BY_CHANCE)


def shift_caveats(new: Profile, old: Profile | None) -> Iterator[Caveat]:
    """Compare the measured text with held-out old text, if there is any."""
    if new.tokens < FEW_TOKENS:
        yield Caveat(
            "small-sample",
            f"The text has only {new.tokens:,} tokens; measure {FEW_TOKENS:,} or more together.",
            "unreliable" if new.tokens < TOO_FEW_TOKENS else "caution",
        )
    if old is not None and new.tokens >= TOO_FEW_TOKENS:
        for check in (_language, _casing, _tokenization, _sentences):
            yield from check(new, old)


def _language(new: Profile, old: Profile) -> Iterator[Caveat]:
    now, before = new.share(new.familiar), old.share(old.familiar)
    if now < 0.5 * before:
        yield Caveat(
            "language-differs",
            f"Only {now:.0%} of the words occur in the labelled text, against {before:.0%} in the "
            "old domain. Check that the text is in the tagger's language, and its encoding.",
            "unreliable",
        )
    elif (foreign := new.foreign / new.tokens) > _MINORITY + old.foreign / old.tokens:
        yield Caveat(
            "mixed-language",
            f"{foreign:.0%} of the text is in sentences with hardly a word of the labelled text. "
            "If that is another language, the judge cannot read it either; measure it apart.",
        )


def _casing(new: Profile, old: Profile) -> Iterator[Caveat]:
    now, before = new.share(new.capitalised), old.share(old.capitalised)
    if (before > 0.05 and now < before / 10) or now > before + 0.4:
        yield Caveat(
            "casing-differs",
            f"{now:.0%} of the words start with a capital, against {before:.0%} in the old "
            "domain. Restore the casing if a step before the tagger changes it.",
        )


def _tokenization(new: Profile, old: Profile) -> Iterator[Caveat]:
    now, before = new.glued / new.tokens, old.glued / old.tokens
    if max(now, before) > 0.04 + 2 * min(now, before):
        yield Caveat(
            "tokenization-differs",
            f"{now:.0%} of the tokens have punctuation attached, against {before:.0%} in the old "
            "domain. Tokenize the text as the tagger's training text was.",
        )


def _sentences(new: Profile, old: Profile) -> Iterator[Caveat]:
    now, before = new.tokens / new.sentences, old.tokens / old.sentences
    if max(now, before) > 6 * min(now, before):
        yield Caveat(
            "segmentation-differs",
            f"Sentences average {now:.0f} tokens, against {before:.0f} in the old domain. Check "
            "how the text was split into sentences.",
        )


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

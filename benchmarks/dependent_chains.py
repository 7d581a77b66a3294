"""Generated text that departs from a hidden Markov model, in several ways and by degrees."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from seqrisk import HMM, Corpus
from seqrisk._base.arrays import pair_rows
from seqrisk.datasets.synthetic import Domain, hmm_domains

GRADES = (0.2, 0.5, 0.9)
SHAPES = (  # Tags, whether they come in runs, and tokens.
    (2, True, 30_000),
    (2, True, 3_000),
    (3, True, 30_000),
    (4, True, 8_000),
    (3, False, 30_000),
    (5, False, 30_000),
)


def in_runs(domain: Domain) -> Domain:
    """Return the domain whose states mostly stay as they are, for ten tokens or so."""
    return replace(domain, transition=0.85 * np.eye(len(domain.start)) + 0.15 * domain.transition)


def collocations(domain: Domain, grade: float, tokens: int, rng: np.random.Generator) -> Corpus:
    """Some words are determined by their tag and by the word before."""
    text, (_, n_words) = domain.sample(tokens, rng), domain.emission.shape
    words = np.array([int(word[1:]) for word in text.vocabulary])[text.word_ids]
    partner = np.array([rng.choice(n_words, n_words, p=row) for row in domain.emission])
    for t in pair_rows(text.offsets):
        if rng.random() < grade / 2:
            words[t] = partner[text.tag_ids[t], words[t - 1]]
    return Corpus.from_sentences(text.split([f"w{w}" for w in words]), text.tags())


def topics(domain: Domain, grade: float, tokens: int, rng: np.random.Generator) -> Corpus:
    """Each sentence has one of two topics, which favours some words under every tag."""
    n_words, parts = domain.emission.shape[1], []
    for _ in range(2):
        emission = domain.emission * np.exp(2 * grade * rng.normal(size=n_words))
        emission /= emission.sum(axis=1, keepdims=True)
        parts.append(replace(domain, emission=emission).sample(tokens // 2, rng))
    text = Corpus.join(parts)
    return text.select(rng.permutation(len(text)))


def subclasses(domain: Domain, grade: float, tokens: int, rng: np.random.Generator) -> Corpus:
    """Each tag has two hidden states, which differ in their words and in what follows them."""
    n_tags, n_words = domain.emission.shape
    own = hmm_domains(n_tags, rng, n_words=n_words, states=2)[0]
    emission = (1 - grade / 2) * np.repeat(domain.emission, 2, axis=0) + grade / 2 * own.emission
    transition = np.kron(domain.transition, np.full((2, 2), 0.5)) * own.transition**grade
    transition /= transition.sum(axis=1, keepdims=True)
    return Domain(own.start, transition, emission, 2).sample(tokens, rng)


def paces(domain: Domain, grade: float, tokens: int, rng: np.random.Generator) -> Corpus:
    """In half of the sentences the tags are less orderly, so they are no Markov chain."""
    noisy = (1 - grade) * domain.transition + grade / len(domain.start)
    both = domain, replace(domain, transition=noisy)
    text = Corpus.join([part.sample(tokens // 2, rng) for part in both])
    return text.select(rng.permutation(len(text)))


KINDS = (collocations, topics, subclasses, paces)


def cases(seed: int = 0) -> Iterator[tuple[str, float, HMM, Corpus]]:
    """Yield the kind of dependence, its grade, a tagger from the old domain, and the new text."""
    for k, kind in enumerate(KINDS):
        for g, grade in enumerate(GRADES):
            for n_tags, runs, tokens in SHAPES:
                rng = np.random.default_rng([k, g, n_tags, runs, tokens, seed])
                old, new = hmm_domains(n_tags, rng)
                old, new = (in_runs(old), in_runs(new)) if runs else (old, new)
                tagger = HMM.fit(old.sample(5_000, rng))
                yield kind.__name__, grade, tagger, kind(new, grade, tokens, rng)
    for n_tags, _, tokens in SHAPES:
        rng = np.random.default_rng([n_tags, tokens, seed])
        old, new = hmm_domains(n_tags, rng, states=2)
        yield "subclasses", 1.0, HMM.fit(old.sample(5_000, rng)), new.sample(tokens, rng)

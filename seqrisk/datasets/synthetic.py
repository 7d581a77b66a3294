"""Sequences that really follow a hidden Markov model: the tensor method's conditions hold."""

from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.arrays import offsets_from
from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.datasets.mnist import Digits, dim

__all__ = ["Domain", "digit_strings", "hmm_domains"]

_CYCLE = 0.6  # How often a tag is followed by the next in the cycle, rather than by chance.


@dataclass(frozen=True, slots=True, eq=False)
class Domain:
    """An HMM over the tags T0, T1, ... and the words w0, w1, ...

    With several hidden states for each tag, tag k has those from `k * states` on.
    """

    start: Floats  # (S,) P(first state)
    transition: Floats  # (S, S) P(next state | state)
    emission: Floats  # (S, V) P(word | state)
    states: int = 1  # For each tag.

    def sample(
        self, tokens: int, rng: np.random.Generator, lengths: tuple[int, int] = (1, 40)
    ) -> Corpus:
        """Return labelled sentences of at least `tokens` tokens, uniform in length (inclusive)."""
        shortest, longest = lengths
        if tokens < 1 or not 1 <= shortest <= longest:
            raise InputError("ask for at least one token, and lengths with 1 <= least <= most.")
        offsets = offsets_from(rng.integers(shortest, longest + 1, tokens // shortest + 1))
        offsets = offsets[: np.searchsorted(offsets, tokens) + 1]
        path = _walk(self.start, self.transition, offsets, rng)
        used, word_ids = np.unique(_draw(self.emission, path, rng), return_inverse=True)
        corpus = Corpus([f"w{word}" for word in used], word_ids.astype(np.int32), offsets)
        tags = [f"T{tag}" for tag in range(len(self.start) // self.states)]
        return corpus.with_tags(tags, path // self.states)


def hmm_domains(
    n_tags: int,
    rng: np.random.Generator,
    *,
    n_words: int = 200,
    shift: float = 0.3,
    states: int = 1,
) -> tuple[Domain, Domain]:
    """Return a random old domain, and a new one whose tags use words differently.

    Transitions are 0.6 times a cyclic shift plus 0.4 times Dirichlet(1) rows, the start is
    Dirichlet(0.5), and emissions are Dirichlet(0.1) rows. The new domain mixes a share `shift`
    of fresh such rows into the emissions. Each tag has `states` hidden states, and with more than
    one, words depend on each other even given the tags.
    """
    if n_tags < 2 or n_words < 2 or not 0 <= shift <= 1:
        raise InputError("a domain needs two or more tags and words, and a shift from 0 to 1.")
    if states < 1:
        raise InputError("a domain needs at least one hidden state for each tag.")
    size = n_tags * states
    transition = _cycle(rng.dirichlet(np.ones(size), size))
    start = rng.dirichlet(np.full(size, 0.5))
    emission, fresh = rng.dirichlet(np.full(n_words, 0.1), (2, size))
    old = Domain(start, transition, emission, states)
    return old, replace(old, emission=(1 - shift) * emission + shift * fresh)


def digit_strings(
    digits: Digits, strings: int, rng: np.random.Generator, *, length: int = 20, dimming: float = 0
) -> Corpus:
    """Return labelled strings of digit images, with each image's 784 pixels as dense features.

    A digit is the last plus one (mod 10) with probability 0.6, and otherwise uniform.
    """
    if strings < 1 or length < 1:
        raise InputError("ask for at least one string of at least one digit.")
    uniform = np.full((10, 10), 0.1)
    offsets = np.arange(strings + 1) * length
    tags = _walk(uniform[0], _cycle(uniform), offsets, rng)
    pixels = dim(digits.draw(tags, rng), dimming)
    corpus = Corpus(["_"], np.zeros(len(tags), np.int32), offsets, dense=pixels)
    return corpus.with_tags(tuple("0123456789"), tags)


def _cycle(otherwise: Floats) -> Floats:
    return _CYCLE * np.roll(np.eye(len(otherwise)), 1, axis=1) + (1 - _CYCLE) * otherwise


def _walk(start: Floats, transition: Floats, offsets: Ints, rng: np.random.Generator) -> Ints:
    """Return (T,) one Markov chain per sequence, all advanced a step at a time."""
    tags = np.empty(offsets[-1], np.int64)
    rows, ends = offsets[:-1], offsets[1:]
    tags[rows] = rng.choice(len(start), len(rows), p=start)
    while (going := rows + 1 < ends).any():
        rows, ends = rows[going] + 1, ends[going]
        tags[rows] = _draw(transition, tags[rows - 1], rng)
    return tags


def _draw(table: Floats, rows: Ints, rng: np.random.Generator) -> Ints:
    """Return one draw from each of the distributions `table[rows]`."""
    drawn = np.empty(len(rows), np.int64)
    for row, distribution in enumerate(table):
        chosen = rows == row
        drawn[chosen] = rng.choice(len(distribution), chosen.sum(), p=distribution)
    return drawn

"""The settings of training. They depend on the number of tags, and on nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass

from seqrisk.chain.inference import MANY_TAGS


@dataclass(frozen=True, slots=True)
class Recipe:
    networks: int
    context_tags: int  # Among a word's neighbours, so many tags are told apart.
    initial_scale: float  # Of the random weights.
    batch_tokens: int
    least_steps: int  # Batches are smaller if there would be fewer.
    dropout: float  # The share of hidden units that are left out,
    word_dropout: float  # of words shown as if never labelled,
    blanks: float  # and of tokens to be tagged from their context alone.
    rates: Mapping[str, float]  # Adam's
    embedding_rate: float  # AdaGrad's
    least_error: float  # A smaller one counts as 0.


_FOR_FEW_TAGS = Recipe(
    networks=2,
    context_tags=MANY_TAGS,
    initial_scale=1.0,
    batch_tokens=200,
    least_steps=1,
    dropout=0.25,
    word_dropout=0.3,
    blanks=0.1,
    rates={"hidden": 0.003, "output": 0.003, "bias": 0.01, "transition": 0.025},
    embedding_rate=0.05,
    least_error=1e-6,
)
# Most weights then belong to rare tags, and have few steps in which to outgrow their random start.
_FOR_MANY_TAGS = Recipe(
    networks=1,
    context_tags=8,
    initial_scale=0.2,
    batch_tokens=600,
    least_steps=300,
    dropout=0.15,
    word_dropout=0.15,
    blanks=0.02,
    rates={"hidden": 0.003, "output": 0.008, "bias": 0.05},
    embedding_rate=0.04,
    least_error=3e-4,
)


def recipe_for(n_tags: int) -> Recipe:
    return _FOR_FEW_TAGS if n_tags <= MANY_TAGS else _FOR_MANY_TAGS

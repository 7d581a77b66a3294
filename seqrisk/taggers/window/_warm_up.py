"""Compile the network's kernels by running them on one token."""

import numpy as np

from seqrisk.taggers.window import inputs, training
from seqrisk.taggers.window._kernels import Words, zeros
from seqrisk.taggers.window._products import without_faint
from seqrisk.taggers.window.augmentation import Batch
from seqrisk.taggers.window.network import Network, mean_tagging
from seqrisk.taggers.window.recipes import recipe_for


def warm_up() -> None:
    one, steps = without_faint(np.ones((1, 1), np.float32)), len(inputs.STEPS)
    words = Words(one, np.zeros((1, 9), np.int32), np.ones(steps, np.int64))
    batch = Batch(np.zeros((1, steps), np.int64), one, np.zeros(1, np.int32), np.arange(2))
    network = Network.random(steps + 1, 2, np.random.default_rng(0))
    rivals = training.Rivals(np.arange(2), np.zeros(2, np.float32))
    slopes = {name: np.zeros_like(getattr(network, name)) for name in recipe_for(2).rates}
    training.gradients(network, words, batch, zeros(1), rivals, slopes)
    mean_tagging([network], words, batch.windows, one, batch.offsets)


if __name__ == "__main__":
    warm_up()

"""A small neural network on each view, whose scores are added under one softmax."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.moments.statistics import with_constant


@dataclass(frozen=True, slots=True)
class ViewNetworks:
    """f_v = (1, tanh((1, x_v) @ U_v)) @ W_v. Parameters are one flat vector, kept by the caller."""

    widths: tuple[int, ...]  # Each view's number of columns.
    hidden: int
    classes: int

    def initial(self, rng: np.random.Generator) -> Floats:
        """Return random parameters, scaled for inputs of about unit variance."""
        return np.concatenate([rng.normal(0, a**-0.5, a * b) for a, b in self._shapes])

    def scores(self, parameters: Floats, inputs: Sequence[Floats]) -> list[Floats]:
        """Return each view's (N, K) scores."""
        return [hidden @ output for hidden, output in self._forward(parameters, inputs)]

    def objective(
        self, parameters: Floats, inputs: Sequence[Floats], targets: Sequence[Floats]
    ) -> tuple[float, Floats]:
        """Return the mean of logsumexp(sum_v f_v) - sum_v targets[v] . f_v, and its gradient.

        With the one-hot labels as every view's (N, K) targets, that is the log loss.
        """
        layers = self._forward(parameters, inputs)
        scores = [hidden @ output for hidden, output in layers]
        total = np.sum(scores, axis=0)
        logs = log_softmax(total, axis=1)
        gradients = []
        for view, (hidden, output), weights in zip(inputs, layers, targets, strict=True):
            error = (np.exp(logs) - weights) / len(total)
            before_tanh = (error @ output[1:].T) * (1 - hidden[:, 1:] ** 2)
            gradients += [with_constant(view).T @ before_tanh, hidden.T @ error]
        value = ((total - logs)[:, 0].sum() - np.vdot(scores, targets)) / len(total)
        return float(value), np.concatenate(gradients, axis=None)

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        output = (self.hidden + 1, self.classes)
        return [shape for width in self.widths for shape in ((width + 1, self.hidden), output)]

    def _forward(self, parameters: Floats, inputs: Sequence[Floats]) -> list[tuple[Floats, Floats]]:
        """Return each view's hidden activations, after a 1, and its output weights."""
        ends = np.cumsum([a * b for a, b in self._shapes])
        widths = tuple(view.shape[1] for view in inputs)
        if widths != tuple(self.widths) or parameters.shape != (ends[-1],):
            raise InputError(
                f"these networks take views of widths {self.widths} and {ends[-1]} parameters, "
                f"not {widths} and {parameters.size}."
            )
        blocks = zip(np.split(parameters, ends[:-1]), self._shapes, strict=True)
        layers = [block.reshape(shape) for block, shape in blocks]
        return [
            (with_constant(np.tanh(with_constant(view) @ first)), second)
            for view, first, second in zip(inputs, layers[::2], layers[1::2], strict=True)
        ]

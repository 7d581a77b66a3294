"""The tensor method: a chain's log loss and accuracy from each token's past, local and future view.

It is exact in the limit if the text follows a hidden Markov model, and checks whether it does.
"""

from seqrisk.estimation.tensor.estimator import TensorEstimator, fit
from seqrisk.estimation.tensor.positions import PositionLosses, position_losses
from seqrisk.estimation.tensor.screening import screen

__all__ = ["PositionLosses", "TensorEstimator", "fit", "position_losses", "screen"]

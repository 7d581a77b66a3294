"""The tensor method: a chain's log loss and accuracy from each token's past, local and future view.

It is exact in the limit if the text follows a hidden Markov model, and checks whether it does.
"""

from seqrisk.estimation.tensor.estimator import TensorEstimator, fit, fit_if_ok
from seqrisk.estimation.tensor.screening import screen

__all__ = ["TensorEstimator", "fit", "fit_if_ok", "screen"]

"""The tensor method: log loss and accuracy from each token's past, local and future view.

    by the tagger's own moments   recalibration, states -> statistics -> analysis -> estimator
    by a member's posterior       characters -> member -> posterior
    how far to trust either       screening, dependence -> harm, verdict; fitting chooses

The moments are exact in the limit if the text follows a hidden Markov model.
"""

from seqrisk.tensor.estimator import TensorEstimator
from seqrisk.tensor.fitting import Trial, attempt, fit, fit_posterior
from seqrisk.tensor.member import ThreeViewTagger
from seqrisk.tensor.posterior import PosteriorEstimator
from seqrisk.tensor.screening import screen

__all__ = [
    "PosteriorEstimator",
    "TensorEstimator",
    "ThreeViewTagger",
    "Trial",
    "attempt",
    "fit",
    "fit_posterior",
    "screen",
]

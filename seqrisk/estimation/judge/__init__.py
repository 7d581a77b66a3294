"""The judge: a second tagger that has read the new text, and errs differently from the first.

docs/judge.md has the method. The modules, in the order in which the work flows:

    the tagger      spelling, lexicon, usage, encoder -> features -> network, model
                    (the network's arithmetic is in _kernels and _products)
    its training    labelled -> lessons -> training -> school -> calibration -> fitting
    each batch      opinions, spans -> review -> findings
    the result      conclusion, uncertainty, caveats -> estimator, storage
"""

from seqrisk.estimation.judge.estimator import JudgeEstimator, from_archive
from seqrisk.estimation.judge.fitting import fit, fit_each
from seqrisk.estimation.judge.review import Review

__all__ = ["JudgeEstimator", "Review", "fit", "fit_each", "from_archive"]

"""The judge: a panel that has read the new text, and errs differently from the tagger.

docs/judge.md has the method. The modules, in the order in which the work flows:

    once            members -> panel, pooling -> leakage, fitting -> calibrating
    each batch      estimator -> statistics, with shift, repeats and breakage
    the result      signals -> formula -> caveats
"""

from seqrisk.judge.estimator import JudgeEstimator
from seqrisk.judge.fitting import fit, fit_each

__all__ = ["JudgeEstimator", "fit", "fit_each"]

"""The judge: a panel that has read the new text, and errs differently from the tagger.

docs/judge.md has the method. The modules, in the order in which the work flows:

    once            labelled -> fitting -> calibration
    each batch      posterior, familiarity, breakage -> statistics
    the result      corrections -> estimate, caveats -> estimator
    files           storage, version1
"""

from seqrisk.estimation.judge.estimator import JudgeEstimator
from seqrisk.estimation.judge.fitting import fit, fit_each
from seqrisk.estimation.judge.storage import from_archive, to_archive

__all__ = ["JudgeEstimator", "fit", "fit_each", "from_archive", "to_archive"]

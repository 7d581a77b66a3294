"""`sklearn_crfsuite.CRF`, in memory or pickled."""

from pathlib import Path
from typing import Any

from seqrisk._base.errors import InputError
from seqrisk.taggers.linear.crf import CRF


def from_sklearn_crfsuite(model: Any) -> CRF:
    """Read the CRFsuite file in which the estimator keeps its model."""
    if (path := model.modelfile.name) is None:
        raise InputError("this sklearn_crfsuite.CRF has not been fitted.")
    try:
        return CRF.from_crfsuite(Path(path).read_bytes())
    except OSError as error:
        raise InputError(
            f"this sklearn_crfsuite.CRF holds only the path of its model, {path}, which cannot be "
            f"read ({error.strerror}); find that file and use it as the model."
        ) from error

"""`train`: one entry to both kinds of model."""

from typing import Any, Literal

from seqrisk._base.errors import InputError
from seqrisk.io.sources import Source
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.hmm import HMM


def train(labelled: Source, *, kind: Literal["crf", "hmm"] = "crf", **settings: Any) -> CRF | HMM:
    """Fit a model to labelled text. `settings` are those of `CRF.fit` or `HMM.fit`."""
    if kind not in ("crf", "hmm"):
        raise InputError(f"unknown kind of model {kind!r}; choose crf or hmm.")
    return CRF.fit(labelled, **settings) if kind == "crf" else HMM.fit(labelled, **settings)

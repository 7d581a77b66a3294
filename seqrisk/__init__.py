"""Estimate and improve a tagger's accuracy on text that nobody has labelled.

The names below are the public interface, with `seqrisk.sklearn`, `seqrisk.chain`,
`seqrisk.moments` and `seqrisk.twoview`. Each is imported on first use, so that `import seqrisk` is
instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk._base.version import __version__

if TYPE_CHECKING:
    from seqrisk.api.adapt import adapt
    from seqrisk.api.calibrate import Policy, calibrate
    from seqrisk.api.compare import compare
    from seqrisk.api.estimate import estimate
    from seqrisk.api.inspect import inspect
    from seqrisk.api.sample import sample
    from seqrisk.api.score import score
    from seqrisk.api.tag import tag
    from seqrisk.api.train import train
    from seqrisk.corpus.corpus import Corpus
    from seqrisk.estimation.ranking import Ranking
    from seqrisk.estimation.result import Result
    from seqrisk.io.sources import read
    from seqrisk.io.writing import convert, write
    from seqrisk.monitoring.gates import Gate
    from seqrisk.monitoring.history import append_history, read_history
    from seqrisk.report.page import to_html
    from seqrisk.taggers.adapters.function import span_tagger
    from seqrisk.taggers.linear.crf import CRF
    from seqrisk.taggers.linear.hmm import HMM
    from seqrisk.taggers.loading import as_tagger as load

_HOMES = {
    "CRF": "taggers.linear.crf:CRF",
    "Corpus": "corpus.corpus:Corpus",
    "Gate": "monitoring.gates:Gate",
    "HMM": "taggers.linear.hmm:HMM",
    "Policy": "api.calibrate:Policy",
    "Ranking": "estimation.ranking:Ranking",
    "Result": "estimation.result:Result",
    "adapt": "api.adapt:adapt",
    "append_history": "monitoring.history:append_history",
    "calibrate": "api.calibrate:calibrate",
    "compare": "api.compare:compare",
    "convert": "io.writing:convert",
    "estimate": "api.estimate:estimate",
    "inspect": "api.inspect:inspect",
    "load": "taggers.loading:as_tagger",
    "read": "io.sources:read",
    "read_history": "monitoring.history:read_history",
    "sample": "api.sample:sample",
    "score": "api.score:score",
    "span_tagger": "taggers.adapters.function:span_tagger",
    "tag": "api.tag:tag",
    "to_html": "report.page:to_html",
    "train": "api.train:train",
    "write": "io.writing:write",
}

__all__ = [
    "CRF",
    "HMM",
    "Corpus",
    "Gate",
    "InputError",
    "Policy",
    "Ranking",
    "Result",
    "SeqriskWarning",
    "__version__",
    "adapt",
    "append_history",
    "calibrate",
    "compare",
    "convert",
    "estimate",
    "inspect",
    "load",
    "read",
    "read_history",
    "sample",
    "score",
    "span_tagger",
    "tag",
    "to_html",
    "train",
    "write",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqrisk' has no attribute {name!r}")
    module, attribute = _HOMES[name].split(":")
    return getattr(import_module(f"seqrisk.{module}"), attribute)


def __dir__() -> list[str]:
    return __all__

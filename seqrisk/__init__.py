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
    from seqrisk.adaptation.api import adapt
    from seqrisk.corpus.corpus import Corpus
    from seqrisk.corpus.sources import read
    from seqrisk.corpus.writing import convert, write
    from seqrisk.estimation.annotation import tag
    from seqrisk.estimation.gates import Gate
    from seqrisk.estimation.history import append_history, read_history
    from seqrisk.estimation.result import Result
    from seqrisk.estimation.scoring import score
    from seqrisk.evaluation.api import estimate
    from seqrisk.evaluation.ranking import Ranking, compare
    from seqrisk.labelling import sample
    from seqrisk.loading import as_tagger as load
    from seqrisk.report.page import to_html
    from seqrisk.taggers.adapters.function import span_tagger
    from seqrisk.taggers.linear.api import train
    from seqrisk.taggers.linear.crf import CRF
    from seqrisk.taggers.linear.hmm import HMM

_HOMES = {
    "CRF": "taggers.linear.crf:CRF",
    "Corpus": "corpus.corpus:Corpus",
    "Gate": "estimation.gates:Gate",
    "HMM": "taggers.linear.hmm:HMM",
    "Ranking": "evaluation.ranking:Ranking",
    "Result": "estimation.result:Result",
    "adapt": "adaptation.api:adapt",
    "append_history": "estimation.history:append_history",
    "compare": "evaluation.ranking:compare",
    "convert": "corpus.writing:convert",
    "estimate": "evaluation.api:estimate",
    "load": "loading:as_tagger",
    "read": "corpus.sources:read",
    "read_history": "estimation.history:read_history",
    "sample": "labelling:sample",
    "score": "estimation.scoring:score",
    "span_tagger": "taggers.adapters.function:span_tagger",
    "tag": "estimation.annotation:tag",
    "to_html": "report.page:to_html",
    "train": "taggers.linear.api:train",
    "write": "corpus.writing:write",
}

__all__ = [
    "CRF",
    "HMM",
    "Corpus",
    "Gate",
    "InputError",
    "Ranking",
    "Result",
    "SeqriskWarning",
    "__version__",
    "adapt",
    "append_history",
    "compare",
    "convert",
    "estimate",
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

"""Retrain a CRF or an HMM, or distil any tagger into a new CRF."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.files import check_output
from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import Reported, TrainEpoch, Trainer, recast
from seqrisk.adaptation.trainers.retraining import (
    Model,
    between,
    crf_problem,
    new_attributes,
    retrained,
)
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.features import BUILT_IN
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.linear.parameters import Parameters
from seqrisk.taggers.protocol import Tagger

_OLD_TOKENS = 50_000  # Of `train`, or as many as there are of the new text.
_L2_TO_INIT = 0.2  # Towards the old weights,
_L2_TO_INIT_ALONE = 1.0  # and when only they keep the old domain.
_OUTSIDE = 0.3  # These students miss the entities whose words they have not seen.
_STEPS = (0.75, 0.5, 0.25)
_L2, _ITERATIONS = 0.1, 100  # For a new CRF, as in `seqrisk train`.


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedCRF(Reported, CRF):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedHMM(Reported, HMM):
    pass


@dataclass(frozen=True, slots=True, eq=False)
class LinearTrainer(Trainer):
    original: Model = field()
    outside_factor = _OUTSIDE

    def old_tokens(self, new_tokens: int) -> int:
        """An HMM holds the old text's counts already."""
        return 0 if isinstance(self.original, HMM) else max(_OLD_TOKENS, new_tokens)

    def check_output(self, path: Path) -> None:
        if path.suffix == ".crfsuite" and (what := _beyond_crfsuite(self.original)):
            raise InputError(f"a .crfsuite file cannot hold {what}; choose another extension.")
        check_output(path)

    def start(self, texts: Sequence[SoftLabels], evidence: Evidence) -> TrainEpoch:
        l2_to_init = _L2_TO_INIT_ALONE if evidence.train is None else _L2_TO_INIT
        return partial(retrained, self.original, texts, l2_to_init, evidence.text.threads)

    def smaller_steps(self, student: Model) -> list[tuple[Tagger, str]]:
        return [(between(self.original, student, s), f"{s:.0%} of the change") for s in _STEPS]

    def finish(
        self, student: Model, lineage: Mapping[str, Any], report: Report
    ) -> AdaptedCRF | AdaptedHMM:
        report = replace(report, new_attributes=new_attributes(self.original, student))
        if isinstance(student, HMM):
            return recast(student, AdaptedHMM, lineage=lineage, report=report)
        return recast(student, AdaptedCRF, lineage=lineage, report=report)


class NewCRFTrainer(Trainer):
    """Its student has the features `window`, and fits into a CRFsuite file."""

    into = "crf"
    outside_factor = _OUTSIDE

    def old_tokens(self, new_tokens: int) -> int:
        return max(_OLD_TOKENS, new_tokens)

    def check_output(self, path: Path) -> None:
        check_output(path)

    def start(self, texts: Sequence[SoftLabels], evidence: Evidence) -> TrainEpoch:
        tags = evidence.tagger.tags
        blank = CRF(tags, [], Parameters(np.zeros((len(tags) + 2, len(tags)))), BUILT_IN["window"])
        init, problem = crf_problem(blank, texts, _L2)
        threads = evidence.text.threads
        return lambda: replace(init, stored=problem.solve(_ITERATIONS, threads=threads))

    def finish(self, student: CRF, lineage: Mapping[str, Any], report: Report) -> AdaptedCRF:
        report = replace(report, new_attributes=len(student.attributes))
        return recast(student, AdaptedCRF, lineage=lineage, report=report)


def _beyond_crfsuite(model: Model) -> str:
    if isinstance(model, HMM):
        return "an HMM"
    has_edges = model.parameters.start.any() or model.parameters.end.any()
    return "this CRF's start and end scores" if has_edges else ""

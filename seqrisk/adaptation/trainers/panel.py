"""Make the panel a model: its members learn their posterior on the new text, beside the old."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seqrisk._base.errors import InputError
from seqrisk._base.files import check_output
from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import MOST_TOKENS, Candidate, Reported, recast
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.judge import members
from seqrisk.judge.members import MOST_TRAIN_TOKENS, Labelled
from seqrisk.judge.model import PanelModel


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedPanel(Reported, PanelModel):
    pass


@dataclass(frozen=True, slots=True, eq=False)
class PanelTrainer:
    """The tagger and any further judges are not saved, and live on in what they taught."""

    original: None = None
    most_tokens: int = MOST_TOKENS

    def old_tokens(self, new_tokens: int) -> int:
        return MOST_TRAIN_TOKENS - new_tokens

    def check_output(self, path: Path) -> None:
        if path.suffix == ".crfsuite":
            raise InputError("a .crfsuite file cannot hold a panel; choose another extension.")
        check_output(path)

    def candidates(self, texts: Sequence[SoftLabels], evidence: Evidence) -> Iterator[Candidate]:
        tags, alone = evidence.tagger.tags, replace(evidence, judges={})
        learned = Corpus.join([labels.corpus(tags) for labels in texts])
        dev = Labelled.of(learned, evidence.dev).dev
        trained = members.on_train(alone, learned, dev, tags)
        yield Candidate(PanelModel(tags, members.build_panel(alone, trained, dev)[0]))

    def finished(
        self, student: PanelModel, lineage: Mapping[str, Any], report: Report
    ) -> AdaptedPanel:
        return recast(student, AdaptedPanel, lineage=lineage, report=report)

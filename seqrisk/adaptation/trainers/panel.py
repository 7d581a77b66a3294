"""Make the panel a model: its members learn their posterior on the new text, beside the old."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import Reported, TrainEpoch, Trainer, recast
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.judge import members
from seqrisk.judge.members import MOST_TRAIN_TOKENS, Labelled
from seqrisk.judge.model import PanelModel


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedPanel(Reported, PanelModel):
    pass


class PanelTrainer(Trainer):
    """The tagger and any further judges are not saved, and live on in what they taught."""

    into = "judge"

    def old_tokens(self, new_tokens: int) -> int:
        return MOST_TRAIN_TOKENS - new_tokens

    def start(self, texts: Sequence[SoftLabels], evidence: Evidence) -> TrainEpoch:
        tags, alone = evidence.tagger.tags, replace(evidence, judges={})
        learned = Corpus.join([labels.corpus(tags) for labels in texts])
        dev = Labelled.of(learned, evidence.dev).dev

        def train() -> PanelModel:
            trained = members.on_train(alone, learned, dev, tags)
            return PanelModel(tags, members.build_panel(alone, trained, dev)[0])

        return train

    def finish(
        self, student: PanelModel, lineage: Mapping[str, Any], report: Report
    ) -> AdaptedPanel:
        return recast(student, AdaptedPanel, lineage=lineage, report=report)

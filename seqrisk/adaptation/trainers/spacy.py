"""Fine-tune one component of a spaCy pipeline, and leave the others as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from, runs_of
from seqrisk._base.files import check_folder, new_folder
from seqrisk._base.progress import task
from seqrisk._base.types import FilePath
from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import Reported, TrainEpoch, Trainer
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.adapters.foreign import LINEAGE_KEY, calling, lineage_entry, seeded
from seqrisk.taggers.adapters.spacy import Recogniser, Softmax, gives_confidences

_BATCH = 400  # Tokens.
_RATE, _DROPOUT = 1e-3, 0.2


class _Pipeline(Reported):
    nlp: Any

    def save(self, path: FilePath) -> None:
        """Write a folder that `spacy.load` opens."""
        with new_folder(path) as folder, calling("spaCy cannot save the pipeline"):
            self.nlp.to_disk(folder)


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedSoftmax(_Pipeline, Softmax):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedRecogniser(_Pipeline, Recogniser):
    pass


@dataclass(frozen=True, slots=True, eq=False)
class SpacyTrainer(Trainer):
    original: Softmax | Recogniser = field()
    epochs = 3

    def old_tokens(self, new_tokens: int) -> int:
        return new_tokens // 3

    def check_output(self, path: Path) -> None:
        check_folder(path)

    def start(self, texts: Sequence[SoftLabels], evidence: Evidence) -> TrainEpoch:
        from thinc.api import Adam

        original, name = self.original, self.original.component
        examples = [
            example
            for labels in texts
            for example in original.examples(labels.corpus(original.tags)) * round(labels.weight)
        ]
        nlp, rng = _copy(original.nlp), np.random.default_rng(evidence.seed)
        _detach(nlp, name)
        pipe, optimizer = nlp.get_pipe(name), Adam(_RATE, use_averages=True)

        def train_epoch() -> Softmax | Recogniser:
            shuffled = [examples[i] for i in rng.permutation(len(examples))]
            failure = f"spaCy cannot train its {name}"
            with task("Fine-tuning", len(examples)) as advance, calling(failure), seeded(rng):
                for run in runs_of(offsets_from(list(map(len, shuffled))), _BATCH):
                    pipe.update(shuffled[run], drop=_DROPOUT, sgd=optimizer)
                    advance(len(shuffled[run]))
            with pipe.model.use_params(optimizer.averages):
                return type(original)(_copy(nlp), name)

        return train_epoch

    def finish(
        self, student: Softmax | Recogniser, lineage: Mapping[str, Any], report: Report
    ) -> AdaptedSoftmax | AdaptedRecogniser:
        nlp, name = student.nlp, student.component
        if student is not self.original:
            nlp.meta[LINEAGE_KEY] = {**nlp.meta.get(LINEAGE_KEY, {}), name: lineage_entry(lineage)}
            nlp.meta.pop("performance", None)  # Those scores were the original's.
        if isinstance(student, Softmax):
            return AdaptedSoftmax(nlp, name, report=report)
        return AdaptedRecogniser(nlp, name, report=report)


def _copy(nlp: Any) -> Any:
    """Share only the vocabulary. Our own confidences are left out: they were for the original."""
    from spacy.util import load_model_from_config

    ours = [name for name in nlp.component_names if gives_confidences(nlp, name)]
    with calling("spaCy cannot copy the pipeline", "register its custom components first"):
        copy = load_model_from_config(nlp.config, vocab=nlp.vocab, exclude=ours)
        return copy.from_bytes(nlp.to_bytes(exclude=["vocab", *ours]), exclude=["vocab"])


def _detach(nlp: Any, name: str) -> None:
    """Give the component its own copy of an encoder that it shares with others."""
    for encoder, pipe in nlp.pipeline:
        if name in getattr(pipe, "listening_components", ()):
            with calling(f"spaCy cannot give its {name} an encoder of its own"):
                nlp.replace_listeners(encoder, name, ["model.tok2vec"])

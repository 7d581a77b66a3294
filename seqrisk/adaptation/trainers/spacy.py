"""Fine-tune one component of a spaCy pipeline, and leave the others as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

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
from seqrisk.taggers.adapters.spacy import Recogniser, Softmax
from seqrisk.taggers.adapters.spacy_pipelines import gives_confidences

_BATCH = 400  # Tokens.
_LABEL_PASSES, _LEAST_LABEL_BATCHES = 8, 5
_RATE, _DROPOUT = 1e-3, 0.2
_TRANSFORMER_RATE, _TRANSFORMER_DROPOUT = 5e-5, 0.1  # As in spaCy's own configurations.
_WARM_UP = 0.1  # The share of a transformer's steps over which its rate rises.


class _Epoch(NamedTuple):
    examples: Sequence[Any]
    passes: int
    batch: int  # Tokens.

    @property
    def steps(self) -> int:
        return -(-self.passes * sum(map(len, self.examples)) // self.batch)


class _Pipeline(Reported):
    nlp: Any

    def save(self, path: FilePath) -> None:
        """Write a folder that `spacy.load` opens."""
        with new_folder(path) as folder, calling("spaCy cannot save the pipeline"):
            _without_seen_words(self.nlp).to_disk(folder)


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
        original, name = self.original, self.original.component
        examples, gold = list[Any](), list[Any]()
        for labels in texts:
            part = original.examples(labels.corpus(original.tags))
            examples += part * round(labels.weight)
            gold += part * labels.is_given
        epochs = [_Epoch(examples, 1, _BATCH)] * self.epochs
        if gold:  # The user's labels have the last word.
            batch = min(_BATCH, sum(map(len, gold)) // _LEAST_LABEL_BATCHES + 1)
            epochs[-1] = _Epoch(gold, _LABEL_PASSES, batch)
        nlp, rng = _copy(original.nlp), np.random.default_rng(evidence.seed)
        _detach(nlp, name)
        pipe = nlp.get_pipe(name)
        optimizer, dropout = _optimizer(pipe.model, sum(epoch.steps for epoch in epochs))

        def train_epoch() -> Softmax | Recogniser:
            given, passes, batch = epochs.pop(0)
            shuffled = [given[i] for _ in range(passes) for i in rng.permutation(len(given))]
            failure = f"spaCy cannot train its {name}"
            with task("Fine-tuning", len(shuffled)) as advance, calling(failure), seeded(rng):
                for run in runs_of(offsets_from(list(map(len, shuffled))), batch):
                    pipe.update(shuffled[run], drop=dropout, sgd=optimizer)
                    optimizer.step_schedules()
                    advance(len(shuffled[run]))
            averages = None if given is gold else optimizer.averages  # They lag behind the labels.
            with pipe.model.use_params(averages or {}):
                return type(original)(_copy(nlp), name)

        return train_epoch

    def finish(
        self, student: Softmax | Recogniser, lineage: Mapping[str, Any], report: Report
    ) -> AdaptedSoftmax | AdaptedRecogniser:
        nlp, name = student.nlp, student.component
        if student is not self.original:
            with calling("spaCy cannot copy the pipeline"):
                nlp = _without_seen_words(nlp)
            nlp.meta[LINEAGE_KEY] = {**nlp.meta.get(LINEAGE_KEY, {}), name: lineage_entry(lineage)}
            nlp.meta.pop("performance", None)  # Those scores were the original's.
        if student.kind == "spacy tagger":
            return AdaptedSoftmax(nlp, name, report=report)
        return AdaptedRecogniser(nlp, name, report=report)


def _optimizer(model: Any, steps: int) -> tuple[Any, float]:
    """Return Adam and the dropout. The rate for spaCy's own layers would wreck a transformer."""
    from thinc.api import Adam, warmup_linear

    if not any(layer.shims for layer in model.walk()):  # A shim wraps a torch model.
        return Adam(_RATE, use_averages=True), _DROPOUT
    rate = warmup_linear(_TRANSFORMER_RATE, round(_WARM_UP * steps), steps + 1)
    return Adam(rate, L2=0.01, use_averages=False), _TRANSFORMER_DROPOUT


def _without_seen_words(nlp: Any) -> Any:
    """Return a copy whose string store has only what the model needs.

    spaCy adds every word that a pipeline reads to the store, and saves them all.
    """
    from spacy.util import load_model_from_config

    copy = load_model_from_config(nlp.config, meta=nlp.meta)
    needed = {label for _, pipe in nlp.components for label in getattr(pipe, "labels", ())}
    for key in [*needed, *nlp.vocab.vectors.key2row]:
        if key in nlp.vocab.strings:
            copy.vocab.strings.add(key if isinstance(key, str) else nlp.vocab.strings[key])
    copy.vocab.from_bytes(nlp.vocab.to_bytes(exclude=["strings"]), exclude=["strings"])
    return copy.from_bytes(nlp.to_bytes(exclude=["vocab"]), exclude=["vocab"])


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

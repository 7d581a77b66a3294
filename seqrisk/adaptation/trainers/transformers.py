"""Fine-tune a transformer's top layers, or all of them, on soft tags."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.files import check_folder, new_folder
from seqrisk._base.progress import task
from seqrisk._base.types import FilePath
from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import MOST_TOKENS, Reported, TrainEpoch, Trainer
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.adapters.foreign import LINEAGE_KEY, calling, lineage_entry, seeded
from seqrisk.taggers.adapters.transformers import TransformersTagger
from seqrisk.taggers.encoder import pretrained
from seqrisk.taggers.encoder.pieces import Input, inputs

_CPU_LAYERS, _CPU_TOKENS = 2, 50_000
_BATCH = 256  # Pieces.
_RATE = 5e-5


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedTransformer(Reported, TransformersTagger):
    def save(self, path: FilePath) -> None:
        """Write a folder that `transformers.pipeline` opens."""
        with new_folder(path) as folder, pretrained.quietly("transformers cannot save the model"):
            self.model.save_pretrained(folder)
            self.subwords.save_pretrained(folder)


@dataclass(frozen=True, slots=True, eq=False)
class TransformersTrainer(Trainer):
    original: TransformersTagger = field()
    layers: int | None = None  # How many of the top ones learn; by default as the device allows.
    epochs = 2

    @property
    def most_tokens(self) -> int:
        return _CPU_TOKENS if self._is_on_cpu else MOST_TOKENS

    def old_tokens(self, new_tokens: int) -> int:
        return new_tokens // 4

    def check_output(self, path: Path) -> None:
        check_folder(path)

    def start(self, texts: Sequence[SoftLabels], evidence: Evidence) -> TrainEpoch:
        import torch

        original, rng = self.original, np.random.default_rng(evidence.seed)
        pieces = original.pieces(Corpus.join([labels.text for labels in texts]))
        batches = list(inputs(pieces, original.frame, _BATCH))
        targets = np.concatenate([labels.weight * labels.tags for labels in texts])
        model = copy.deepcopy(original.model).float().train()
        learning = _unfreeze(model, self.layers or (_CPU_LAYERS if self._is_on_cpu else None))
        optimizer = torch.optim.AdamW(learning, _RATE)

        def train_epoch() -> TransformersTagger:
            failure = "the transformers model cannot be trained"
            with task("Fine-tuning", len(batches)) as advance, calling(failure), seeded(rng):
                for b in rng.permutation(len(batches)):
                    _loss(model, batches[b], targets).backward()
                    torch.nn.utils.clip_grad_norm_(learning, 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
                    advance(1)
            return TransformersTagger(_snapshot(model), original.subwords)

        return train_epoch

    def finish(
        self, student: TransformersTagger, lineage: Mapping[str, Any], report: Report
    ) -> AdaptedTransformer:
        if student is not self.original:
            setattr(student.model.config, LINEAGE_KEY, lineage_entry(lineage))
        return AdaptedTransformer(student.model, student.subwords, report=report)

    @property
    def _is_on_cpu(self) -> bool:
        return self.original.model.device.type == "cpu"


def _unfreeze(model: Any, layers: int | None) -> list[Any]:
    """Return the weights that learn: the classifier's and so many top layers', or else all."""
    from torch.nn import ModuleList

    depth, body = model.config.num_hidden_layers, model.base_model
    stacks = [m for m in body.modules() if isinstance(m, ModuleList) and len(m) == depth]
    model.requires_grad_(True)
    if stacks and layers and layers < depth:
        body.requires_grad_(False)
        stacks[0][-layers:].requires_grad_(True)
    return [weights for weights in model.parameters() if weights.requires_grad]


def _loss(model: Any, given: Input, targets: Any) -> Any:
    """Return the cross entropy at each word's first piece, which is where its tag is read."""
    logs = pretrained.forward(model, given).logits.flatten(0, 1)[given.starts].log_softmax(dim=1)
    return -(logs.new_tensor(targets[given.words]) * logs).sum(dim=1).mean()


def _snapshot(model: Any) -> Any:
    frozen = {id(weights): weights for weights in model.parameters() if not weights.requires_grad}
    return copy.deepcopy(model, frozen).eval()

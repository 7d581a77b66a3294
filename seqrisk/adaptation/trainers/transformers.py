"""Fine-tune a transformer's top layers, or all of them, on soft tags."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import gcd
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from
from seqrisk._base.errors import InputError, option
from seqrisk._base.files import check_folder, new_folder
from seqrisk._base.progress import task
from seqrisk._base.types import FilePath, Floats
from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import MOST_TOKENS, Reported, TrainEpoch, Trainer
from seqrisk.corpus.alignment import stretches
from seqrisk.corpus.schemes import is_entity_tagset, join_tag, split_tag
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.adapters.foreign import LINEAGE_KEY, calling, lineage_entry, seeded
from seqrisk.taggers.adapters.transformers import TransformersTagger
from seqrisk.taggers.encoder import pretrained
from seqrisk.taggers.encoder.pieces import Input, Pieces, inputs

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
        sentences = [sentence for labels in texts for sentence in as_read(original, labels)]
        words = [pieces for sentence, _ in sentences for pieces in sentence]
        offsets = offsets_from([len(sentence) for sentence, _ in sentences])
        batches = list(inputs(Pieces.of(words, offsets), original.frame, _BATCH))
        targets = np.concatenate([rows for _, rows in sentences])
        model = copy.deepcopy(original.model).float().train()
        learning = _unfreeze(model, self.layers, _CPU_LAYERS if self._is_on_cpu else None)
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


def as_read(
    tagger: TransformersTagger, labels: SoftLabels
) -> Iterator[tuple[list[list[int]], Floats]]:
    """Yield each sentence as tagging reads it: N words' pieces, and (N, K) their weighted targets.

    In a document's text those are the tokenizer's own words. It cuts "U.S." into four, and gives
    a comma another piece where no space comes before it.
    """
    in_documents = tagger.reads_in_documents(labels.text)
    if not in_documents.all():
        part = labels.select(~in_documents)
        pieces = tagger.pieces(part.text)
        words = [ids.tolist() for ids in np.split(pieces.ids, pieces.bounds[1:-1])]
        yield from zip(
            part.text.split(words), part.text.split(part.weight * part.tags), strict=True
        )
    if not in_documents.any():
        return
    part = labels.select(in_documents)
    first = part.weight * part.tags
    later = first @ _continuations(tagger.tags)
    for stretch in stretches(part.text):
        [(bounds, words)] = tagger.words_of([stretch.document.text])
        # The first of our tokens that each of its words reaches, if it reaches one.
        token = np.searchsorted(stretch.ends, bounds[:, 0], "right").clip(max=len(stretch.ends) - 1)
        starts, ends = np.take(stretch.starts, token), np.take(stretch.ends, token)
        shared = np.flatnonzero((starts < bounds[:, 1]) & (bounds[:, 0] < ends))
        rows = stretch.first + token[shared]
        targets = np.where((np.diff(rows, prepend=-1) > 0)[:, None], first[rows], later[rows])
        edges = part.text.offsets[stretch.sentences.start : stretch.sentences.stop + 1]
        for start, stop in pairwise(np.unique(rows.searchsorted(edges)).tolist()):
            yield [words[word] for word in shared[start:stop]], targets[start:stop]


def _continuations(tags: Sequence[str]) -> Floats:
    """Return (K, K) the tag for the rest of a token that the tokenizer cuts up: I-PER for B-PER."""
    inside = [join_tag("I", split_tag(tag)[1]) if is_entity_tagset(tags) else tag for tag in tags]
    return np.eye(len(tags))[
        [tags.index(tag) if tag in tags else k for k, tag in enumerate(inside)]
    ]


def _unfreeze(model: Any, layers: int | None, default: int | None) -> list[Any]:
    """Return the weights that learn: the classifier's and so many top layers', or else all."""
    from torch.nn import ModuleList

    depth, body = model.config.num_hidden_layers, model.base_model
    model.requires_grad_(True)
    if (count := layers or default) and count < depth:
        stacks = [m for m in body.modules() if isinstance(m, ModuleList) and len(m) == depth]
        top = None
        if hasattr(model.config, "num_hidden_groups"):  # ALBERT's layers share their weights.
            top = _untied(body, count) if layers else body.encoder.albert_layer_groups[-1]
        elif stacks:
            top = stacks[0][-count:]
        elif layers:
            raise InputError(
                f"this model has no one stack of layers; leave out {option('layers')}."
            )
        if top is not None:
            body.requires_grad_(False)
            top.requires_grad_(True)
    return [weights for weights in model.parameters() if weights.requires_grad]


def _untied(albert: Any, layers: int) -> Any:
    """Split the groups that share weights until the top layers have their own; return those."""
    from torch.nn import ModuleList

    groups, depth = albert.encoder.albert_layer_groups, albert.config.num_hidden_layers
    size = gcd(depth // len(groups), depth, layers)  # All groups have the same number of layers.
    copies = [copy.deepcopy(groups[n * len(groups) // depth]) for n in range(0, depth, size)]
    albert.encoder.albert_layer_groups = ModuleList(copies)
    albert.config.num_hidden_groups = len(copies)
    return ModuleList(copies[-layers // size :])


def _loss(model: Any, given: Input, targets: Any) -> Any:
    """Return the cross entropy at each word's first piece, which is where its tag is read."""
    logs = pretrained.forward(model, given).logits.flatten(0, 1)[given.starts].log_softmax(dim=1)
    return -(logs.new_tensor(targets[given.words]) * logs).sum(dim=1).mean()


def _snapshot(model: Any) -> Any:
    frozen = {id(weights): weights for weights in model.parameters() if not weights.requires_grad}
    return copy.deepcopy(model, frozen).eval()

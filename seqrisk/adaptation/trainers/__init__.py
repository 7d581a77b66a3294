"""One trainer for each kind of student, and the choice among them."""

from collections.abc import Callable
from typing import Any, cast

from seqrisk._base.errors import InputError, option
from seqrisk.adaptation.trainers.fast import FastTrainer
from seqrisk.adaptation.trainers.linear import LinearTrainer, NewCRFTrainer
from seqrisk.adaptation.trainers.panel import PanelTrainer
from seqrisk.adaptation.trainers.protocol import Adapted, Trainer
from seqrisk.adaptation.trainers.spacy import SpacyTrainer
from seqrisk.adaptation.trainers.transformers import TransformersTrainer
from seqrisk.taggers.protocol import Tagger

__all__ = ["Adapted", "Trainer", "trainer_for", "untrainable"]

# By `into`, the trainers of new models.
_NEW: dict[str, Callable[[Any], Trainer]] = {
    "fast": FastTrainer,
    "crf": lambda _: NewCRFTrainer(),
    "judge": lambda _: PanelTrainer(),
}
# By the tagger's `kind`, the trainers that keep it.
_SAME: dict[str, Callable[[Any], Trainer]] = {
    "crf": LinearTrainer,
    "fast": FastTrainer,
    "hmm": LinearTrainer,
    "panel": lambda _: PanelTrainer(),
    "spacy ner": SpacyTrainer,
    "spacy tagger": SpacyTrainer,
}


def trainer_for(model: Tagger, into: str, layers: int | None = None) -> Trainer:
    if into != "same" and into not in _NEW:
        raise InputError(f"{option('into')} is one of same, {', '.join(_NEW)}, not {into!r}.")
    if into == "same" and model.kind == "transformer":
        if layers is not None and (type(layers) is not int or layers < 1):
            raise InputError(f"{option('layers')} is a whole number from 1 up, not {layers!r}.")
        return TransformersTrainer(cast(Any, model), layers)
    if layers is not None:
        raise InputError(f"{option('layers')} is for fine-tuning a transformer; leave it out.")
    if into not in ("same", model.kind):
        return _NEW[into](model)
    if model.kind not in _SAME:
        raise untrainable(bool(model.components()))
    return _SAME[model.kind](model)


def untrainable(is_pipeline: bool = False) -> InputError:
    trained = f"Name a trained one with {option('component')}. Otherwise, " * is_pipeline
    return InputError(
        f"this {'component' if is_pipeline else 'tagger'} has no weights to retrain. {trained}"
        f"{option('into', 'fast')} or {option('into', 'judge')} makes a new model from it, and "
        f"`tag` with {option('correct', True)} writes better tags."
    )

"""Find the trainer for a model and the kind of student that is wanted."""

from seqrisk._base.errors import InputError, option
from seqrisk.adaptation.trainers.linear import LinearTrainer, NewCRFTrainer
from seqrisk.adaptation.trainers.panel import PanelTrainer
from seqrisk.adaptation.trainers.protocol import Trainable
from seqrisk.adaptation.trainers.spacy import SpacyTrainer
from seqrisk.adaptation.trainers.transformers import TransformersTrainer
from seqrisk.judge.model import PanelModel
from seqrisk.taggers.adapters.spacy import Recogniser, Softmax, SpacyTagger
from seqrisk.taggers.adapters.transformers import TransformersTagger
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.protocol import Tagger

KINDS = ("same", "crf", "judge")


def trainer_for(model: Tagger, into: str, layers: int | None = None) -> Trainable:
    if into not in KINDS:
        raise InputError(f"{option('into')} is one of {', '.join(KINDS)}, not {into!r}.")
    if into == "same" and isinstance(model, TransformersTagger):
        if layers is not None and (type(layers) is not int or layers < 1):
            raise InputError(f"{option('layers')} is a whole number from 1 up, not {layers!r}.")
        return TransformersTrainer(model, layers)
    if layers is not None:
        raise InputError(f"{option('layers')} is for fine-tuning a transformer; leave it out.")
    if into == "judge" or (into == "same" and isinstance(model, PanelModel)):
        return PanelTrainer()
    if isinstance(model, CRF) or (into == "same" and isinstance(model, HMM)):
        return LinearTrainer(model)
    if into == "crf":
        return NewCRFTrainer()
    if isinstance(model, Softmax | Recogniser):
        return SpacyTrainer(model)
    raise untrainable(isinstance(model, SpacyTagger))


def untrainable(is_pipeline: bool = False) -> InputError:
    trained = f"Name a trained one with {option('component')}. Otherwise, " * is_pipeline
    return InputError(
        f"this {'component' if is_pipeline else 'tagger'} has no weights to retrain. {trained}"
        f"{option('into', 'judge')} or {option('into', 'crf')} makes a new model from it, and "
        f"`tag` with {option('correct', True)} writes better tags."
    )

"""`adapt`: open the model, the text and any labels, and run the adaptation on them."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from seqrisk._base.errors import InputError, option
from seqrisk._base.types import FilePath
from seqrisk.adaptation import loop, teachers
from seqrisk.adaptation.certifying import Supervision
from seqrisk.adaptation.trainers import trainer_for, untrainable
from seqrisk.api.inputs import Options, open_inputs, open_models, warn_of_features
from seqrisk.io.sources import Source

_MOST_FOLDS = 20


def adapt(
    model: Any,
    text: Source,
    *,
    method: str = "auto",
    into: str = "same",
    labels: Source | None = None,
    hold_out: float | None = None,
    folds: int | None = None,
    max_dev_loss: float | None = None,
    layers: int | None = None,
    output: FilePath | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return a tagger trained for `text`, without reading any labels found there.

    Its `.report` says what changed, and `.save(path)` writes it. If harm is expected, it has the
    original's weights, and `.report.adapted` is false. `model` itself is never changed.

    Args:
        model: anything that `seqrisk.load` accepts.
        method: "auto", "judge", "moments", "co-training", "self-training" or "baum-welch".
        into: "same" retrains a CRF, an HMM, a spaCy component or a transformer. For any model,
            "fast" makes a small network that needs neither torch nor the encoder, "crf" a CRF, and
            "judge" makes the panel a model of its own.
        labels: labels for some of the text: a filled-in `sample`, or labelled sentences.
        hold_out: the share of `labels` to keep back, for `.report.gain` and for `estimate`.
        folds: learn all the `labels`, and find `.report.gain` from so many further trainings.
        max_dev_loss: how far accuracy on `dev` may fall: by default 0.003, and 0.02 with labels.
        layers: how many of a transformer's top layers learn; by default 2, and all on a GPU.
        output: also save the model there. A place that cannot take it is refused at once.
        **options: `features`, `train`, `dev`, `encoder` and the others of `Options`.
    """
    if into == "same" and isinstance(model, str) and model.startswith("predictions:"):
        raise untrainable()  # Without reading them, which is slow.
    models = open_models(model, options, remember=True)
    trainer = trainer_for(models.tagger, into, layers)
    if output is not None:
        trainer.check_output(Path(output))
    teachers.check(method, trainer)
    if max_dev_loss is not None and not 0 <= max_dev_loss <= 1:
        raise InputError(f"max_dev_loss is a share from 0 to 1, such as 0.003, not {max_dev_loss}.")
    if hold_out is not None and (labels is None or not 0 < hold_out < 1):
        raise InputError("what is held out is a share of the labels, such as 0.5; give both.")
    if folds is not None:
        if labels is None or type(folds) is not int or not 2 <= folds <= _MOST_FOLDS:
            raise InputError(
                f"{option('folds')} is a whole number from 2 to {_MOST_FOLDS}, such as 5, and "
                f"needs {option('labels')}."
            )
        if hold_out is not None:
            raise InputError(f"give either {option('folds')} or {option('hold_out')}, not both.")
    # A teacher gains more from all of train than from a twin.
    evidence = replace(open_inputs(models, text, options), may_split=False)
    warn_of_features(evidence)
    given = None if labels is None else Supervision.of(labels, hold_out, evidence, options, folds)
    adapted = loop.adapt(evidence, trainer, method, given, max_dev_loss)
    if output is not None:
        adapted.save(output)
    return adapted

"""`sample`: choose what is most worth labelling."""

from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from seqrisk._base.errors import InputError, option, warn
from seqrisk.api.inputs import Options, open_inputs, open_models, warn_of_features
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.io.sources import Source
from seqrisk.labelling.forecast import Forecaster
from seqrisk.labelling.labels import Labels, is_labelled
from seqrisk.labelling.reading import read_labels
from seqrisk.labelling.request import Request
from seqrisk.labelling.rounds import by_round
from seqrisk.labelling.selection import Budget, draw


def sample(
    model: Any,
    text: Source,
    *,
    budget: int | None = None,
    sentences: int | None = None,
    unit: Literal["sentence", "token"] = "sentence",
    suggest: bool = True,
    labels: Source | None = None,
    **options: Unpack[Options],
) -> Request:
    """Choose what is most worth labelling. `.save("to_label.csv")` writes the file to fill in.

    Args:
        model: anything that `seqrisk.load` accepts.
        text: a `Corpus`, one or more `Path`s, or an iterable of word lists.
        budget: the most tokens to ask for.
        sentences: instead of a budget in tokens, the number of sentences.
        unit: whole sentences, or single tokens in context, which need fewer labels but cannot
            measure entities.
        suggest: show the tagger's tags beside the empty answers.
        labels: earlier answers to continue. Nothing that is labelled there is asked for again.
        **options: `features`, `train`, `dev` and the others of `Options`.
    """
    wanted = _budget(budget, sentences, unit)
    evidence = open_inputs(open_models(model, options), text, options)
    warn_of_features(evidence)
    if unit == "token" and is_entity_tagset(evidence.tagger.tags):
        raise InputError("single tokens cannot tell whether an entity is right; sample sentences.")
    earlier = Labels([])
    if labels is not None:
        given = read_labels(labels, evidence, options)
        earlier = Labels(by_round(given))
        if unit == "sentence" and not is_labelled(earlier.corpus).all():
            raise InputError("the earlier labels are of single tokens; continue with that unit.")
    request = draw(evidence, _forecaster(evidence), wanted, earlier)
    if suggest:
        return request
    return replace(request, items=[replace(item, suggested=None) for item in request.items])


def _budget(tokens: int | None, sentences: int | None, unit: str) -> Budget:
    if unit not in ("sentence", "token"):
        raise InputError(f"the unit must be 'sentence' or 'token', not {unit!r}.")
    if (tokens is None) == (sentences is None):
        raise InputError(f"give either {option('sentences')} or a {option('budget')} in tokens.")
    if sentences is not None and unit == "token":
        raise InputError(f"single tokens are counted by {option('budget')}, and not in sentences.")
    size, what = (tokens, "tokens, such as 500") if sentences is None else (sentences, "sentences")
    if not isinstance(size, int | np.integer) or size < 1:
        raise InputError(f"the budget is a whole number of {what}; it is {size!r}.")
    if sentences is not None:
        return Budget(int(size), "sentences")
    return Budget(int(size), "single tokens" if unit == "token" else "tokens")


def _forecaster(evidence: Evidence) -> Forecaster:
    if evidence.train is None and evidence.dev is None and not evidence.judges:
        warn(
            f"without {option('train')} or {option('dev')}, the choice rests on the tagger's own "
            "confidence."
        )
        return Forecaster(evidence.tagger, None, evidence.conventions)
    from seqrisk import judge

    return Forecaster(evidence.tagger, judge.fit(evidence), evidence.conventions)

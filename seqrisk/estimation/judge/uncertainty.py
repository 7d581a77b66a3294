"""How wide the judge's intervals are. The constants come from its errors over public shifts."""

from dataclasses import replace

from seqrisk.estimation.intervals import ErrorModel, positive_interval, share_interval
from seqrisk.estimation.judge.calibration import Calibration
from seqrisk.estimation.judge.conclusion import Conclusion, OldDomain
from seqrisk.estimation.result import Metric
from seqrisk.estimation.shift import Profile

# For a judge with full authority, and for one with none.
_TAG_ERRORS = {
    "accuracy": (ErrorModel(0.0028, 0.084), ErrorModel(0.011, 0.2)),
    "log_loss": (ErrorModel(0.02, 0.2), ErrorModel(0.05, 0.4)),
}
_ENTITY_ERRORS = {
    "f1": (ErrorModel(0.033, 0.02), ErrorModel(0.1, 0.05)),
    "precision": (ErrorModel(0.043, 0.02), ErrorModel(0.13, 0.05)),
    "recall": (ErrorModel(0.033, 0.02), ErrorModel(0.1, 0.05)),
    "accuracy": (ErrorModel(0.005, 0.1), ErrorModel(0.012, 0.2)),
    "log_loss": (ErrorModel(0.035, 0.2), ErrorModel(0.05, 0.4)),
}
_AT_HOME = 0.4  # The part of its own error that remains on text like dev.
_WIDER = {"train": 1.5, "none": 1.5}
_PUPIL_FLATTERY = {"accuracy": 0.08, "f1": 0.3, "precision": 0.3, "recall": 0.3}


def interval(
    name: str, final: Conclusion, how: Calibration, old: OldDomain, new: Profile, level: float
) -> Metric:
    """Add up the variances of sampling the text, of sampling dev, and of the method itself."""
    counts = final.counts
    value = float(final.loss if name == "log_loss" else getattr(counts, name))
    models = (_ENTITY_ERRORS if final.types else _TAG_ERRORS)[name]
    least, most = (model.deviation(value, old.metrics.get(name, value)) for model in models)
    own = most + how.authority**3 * (least - most)  # Even a slightly weaker judge errs much more.
    own *= (_AT_HOME + (1 - _AT_HOME) * old.remoteness(new)) * _WIDER.get(old.tier, 1)
    deviation = (own**2 + old.variances.get(name, 0.0)) ** 0.5
    if name == "log_loss":
        return positive_interval(value, deviation, level)
    metric = share_interval(value, deviation, float(counts.trials(name)), level)
    return replace(metric, low=max(0.0, metric.low - how.pupil * _PUPIL_FLATTERY[name]))

"""Results written out by hand, in which every string from a user's files can be chosen."""

from seqrisk.estimation.result import (
    Caveat,
    Check,
    ClassRow,
    Confusion,
    Doubt,
    Metric,
    Result,
    Slice,
    WordCost,
)


def bare(value=0.86, trust="ok", **fields):
    warnings = [] if trust == "ok" else [Caveat("casing-differs", "The casing differs.", trust)]
    metrics = {"accuracy": Metric(value, max(0, value - 0.02), min(1, value + 0.02))}
    return Result("judge", 2000, 0.9, "empirical", metrics, warnings, **fields)


def full(word="walks"):
    """A result with every table, and `word` wherever a user's text can appear."""
    metric = Metric(0.86, 0.84, 0.88)
    row = ClassRow(word, 100, 90.5, 80.25, 0.8025, 0.887, 0.842)
    return Result(
        "judge",
        2000,
        0.9,
        "empirical",
        {"accuracy": metric, "log_loss": Metric(0.4, 0.3, 0.5)},
        [Caveat("casing-differs", f"Words such as {word} are new.")],
        reason=f"Chosen for {word}.",
        dev={"accuracy": 0.95, "log_loss": 0.2},
        per_tag=[row],
        per_type=[row],
        confusion=Confusion(["NOUN", word], [[900, 40.5], [7, 80.25]]),
        likely_errors=[
            Doubt(["The", "dog", word, "home"], 2, 3, "NOUN", word, 0.93),
            Doubt(["Light", "rain", "fell"], 0, 1, "VERB", "ADJ", 0.71),
        ],
        likely_missed=[Doubt([word, "reached", "San", "Remo"], 2, 4, "O", "LOC", 0.8)],
        costly_words=[WordCost(word, 30, 12.5, word, "VERB")],
        sliced_by=word,
        slices=[Slice(word, 1200, {"accuracy": metric}, "caution", ["casing-differs"])],
        checks=[Check("fail-under accuracy=0.9", False, "accuracy is 86.00%, which is under 90%.")],
        provenance={"version": "0.1.0", "model": "ab12", "input": "cd34", "seed": 0},
        diagnostics={word: [word, 0.123456789]},
    )

"""`seqrisk demo`."""

import click

import seqrisk
from seqrisk.cli import options
from seqrisk.cli.output import print_json

_TAGS = 5
_TOKENS = {"train": 30_000, "dev": 10_000, "new": 100_000}


@click.command("demo")
@options.seed
@options.as_json
def command(seed: int, as_json: bool) -> None:
    """See it work, on generated text whose truth is known."""
    import numpy as np

    from seqrisk.datasets.synthetic import hmm_domains
    from seqrisk.report import terminal

    rng = np.random.default_rng(seed)
    old, new = hmm_domains(_TAGS, rng)
    train, dev = old.sample(_TOKENS["train"], rng), old.sample(_TOKENS["dev"], rng)
    labelled = new.sample(_TOKENS["new"], rng)
    model, text = seqrisk.HMM.fit(train), labelled.without_tags()

    estimate = seqrisk.estimate(model, text, dev=dev, seed=seed)
    results = {
        "score on dev": seqrisk.estimate(model, text, dev=dev, method="dev"),
        "tagger's confidence": seqrisk.estimate(model, text, dev=dev, method="confidence"),
        "seqrisk's estimate": estimate,
        "the truth": seqrisk.score(model, labelled),
    }
    if as_json:
        keys = ("dev", "confidence", "estimate", "truth")
        print_json({key: r.to_dict() for key, r in zip(keys, results.values(), strict=True)})
        return
    accuracy = {name: result.metrics["accuracy"].value for name, result in results.items()}
    truth = accuracy.pop("the truth")
    rows = [[name, f"{x:.1%}", f"{100 * (x - truth):+.1f}"] for name, x in accuracy.items()]
    rows.append(["the truth", f"{truth:.1%}", ""])
    terminal.show(
        "A tagger trained on generated text meets a new domain, whose labels are hidden.",
        *terminal.result_parts(estimate),
        "Now the labels are revealed.",
        terminal.table(["", "accuracy>", "off by>"], rows),
    )

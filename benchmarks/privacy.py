"""Measure what it costs an adapted CRF to hold no word that is rare in the new text.

python -m benchmarks.privacy .cache/corpora/shifts.json
"""

import argparse
import json
import warnings
from pathlib import Path
from unittest.mock import patch

import seqrisk
from seqrisk.adaptation.trainers import retraining
from seqrisk.corpus.text import Text

TRAIN_TOKENS, OTHER_TOKENS = 40_000, 10_000


def sample(root: Path, names: list[str] | str, tokens: int) -> seqrisk.Corpus:
    paths = [root / name for name in ([names] if isinstance(names, str) else names)]
    return Text.of(seqrisk.read(paths)).sample(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=Path, help="Each source's first target is adapted to.")
    root = (shifts := parser.parse_args().shifts).parent
    warnings.simplefilter("ignore")
    print("|Target|Metric|Original|With every word|As shipped|\n|-|-|-|-|-|")
    for source in json.loads(shifts.read_text()):
        train = sample(root, source["train"], TRAIN_TOKENS)
        target = next(iter(source["targets"]))
        text, models = sample(root, target, OTHER_TOKENS), [seqrisk.train(train)]
        for least in 1, retraining.LEAST_SENTENCES:
            with patch.object(retraining, "LEAST_SENTENCES", least):
                models.append(seqrisk.adapt(models[0], text, train=train, method="judge"))
        scores = [seqrisk.score(model, text).metrics for model in models]
        metric = "f1" if "f1" in scores[0] else "accuracy"
        figures = "|".join(f"{100 * found[metric].value:.1f}" for found in scores)
        print(f"|{target}|{metric}|{figures}|", flush=True)


if __name__ == "__main__":
    main()

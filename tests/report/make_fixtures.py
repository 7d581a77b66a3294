"""Write fixtures of the current format versions: python -m tests.report.make_fixtures NAME...

A fixture of a released version is never written again. A new version gets new files.
"""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import seqrisk
from seqrisk.api import saved
from seqrisk.estimation import result
from seqrisk.monitoring import history
from tests import toy
from tests.report.samples import bare, full

FOLDER = Path(__file__).parents[1] / "fixtures" / "monitoring"
MODEL = FOLDER / "tagger.seqrisk"
METHODS = ("judge", "atc", "dev")


def make(name):
    train, dev = toy.corpus(200, seed=1), toy.corpus(200, seed=2)
    if name == "tagger":
        seqrisk.HMM.fit(train).save(MODEL)
    elif name == "result":
        text = json.dumps(full().to_dict(), indent=1)
        (FOLDER / f"result-v{result.SCHEMA}.json").write_text(text + "\n")
    elif name == "history":
        path = FOLDER / f"history-v{history.VERSION}.jsonl"
        path.unlink(missing_ok=True)
        for day, run in enumerate([bare(0.94), full()], 1):
            time = datetime(2026, 3, day, 2, 30, tzinfo=UTC)
            seqrisk.append_history(path, run, name=f"day{day}.txt", time=time)
    elif name == "history-composition":
        path = FOLDER / f"history-v{history.VERSION}-composition.jsonl"
        path.unlink(missing_ok=True)
        seqrisk.estimate(MODEL, dev, train=train, method="judge", history=path, time="2026-03-01")
    else:
        path = FOLDER / f"{name}-v{saved.VERSION}.estimator"
        given = {"train": train, "dev": dev, "ignore_tags": ["PUNCT"]}
        seqrisk.estimate(MODEL, dev, method=name, save_estimator=path, **given)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        make(name)

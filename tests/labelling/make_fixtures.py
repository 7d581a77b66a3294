"""Write the fixture of the current policy format: python -m tests.labelling.make_fixtures

A fixture of a released version is never written again. A new version gets new files.
"""

import json
from pathlib import Path

import seqrisk
from seqrisk.api.calibrate import VERSION
from tests.labelling.names import text_with_names

FOLDER = Path(__file__).parents[1] / "fixtures" / "policies"
MODEL, TEXT = FOLDER / "tagger.seqrisk", FOLDER / "text.conll.xz"


def make():
    train, dev = text_with_names(150, 0, new=False), text_with_names(80, 1, new=False)
    if not MODEL.exists():
        FOLDER.mkdir()
        seqrisk.CRF.fit(train, iterations=30).save(MODEL)
        seqrisk.write(text_with_names(100, 3), TEXT)
    sample, path = text_with_names(200, 2), FOLDER / f"policy-v{VERSION}.seqrisk"
    targets = {"recall": {"PER": 0.85}, "precision": {"LOC": 0.6}, "match": "overlap"}
    policy = seqrisk.calibrate(MODEL, sample, labels=sample, train=train, dev=dev, **targets)
    policy.save(path)
    tags = [" ".join(row) for row in seqrisk.tag(MODEL, TEXT, policy=path).tags()]
    path.with_suffix(".json").write_text(
        json.dumps({"policy": policy.to_dict(), "tags": tags}) + "\n"
    )


if __name__ == "__main__":
    make()

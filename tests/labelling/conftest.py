import csv
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

import seqrisk
from tests import toy


@dataclass
class Job:
    """A tagger, a text, and someone who knows the text's true tags."""

    model: object
    gold: seqrisk.Corpus
    folder: Path

    def sample(self, name="request.csv", budget=200, **options):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*own confidence")
            request = seqrisk.sample(self.model, self.gold, budget=budget, **options)
        request.save(self.folder / name)
        return request

    def truth(self, words):
        return self._truths[tuple(words)]

    @cached_property
    def _truths(self):
        return dict(zip(map(tuple, self.gold), self.gold.tags(), strict=True))

    def rows(self, **options):
        """Return a request's rows, filled in."""
        request = self.sample(**options)
        with (self.folder / "request.csv").open(encoding="utf-8-sig", newline="") as stream:
            rows = list(csv.DictReader(stream))
        truths = [self.truth(item.words) for item in request.items]
        return [{**r, "tag": truths[int(r["item"]) - 1][int(r["position"]) - 1]} for r in rows]

    def write(self, rows, name="filled.csv", encoding="utf-8", **dialect):
        with (self.folder / name).open("w", encoding=encoding, errors="replace", newline="") as out:
            writer = csv.DictWriter(out, list(rows[0]), **dialect)
            writer.writeheader()
            writer.writerows(rows)
        return self.folder / name

    def estimate(self, labels, **options):
        options.setdefault("method", "confidence")  # Training a judge each time would be slow.
        return seqrisk.estimate(self.model, self.gold, labels=labels, **options)

    def answers(self, name, **options):
        """Return the file of a request that has been filled in."""
        return self.write(self.rows(**options), name)

    def result(self, rows, **options):
        return self.estimate(self.write(rows), **options)


def _setting(entities):
    model = seqrisk.HMM.fit(toy.corpus(150, seed=1, entities=entities))
    noisy = toy.corpus(700, seed=2, noise=0.3, entities=entities)
    # Equal sentences get equal tags, so that a request can be answered from its words.
    tags = dict(zip(map(tuple, noisy), noisy.tags(), strict=True))
    return model, seqrisk.Corpus.from_sentences(noisy, [tags[tuple(words)] for words in noisy])


@pytest.fixture(scope="session")
def settings():
    return {entities: _setting(entities) for entities in (False, True)}


@pytest.fixture
def pos(settings, tmp_path):
    return Job(*settings[False], tmp_path)


@pytest.fixture
def ner(settings, tmp_path):
    return Job(*settings[True], tmp_path)

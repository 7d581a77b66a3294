"""Other libraries' models for the tests, and what every adapter must do."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from seqrisk.taggers.protocol import Tagger
from tests import toy


def assert_keeps_the_protocol(tagger, text):
    """Threads, pickling and batching change neither the output nor the fingerprint."""
    assert isinstance(tagger, Tagger)
    fingerprint, whole = tagger.fingerprint, tagger.run(text)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(tagger.run, text.batches(text.n_tokens // 8)))
    assert np.concatenate([part.best for part in parts]).tolist() == whole.best.tolist()
    if whole.probabilities is not None:
        joined = np.concatenate([part.probabilities for part in parts])
        np.testing.assert_allclose(joined, whole.probabilities, atol=1e-4)
        np.testing.assert_allclose(joined.sum(axis=1), 1, atol=1e-6)
    copy = pickle.loads(pickle.dumps(tagger))
    assert copy.run(text).best.tolist() == whole.best.tolist()
    assert (copy.tags, copy.fingerprint) == (tagger.tags, fingerprint)


def names(tagger, text):
    """Return each sentence's predicted tags."""
    return text.with_tags(tagger.tags, tagger.run(text).best).tags()


def english_pipeline():
    """Return what `spacy.load` needs to open en_core_web_sm."""
    spacy = pytest.importorskip("spacy")
    folder = Path(__file__).parents[1] / ".cache" / "en_core_web_sm"
    if not folder.is_dir() and not spacy.util.is_package("en_core_web_sm"):
        pytest.skip("needs en_core_web_sm: run .ci/models")
    return str(folder) if folder.is_dir() else "en_core_web_sm"


def toy_pipeline():
    """Return a new copy of a small pipeline that is trained on the toy language."""
    pytest.importorskip("spacy")
    return pickle.loads(_trained_pipeline())


@cache
def _trained_pipeline():
    import spacy
    from spacy.tokens import Doc
    from spacy.training import Example, iob_to_biluo

    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    small = {"model": {"tok2vec": _ENCODER}}
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("morphologizer", config=small)
    nlp.add_pipe("ner", config=small)
    examples = []
    for words, tags in toy.tagged(150, seed=9):
        morphs = ["Number=Plur" if word.endswith("s") else "" for word in words]
        gold = {"pos": tags, "morphs": morphs, "entities": iob_to_biluo(toy.as_entities(tags))}
        examples.append(Example.from_dict(Doc(nlp.vocab, words), gold))
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.01
    for batch in spacy.util.minibatch(examples * 3, 30):
        nlp.update(batch, sgd=optimizer)
    return pickle.dumps(nlp)


_ENCODER = {
    "@architectures": "spacy.HashEmbedCNN.v2",
    "width": 16,
    "depth": 1,
    "embed_size": 200,
    "window_size": 1,
    "maxout_pieces": 2,
    "subword_features": False,
    "pretrained_vectors": None,
}

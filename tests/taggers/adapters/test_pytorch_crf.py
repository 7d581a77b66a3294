import numpy as np
import pytest

import seqrisk
from seqrisk import InputError, chain
from tests import toy
from tests.foreign import assert_keeps_the_protocol

pytestmark = pytest.mark.slow

TAGS = list(toy.WORDS)


class Emissions:
    def __init__(self, network):
        self.network = network

    def __call__(self, words):
        import torch

        return self.network(torch.tensor([[sum(word.encode()) % 50] for word in words]))


@pytest.fixture
def model():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = pytest.importorskip("torchcrf").CRF(len(TAGS))
    for weights in layer.parameters():
        torch.nn.init.normal_(weights)
    return layer, Emissions(torch.nn.Embedding(50, len(TAGS)))


def test_paths_and_likelihoods_are_the_layers(model):
    import torch

    (layer, emissions), text = model, toy.corpus(30)
    tagger = seqrisk.load(layer, features=emissions, tags=TAGS)
    tagging, gold = tagger.run(text), text.tags_in(TAGS)
    assert text.split(tagging.best.tolist()) == [layer.decode(emissions(ws))[0] for ws in text]
    expected = [
        layer(emissions(words), torch.tensor(tags).long()[:, None]).item()
        for words, tags in zip(text, text.split(gold), strict=True)
    ]
    np.testing.assert_allclose(chain.log_likelihood(tagging.chain, gold), expected, atol=1e-4)
    assert_keeps_the_protocol(tagger, text)


def test_the_fingerprint_follows_layer_and_network(model):
    layer, emissions = model
    seen = []
    for weights in (None, None, layer.end_transitions, emissions.network.weight):
        if weights is not None:
            weights.data += 0.1
        seen.append(seqrisk.load(layer, features=emissions, tags=TAGS).fingerprint)
    assert seen[0] == seen[1]
    assert len(set(seen)) == 3


def test_refusals(model):
    layer, emissions = model
    with pytest.raises(InputError, match="only transitions"):
        seqrisk.load(layer, tags=TAGS)
    with pytest.raises(InputError, match="name the layer's 6 tags"):
        seqrisk.load(layer, features=emissions)
    with pytest.raises(InputError, match=r"shape \(6, 2\), not \(2, 6\)"):
        seqrisk.tag(layer, [["a", "b"]], features=lambda words: np.ones((6, 2)), tags=TAGS)
    with pytest.raises(InputError, match=r"failed on 'a b' \(KeyError"):
        seqrisk.tag(layer, [["a", "b"]], features=lambda words: {}[words[0]], tags=TAGS)


def test_a_network_that_was_left_in_training_mode_runs_without_dropout():
    torch, crf = pytest.importorskip("torch"), pytest.importorskip("torchcrf")
    network = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Dropout(0.5))

    def emissions(words):
        return network(torch.ones(len(words), 1))

    tagger = seqrisk.load(crf.CRF(2), features=emissions, tags=["A", "B"])
    unary = tagger.run(seqrisk.Corpus.from_sentences([["a"] * 50])).chain.unary
    assert all(module.training for module in network.modules())
    network.eval()
    np.testing.assert_allclose(unary, emissions(["a"] * 50).detach())

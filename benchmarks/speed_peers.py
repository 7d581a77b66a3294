"""Forward-backward in other libraries, each called in its fastest way: seconds and marginals."""

import time
from itertools import pairwise
from typing import Any

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.chain import Chain

_TORCH_BATCH = 256


def hmmlearn(scores: Chain) -> tuple[float, Floats]:
    """Its compiled scaling kernels, without the checks of the public methods."""
    from hmmlearn import _hmmc

    began = time.process_time()
    emit, step, start = np.exp(scores.unary), np.exp(scores.transition), np.exp(scores.start)
    products = np.empty_like(emit)
    for first, stop in pairwise(scores.offsets.tolist()):
        _, forward, scale = _hmmc.forward_scaling(start, step, emit[first:stop])
        products[first:stop] = forward * _hmmc.backward_scaling(
            start, step, emit[first:stop], scale
        )
    products /= products.sum(axis=1, keepdims=True)
    return time.process_time() - began, products


def pytorch_crf(scores: Chain) -> tuple[float, Floats]:
    """The gradient of log Z, on padded batches of similar lengths. Padding is not timed."""
    import torch
    from torchcrf import CRF

    torch.set_num_threads(1)
    crf = CRF(len(scores.start)).double().requires_grad_(False)
    crf.transitions.copy_(torch.tensor(scores.transition))
    crf.start_transitions.copy_(torch.tensor(scores.start))
    crf.end_transitions.copy_(torch.tensor(scores.end))
    lengths, marginals, seconds = np.diff(scores.offsets), np.empty_like(scores.unary), 0.0
    for chosen in np.array_split(np.argsort(lengths), 1 + len(lengths) // _TORCH_BATCH):
        steps = np.arange(lengths[chosen].max())[:, None]
        mask = steps < lengths[chosen]
        rows = (scores.offsets[chosen] + steps) * mask
        emissions = torch.tensor(scores.unary[rows], requires_grad=True)
        began = time.process_time()
        crf._compute_normalizer(emissions, torch.tensor(mask)).sum().backward()
        seconds += time.process_time() - began
        marginals[rows[mask]] = emissions.grad.numpy()[mask]
    return seconds, marginals


def crfsuite(crf: Any, sentences: list[Any]) -> tuple[float, Floats]:
    """`set` computes the scores, and the first `marginal` after it runs both passes: time that."""
    tagger, tags, rows, seconds = crf.tagger_, crf.classes_, [], 0.0
    for items in sentences:
        tagger.set(items)
        began = time.process_time()
        tagger.marginal(tags[0], 0)
        seconds += time.process_time() - began
        rows += [[tagger.marginal(tag, t) for tag in tags] for t in range(len(items))]
    return seconds, np.array(rows)


def dict_features(words: list[str]) -> list[dict[str, Any]]:
    """Features in the style that sklearn-crfsuite's users write."""
    padded = ["<s>", *words, "</s>"]
    return [
        {
            "bias": 1.0,
            "lower": word.lower(),
            "suffix3": word[-3:],
            "suffix2": word[-2:],
            "upper": word.isupper(),
            "title": word.istitle(),
            "digit": word.isdigit(),
            "-1:lower": before.lower(),
            "-1:title": before.istitle(),
            "+1:lower": after.lower(),
            "+1:title": after.istitle(),
        }
        for before, word, after in zip(padded, words, padded[2:], strict=False)
    ]


def nested_features(words: list[str]) -> list[dict[str, Any]]:
    """Features in usaddress's style, with each neighbour's in a dict of their own."""
    own = [{"lower": word.lower(), "suffix": word[-3:], "title": word.istitle()} for word in words]
    padded = [{}, *own, {}]
    return [
        {**item, "previous": before, "next": after}
        for before, item, after in zip(padded, own, padded[2:], strict=False)
    ]

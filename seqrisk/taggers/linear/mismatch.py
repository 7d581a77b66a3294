"""Notice a feature function that has the model's keys but other values, without any labels.

New text has new values too, so the signs are those that a change of domain does not give. The
limits are measured in docs/benchmarks/estimation.md.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import BATCH_TOKENS
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.items import ItemFeatures

_LEAST_TOKENS, _SAMPLE_TOKENS = 500, 10_000
_FEW, _MANY = 15, 200  # Distinct values or words. With few, nothing is said.
_RARELY = 0.05
_ALL, _MOST = 0.99, 0.9


def mismatch(model: CRF, text: Corpus, train: Corpus | None = None) -> str | None:
    """Describe the signs that the model's features for this text are not those it learned."""
    if not isinstance(features := model.features, ItemFeatures):
        return None
    sample = next(text.batches(_SAMPLE_TOKENS))
    given = features.by_key(sample)
    learned = _by_key(model.attributes, given)
    signs = {key: _sign(given[key], learned[key], sample) for key in given if learned[key]}
    if train is not None and not model.lineage:
        signs |= {k: sign for k, sign in _lost(features, learned, train) if not signs.get(k)}
    if not (keys := [key for key, sign in signs.items() if sign]):
        return None
    key = max(keys, key=lambda key: len(learned[key]))
    others = ", ".join(repr(other[:-1]) for other in keys if other != key)
    examples = [name for name, _ in given[key].most_common()]
    examples.sort(key=learned[key].__contains__)
    return (
        f"The features do not look like those that the model was trained on. For {key[:-1]!r}, "
        f"{signs[key]}: it gives {examples[:3]}, and the model has "
        f"{list(islice((name for name in learned[key] if name not in given[key]), 3))}. "
        + (f"Likewise for {others}. " if others else "")
        + "Use the very function that made the training items, on tokens of the same kind."
    )


def _by_key(attributes: Sequence[str], keys: Collection[str]) -> dict[str, dict[str, None]]:
    """Put each attribute under the longest key that it starts with, or that is its whole name."""
    ordered = sorted(attributes)
    owners: dict[str, str] = {}
    for key in sorted(keys, key=len):
        after = key[:-1] + chr(ord(key[-1]) + 1)
        names = ordered[bisect_left(ordered, key) : bisect_left(ordered, after)]
        owners |= dict.fromkeys([*names, key[:-1]], key)
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for name in attributes:
        if name in owners:
            found[owners[name]][name] = None
    return found


def _sign(given: Counter[str], learned: Mapping[str, None], sample: Corpus) -> str | None:
    """Compare one key's attributes. That of a number is the bare key, and so the shortest."""
    known = sum(name in learned for name in given)
    if not known and {f"{next(iter(learned))}:{value}" for value in (True, False)} & given.keys():
        return "the function gives a string where the model has a bool"
    possible = min(len(learned), len(sample.vocabulary))
    if possible < _FEW or 2 * given.total() < sample.n_tokens:
        return None
    if _are_longer(given, learned):
        return "the function's values are longer"
    if sample.n_tokens < _LEAST_TOKENS:
        return None
    if _are_longer(learned, given):
        return "the function's values are shorter"
    if known < max(2, _RARELY * possible):
        return f"the function gives only {known} of the model's {len(learned):,} values"
    return None


def _are_longer(names: Collection[str], others: Collection[str]) -> bool:
    longest = max(map(len, others))
    return 2 * sum(len(name) > longest for name in names) > len(names)


def _lost(
    features: ItemFeatures, learned: Mapping[str, Mapping[str, None]], train: Corpus
) -> Iterator[tuple[str, str]]:
    """A model's own training text gives all its attributes. One large key shows that it is that."""
    found: set[str] = set()
    try:
        for batch in train.batches(BATCH_TOKENS):
            found.update(*features.by_key(batch).values())
    except InputError:  # The judge reads only the words of this text, so it may lack the rest.
        return
    shares = {
        key: len(found & names.keys()) / len(names)
        for key, names in learned.items()
        if len(names) >= _FEW
    }
    proof = max((len(learned[key]) for key, share in shares.items() if share >= _ALL), default=0)
    for key, share in shares.items():
        size = len(learned[key])
        if share < min(_MOST, 1 - _FEW / size) and proof >= max(_MANY, size / 3):
            yield key, f"the training text gives only {share:.0%} of the model's values"

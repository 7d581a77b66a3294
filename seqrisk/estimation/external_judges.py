"""Open the taggers that a user puts on the panel, and see that they can speak of the same tags."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from seqrisk._base.errors import InputError
from seqrisk._base.naming import option
from seqrisk.loading import Loading, as_tagger
from seqrisk.panel.external import shared
from seqrisk.taggers.adapters.spacy import SpacyTagger, components
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.items import ItemFeatures
from seqrisk.taggers.protocol import Tagger

_LEAST_SHARED = 0.25  # Penn and Universal tags have less in common.


def open_judges(given: Any, **loading: Unpack[Loading]) -> dict[str, list[Tagger]]:
    """Return by name the taggers that each model offers: a spaCy pipeline has several."""
    if not isinstance(given, Mapping):
        models = enumerate(given if isinstance(given, list | tuple) else [given], 1)
        given = {str(m) if isinstance(m, str | os.PathLike) else f"judge {n}": m for n, m in models}
    opened = {}
    for name, model in given.items():
        tagger = as_tagger(model, **loading)
        opened[name] = [tagger]
        if isinstance(tagger, SpacyTagger) and not isinstance(model, SpacyTagger):
            opened[name] = [as_tagger(component, **loading) for component in components(tagger)]
    return opened


def lacks_features(tagger: Tagger) -> bool:
    """Tell whether it is a CRF that waits for the user's feature function."""
    features = tagger.features if isinstance(tagger, CRF) else None
    return isinstance(features, ItemFeatures) and features.function is None


def fitting_best(
    name: str, offered: list[Tagger], seen: Callable[[Tagger], Tagger], tagger: Tagger
) -> Tagger:
    """Return the one whose tags, as they are `seen` through the tag map, are most like its."""
    judge = max(map(seen, offered), key=lambda judge: shared(judge.tags, tagger.tags))
    if shared(judge.tags, tagger.tags) < _LEAST_SHARED:
        ours, theirs = (" ".join(sorted(t.tags)[:8]) for t in (tagger, judge))
        raise InputError(
            f"the tagger and the judge {name} use different tags, such as {ours} against "
            f"{theirs}. Map one set onto the other with {option('tag_map')}."
        )
    return judge

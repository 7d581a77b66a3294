"""How a CRF sees a batch: built-in templates, a user's function, or real-valued columns."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from operator import attrgetter
from typing import Any, Protocol, TypeAlias

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.linear.design import Attributes, Design
from seqrisk.taggers.linear.items import ItemFeatures
from seqrisk.taggers.linear.templates import WordFeatures

FeatureChoice: TypeAlias = str | Callable[[list[Any]], Sequence[Any]] | None


class Features(Protocol):
    @property
    def name(self) -> str:
        """What to pass as `features` to get these again."""

    @property
    def local(self) -> bool | None:
        """Whether a token's attributes depend on that token alone; None if unknown."""

    def design(self, batch: Corpus, attributes: Attributes) -> Design: ...


@dataclass(frozen=True, slots=True)
class DenseFeatures:
    """The columns of `Corpus.dense`, named "0", "1" and so on, and then "bias"."""

    name: str = "dense"
    local: bool = True

    def design(self, batch: Corpus, attributes: Attributes) -> Design:
        if batch.dense is None:
            raise InputError(
                "this CRF reads a row of numbers for each token; give them under the JSONL key "
                '"features", or through Corpus.from_arrays.'
            )
        width = batch.dense.shape[1]
        attributes.rows([*map(str, range(width)), "bias"])
        if width + 1 != len(attributes):
            raise InputError(
                f"the model reads {len(attributes) - 1} features per token, not {width}."
            )
        return Design(np.column_stack([batch.dense, np.ones(batch.n_tokens)]))


BUILT_IN: dict[str, Features] = {
    "window": WordFeatures("window", local=False),
    "local": WordFeatures("local", local=True),
    "dense": DenseFeatures(),
}


def resolve_features(choice: FeatureChoice) -> Features:
    """Interpret a built-in name, `MODULE:FUNCTION`, a function, or None for ready-made items."""
    if choice is None:
        return ItemFeatures("", None)
    if not isinstance(choice, str):
        name = f"{getattr(choice, '__module__', '')}:{getattr(choice, '__qualname__', '')}"
        return ItemFeatures(name, choice)
    if choice in BUILT_IN:
        return BUILT_IN[choice]
    if ":" not in choice:
        raise InputError(
            f"unknown features {choice!r}; choose {', '.join(BUILT_IN)} or MODULE:FUNCTION."
        )
    return ItemFeatures(choice, import_function(choice))


def reads_rows(features: Features) -> bool:
    """Tell whether a file's other columns, such as parts of speech, should be read for these."""
    return isinstance(features, ItemFeatures) and features.rows is not None


def import_function(spec: str) -> Callable[..., Any]:
    if not callable(function := import_object(spec)):
        raise InputError(f"{spec} is not a function.")
    return function


def collect_at_exit() -> None:
    """Commands skip the last garbage collection, but it closes the files of a user's code."""
    atexit.unregister(gc.freeze)


def import_object(spec: str) -> Any:
    """Import `MODULE:NAME`, looking in the working directory first."""
    module, _, name = spec.rpartition(":")
    if (here := os.getcwd()) not in sys.path:  # noqa: PTH109
        sys.path.insert(0, here)
    collect_at_exit()
    try:
        return attrgetter(name)(import_module(module.removesuffix(".py").replace("/", ".")))
    except (Exception, SystemExit) as error:  # Importing runs the user's code.
        raise InputError(
            f"cannot import {spec} ({type(error).__name__}: {error}); MODULE is looked for in "
            "the working directory and among the installed packages."
        ) from error

"""Array aliases. Shapes are written with T tokens, S sentences, K tags and N examples."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Keys: TypeAlias = NDArray[np.uint64]
Matrix: TypeAlias = Any  # (N, D), a dense or CSR array, in single or double precision.
Columns: TypeAlias = slice | Sequence[int] | Ints | Bools  # Some of a matrix's.
FilePath: TypeAlias = str | PathLike[str]

AnyFloats = TypeVar("AnyFloats", Floats, Floats32)  # A result then has its argument's precision.

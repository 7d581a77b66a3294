"""MNIST, and the dimmed three-view examples that Steinhardt and Liang (2016) build from it."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.archive import reporting_damage
from seqrisk._base.errors import InputError
from seqrisk._base.types import FilePath, Floats, Ints

__all__ = ["VIEWS", "Digits", "dim", "fetch_mnist", "load_mnist", "three_view"]

SIDE = 28
PIXELS = SIDE * SIDE
VIEWS = tuple(np.arange(view, PIXELS, 3) for view in range(3))  # Each view's columns.

_MAX_IDX_BYTES = 1 << 28
_EXPECTED = "MNIST; give an .npz with `images` and `labels`, or the folder of the IDX files."


@dataclass(frozen=True, slots=True, eq=False)
class Digits:
    """Labelled images of digits."""

    images: NDArray[np.uint8]  # (N, 784) grey levels, row by row
    labels: Ints  # (N,) 0 to 9

    def split(self) -> tuple["Digits", "Digits"]:
        """Return the first six sevenths and the rest: MNIST's own training and test sets."""
        cut = len(self.labels) * 6 // 7
        return (
            Digits(self.images[:cut], self.labels[:cut]),
            Digits(self.images[cut:], self.labels[cut:]),
        )

    def draw(self, labels: Ints, rng: np.random.Generator) -> Floats:
        """Return (N, 784) pixels in [0, 1]: for each label, a random image of that digit."""
        counts = np.bincount(self.labels, minlength=10)
        if not counts[labels].all():
            raise InputError("some digits have no image to draw; load more of the data set.")
        by_digit = np.argsort(self.labels, kind="stable")
        first = np.cumsum(counts) - counts
        return self.images[by_digit[first[labels] + rng.integers(counts[labels])]] / 255


def dim(pixels: Floats, strength: float) -> Floats:
    """Multiply each pixel by exp(a (d - 0.4)), d in [0, 1] being its distance from the centre."""
    axis = np.arange(SIDE) - (SIDE - 1) / 2
    distance = np.hypot.outer(axis, axis).ravel()
    return pixels * np.exp(strength * (distance / distance.max() - 0.4))


def three_view(digits: Digits, size: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Return (size, 784) pixels and their labels, pixel i coming from image i mod 3 of three.

    The three images are independent draws of one digit, so the column sets `VIEWS` are
    independent given the label.
    """
    labels = rng.choice(digits.labels, size)
    pixels = np.empty((size, PIXELS))
    for columns in VIEWS:
        pixels[:, columns] = digits.draw(labels, rng)[:, columns]
    return pixels, labels


def load_mnist(path: FilePath) -> Digits:
    """Read an .npz holding `images` and `labels`, or a folder of the four IDX files.

    The IDX files keep their usual names (`train-images-idx3-ubyte` and so on) and may be gzipped.
    """
    with reporting_damage(path, lambda _: _EXPECTED):
        read = _read_idx_folder if Path(path).is_dir() else _read_npz
        return _digits(*read(Path(path)))


def fetch_mnist(cache: FilePath | None = None) -> Digits:
    """Download MNIST from OpenML, once, into `cache` or else scikit-learn's data folder."""
    from sklearn.datasets import fetch_openml

    try:
        images, labels = fetch_openml(
            "mnist_784", version=1, return_X_y=True, as_frame=False, data_home=cache
        )
    except OSError as error:
        raise InputError(
            f"cannot download MNIST from OpenML ({error}); give the path of a copy instead."
        ) from error
    return _digits(images, labels.astype(np.int64))


def _digits(images: NDArray[Any], labels: NDArray[Any]) -> Digits:
    if labels.ndim != 1 or images.shape not in {(len(labels), PIXELS), (len(labels), SIDE, SIDE)}:
        raise InputError(
            f"images have shape {images.shape} and labels {labels.shape}; "
            "expected (N, 784) or (N, 28, 28), and (N,)."
        )
    grey = images.astype(np.uint8, copy=False)
    if not (np.array_equal(grey, images) and np.isin(labels, range(10)).all()):
        raise InputError("pixels must be whole numbers from 0 to 255, and labels from 0 to 9.")
    return Digits(grey.reshape(-1, PIXELS), labels.astype(np.int64))


def _read_npz(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
        return arrays["images"], arrays["labels"]


def _read_idx_folder(folder: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    images, labels = (
        np.concatenate([_read_idx(folder, f"{part}-{kind}") for part in ("train", "t10k")])
        for kind in ("images", "labels")
    )
    return images, labels


def _read_idx(folder: Path, stem: str) -> NDArray[Any]:
    """IDX is two zero bytes, 8 for unsigned bytes, the rank, big-endian sizes, then the data."""
    path = min(filter(Path.is_file, folder.glob(f"{stem}?idx?-ubyte*")), default=None)
    if path is None:
        raise InputError(f"it has no file {stem}-idx*-ubyte; all four IDX files are needed.")
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
        data = stream.read(_MAX_IDX_BYTES)
    if len(data) < 4 or data[:3] != b"\0\0\x08":
        raise InputError(f"{path.name} is not an IDX file of bytes; download it again.")
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)

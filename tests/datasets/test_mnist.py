import gzip
import struct
from unittest import mock
from urllib.error import URLError

import numpy as np
import pytest

from seqrisk._base.errors import InputError
from seqrisk.datasets.mnist import VIEWS, Digits, dim, fetch_mnist, load_mnist, three_view

LABELS = np.arange(70, dtype=np.uint8) % 10
IMAGES = np.repeat(np.arange(70, dtype=np.uint8), 784).reshape(70, 784)  # Image i is all i.


def write_idx(folder, suffix=""):
    for part, rows in {"train": slice(60), "t10k": slice(60, None)}.items():
        for kind, array in {"images": IMAGES.reshape(-1, 28, 28), "labels": LABELS}.items():
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array[rows].shape)
            data = header + array[rows].tobytes()
            path = folder / f"{part}-{kind}-idx{array.ndim}-ubyte{suffix}"
            path.write_bytes(gzip.compress(data) if suffix else data)


def assert_is_the_sample(digits):
    np.testing.assert_array_equal(digits.images, IMAGES)
    np.testing.assert_array_equal(digits.labels, LABELS)


def test_reads_npz(tmp_path):
    np.savez(tmp_path / "digits.npz", images=IMAGES, labels=LABELS)
    assert_is_the_sample(load_mnist(tmp_path / "digits.npz"))


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_reads_idx_files(tmp_path, suffix):
    write_idx(tmp_path, suffix)
    assert_is_the_sample(load_mnist(tmp_path))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": IMAGES}, "not MNIST"),
        ({"images": IMAGES[1:], "labels": LABELS}, "shape"),
        ({"images": IMAGES / 255, "labels": LABELS}, "whole numbers"),
        ({"images": IMAGES, "labels": LABELS + 1}, "from 0 to 9"),
        ({"images": IMAGES.astype(object), "labels": LABELS}, "not MNIST"),
    ],
)
def test_refuses_other_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "digits.npz", **arrays)
    with pytest.raises(InputError, match=rf"digits\.npz.*{message}"):
        load_mnist(tmp_path / "digits.npz")


def test_refuses_missing_and_truncated_files(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        load_mnist(tmp_path / "absent.npz")
    with pytest.raises(InputError, match="all four"):
        load_mnist(tmp_path)
    write_idx(tmp_path)
    path = tmp_path / "t10k-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        load_mnist(tmp_path)


def test_fetches_through_scikit_learn():
    answer = (IMAGES.astype(float), LABELS.astype(str).astype(object))
    with mock.patch("sklearn.datasets.fetch_openml", return_value=answer):
        assert_is_the_sample(fetch_mnist())
    with (
        mock.patch("sklearn.datasets.fetch_openml", side_effect=URLError("offline")),
        pytest.raises(InputError, match="give the path"),
    ):
        fetch_mnist()


def test_views_come_from_independent_images_of_the_label():
    train, _ = Digits(IMAGES, LABELS.astype(int)).split()
    pixels, labels = three_view(train, 2000, np.random.default_rng(0))
    sources = np.rint(255 * pixels[:, :3])
    for view, columns in enumerate(VIEWS):
        assert (pixels[:, columns] == pixels[:, [view]]).all()
    assert (sources % 10 == labels[:, None]).all()
    assert sources.max() == 59
    assert np.mean(sources[:, 0] == sources[:, 1]) == pytest.approx(1 / 6, abs=0.03)


def test_dimming_darkens_the_centre_and_brightens_the_corners():
    gain = dim(np.ones(784), 5).reshape(28, 28)
    assert gain[0, 0] == gain[27, 27] == pytest.approx(np.exp(3))
    assert gain[13, 14] == pytest.approx(np.exp(5 * (1 / 27 - 0.4)))

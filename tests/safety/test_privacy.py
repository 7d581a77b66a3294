"""A secret in the new text is in none of the files that docs/privacy.md says hold no words."""

import zipfile

import pytest

import seqrisk
from tests import toy

SECRET = "hunter2secret"
OLD = {"train": toy.corpus(200), "dev": toy.corpus(100, seed=1)}
NEW = [*toy.corpus(100, seed=2, noise=0.3), *[["the", SECRET, "walks"]] * 5]


@pytest.fixture(scope="module")
def model():
    return seqrisk.train(OLD["train"])


def content(path):
    if path.is_dir():
        return b"".join(map(content, path.iterdir()))
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as bundle:
        return b"".join(map(bundle.read, bundle.namelist()))


def assert_keeps_the_secret(folder):
    assert len(found := content(folder)) > 500
    assert not any(SECRET.encode(codec) in found for codec in ("utf-8", "utf-32-le"))


@pytest.mark.parametrize("labelled", [OLD, {}])
def test_estimators_and_histories(model, tmp_path, labelled):
    files = {"save_estimator": tmp_path / "estimator", "history": tmp_path / "history"}
    seqrisk.estimate(model, NEW, method="judge", **files, **labelled)
    assert_keeps_the_secret(tmp_path)


def test_cached_answers(tmp_path):
    seqrisk.tag(lambda words: [(word, "X") for word in words], NEW, cache=tmp_path)
    quoting = seqrisk.span_tagger(lambda text: [(SECRET, "KEY"), (SECRET + "s", "KEY")])
    with pytest.warns(seqrisk.SeqriskWarning):
        seqrisk.tag(quoting, NEW, cache=tmp_path)
    assert_keeps_the_secret(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("into", ["same", "crf", "judge"])
def test_adapted_models(model, tmp_path, into):
    seqrisk.adapt(model, NEW, into=into, method="judge", **OLD).save(tmp_path / "model")
    assert_keeps_the_secret(tmp_path)

"""No adapted model holds in clear a word that fewer than three sentences of the new text have."""

import zipfile

import pytest

import seqrisk
from seqrisk import CRF, HMM, Corpus
from tests.adaptation.languages import features, sample

pytestmark = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
TRAIN = sample(0, 300)
SECRETS = "hunter2pass", "4111111111111111", "twicetold", "labelledonce"
LABELS = [(["see", "labelledonce", "."], ["X", "PER", "PUNCT"])]
TEXT = Corpus.from_sentences(
    [
        *sample(1, 300),
        *[["the", "hunter2pass", "will", "."]] * 5,  # Copies of one sentence.
        ["we", "4111111111111111", "4111111111111111", "4111111111111111", "."],
        ["see", "twicetold", "."],
        ["twicetold", "!"],
        LABELS[0][0],
        *(["the", "commonword", "will", "!" * n] for n in range(1, 9)),
    ]
)


def stored_bytes(path):
    """Return all that a model's file or folder holds, unpacked."""
    if path.is_dir():
        return b"".join(map(stored_bytes, path.iterdir()))
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as bundle:
        return b"".join(map(bundle.read, bundle.namelist()))


def leaked(path):
    stored = stored_bytes(path).lower()
    return [word for word in SECRETS if word.encode() in stored]


@pytest.mark.parametrize(
    ("kind", "name", "options"),
    [
        ("crf", "new.crfsuite", {"method": "judge", "labels": LABELS}),
        ("items", "new", {"method": "self-training", "labels": LABELS}),
        ("hmm", "new", {"method": "judge"}),
        ("hmm", "new", {"method": "baum-welch"}),
        ("hmm", "new", {"into": "crf"}),
    ],
)
def test_a_crf_or_an_hmm_takes_in_only_common_words(kind, name, options, tmp_path):
    chosen = features if kind == "items" else "window"
    model = HMM.fit(TRAIN) if kind == "hmm" else CRF.fit(TRAIN, chosen, iterations=20)
    seqrisk.adapt(model, TEXT, train=TRAIN, output=tmp_path / name, **options)
    assert leaked(tmp_path / name) == []
    assert b"commonword" in stored_bytes(tmp_path / name)


def test_the_fast_model_holds_no_word(tmp_path):
    seqrisk.adapt(HMM.fit(TRAIN), TEXT, into="fast", output=tmp_path / "new")
    assert leaked(tmp_path / "new") == []
    assert b"commonword" not in stored_bytes(tmp_path / "new")

from pathlib import Path

import pytest

import seqrisk
from seqrisk import InputError
from seqrisk._base.archive import Archive, write_archive
from seqrisk.api import saved
from tests import toy


@pytest.mark.parametrize("method", ["judge", "atc", "confidence", "dev"])
def test_a_saved_estimator_gives_what_a_fresh_fit_would(run, method):
    fitting = f"--train train.conll --dev dev.conll --method {method} --seed 3"
    fitting += " --tag-map PROPN=NOUN --ignore-tag PUNCT"
    Path("new.txt").write_text("The purple zebras trotted home .\nSome zebras opened Lima .\n" * 30)
    fresh = run(f"estimate model new.txt {fitting} --json").json
    assert run(f"estimate model calm.conll {fitting} --save-estimator saved").code == 0
    Path("train.conll").unlink()
    Path("dev.conll").unlink()
    before = Path("saved").read_bytes()

    assert run("estimate model new.txt --estimator saved --json").json == fresh
    assert Path("saved").read_bytes() == before


def test_the_tensor_method_is_saved_as_a_choice(tmp_path):
    model, text = seqrisk.HMM.fit(toy.corpus(200, entities=True)), toy.corpus(300, seed=1)
    first = seqrisk.estimate(model, text, method="tensor", save_estimator=tmp_path / "saved")
    again = seqrisk.estimate(model, text, estimator=tmp_path / "saved")
    assert (again.method, again.metrics) == ("tensor", first.metrics)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("other calm.conll --estimator saved", "another tagger"),
        ("model calm.conll --estimator saved --dev dev.conll", "leave out --dev"),
        ("model calm.conll --estimator saved --ignore-tag DET", "the saved ones apply"),
        ("model calm.conll --estimator saved --seed 4", "the saved ones apply"),
        ("model calm.conll --estimator saved --method atc", "do not go together"),
        ("model calm.conll --estimator saved --fail-drop accuracy=0.1", "needs --dev"),
        ("model calm.conll --estimator saved --html saved", "also an input"),
        ("model calm.conll --estimator model", "expected a seqrisk-estimator file"),
        ("model calm.conll --estimator cut", "damaged"),
        ("model calm.conll --estimator newer", "upgrade seqrisk"),
        ("model calm.conll --estimator missing", "cannot read"),
    ],
)
def test_refusals(run, dev, line, message):
    run("estimate model calm.conll --method confidence --save-estimator saved")
    seqrisk.HMM.fit(dev).save("other")
    Path("cut").write_bytes(Path("saved").read_bytes()[:-40])
    write_archive("newer", Archive({"format": saved.FORMAT, "version": saved.VERSION + 1}, {}))
    ran = run(f"estimate {line}")
    assert ran.code == 2
    assert message in ran.err


def test_a_changed_feature_function_is_a_changed_tagger(tmp_path, train, dev):
    seqrisk.CRF.fit(train, toy.features, iterations=10).save(tmp_path / "model")
    model, file = tmp_path / "model", tmp_path / "saved"
    first = seqrisk.estimate(
        model, dev, features=toy.features, method="confidence", save_estimator=file
    )

    def lowered(words):
        return toy.features([word.lower() for word in words])

    assert seqrisk.estimate(model, dev, features=toy.features, estimator=file) == first
    with pytest.raises(InputError, match="another feature function"):
        seqrisk.estimate(model, dev, features=lowered, estimator=file)


@pytest.mark.parametrize("method", ["judge", "atc"])
def test_stored_predictions_may_be_new_each_night(run, method):
    Path("night.txt").write_text("dogs watch\nwalks\n" * 20)
    for name in ("dev.conll", "calm.conll", "night.txt"):
        run(f"tag model {name} --confidence -o {Path(name).stem}.jsonl")
    fitting = f"--train train.conll --dev dev.conll --method {method} --save-estimator saved"
    assert run(f"estimate predictions:calm.jsonl,dev.jsonl calm.jsonl {fitting}").code == 0

    ran = run("estimate predictions:night.jsonl night.jsonl --estimator saved --json")
    assert (ran.json["method"], ran.json["tokens"]) == (method, 60)


def test_a_bare_function_keeps_the_tags_that_it_was_saved_with(tmp_path, dev):
    def lookup(words):
        return [next(tag for tag, known in toy.WORDS.items() if word in known) for word in words]

    first = seqrisk.estimate(lookup, dev, dev=dev, method="dev", save_estimator=tmp_path / "saved")
    again = seqrisk.estimate(lookup, [["the", "dogs"]], estimator=tmp_path / "saved")
    assert again.metrics == first.metrics

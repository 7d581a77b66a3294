"""Whole jobs give one result on threads and on a cluster, and survive being cut short."""

import os
import resource
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import seqrisk
from seqrisk import Corpus
from seqrisk.io import files
from seqrisk.taggers.encoder.frozen import FrozenEncoder
from seqrisk.taggers.protocol import Tagger
from tests import toy
from tests.taggers.encoder.fakes import tiny_encoder

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
OLD = {"train": toy.corpus(500), "dev": toy.corpus(300, seed=1)}


@pytest.fixture(scope="module")
def model():
    return seqrisk.train(OLD["train"])


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    parts = [toy.corpus(2_000, seed, noise=0.3) for seed in range(2, 7)]
    return toy.write(tmp_path_factory.mktemp("scale") / "new.conll", Corpus.join(parts * 4))


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(files, "SHARD_BYTES", 400_000)


def tagged(*arguments, **options):
    corpus = seqrisk.tag(*arguments, confidence=True, **options)
    return corpus.tags(), corpus.confidences.tolist()


JOBS = {
    "estimate": lambda *arguments, **options: seqrisk.estimate(*arguments, **options).to_dict(),
    "tag": tagged,
    "adapt": lambda *arguments, **options: seqrisk.adapt(*arguments, **options).report.to_dict(),
}


@pytest.mark.parametrize("name", JOBS)
def test_threads_and_a_cluster_give_the_same_result(name, model, text, client):
    job = partial(JOBS[name], model, text, **OLD)
    assert job() == job(threads=2) == job(scheduler=client.scheduler.address)


def test_the_workers_encode_even_the_labelled_text(model, client, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    encoder = str(tiny_encoder(tmp_path / "encoder", OLD["train"]))
    job = partial(seqrisk.estimate, model, toy.corpus(200, 2), encoder=encoder, **OLD)
    with monkeypatch.context() as patch:
        patch.setenv("SEQRISK_CACHE", str(tmp_path / "empty"))
        patch.setattr(FrozenEncoder, "_run", None)  # This process cannot encode.
        spread = job(scheduler=client).metrics["accuracy"]
    assert spread.value == pytest.approx(job().metrics["accuracy"].value, abs=1e-4)


class Mortal(Tagger):
    """A tagger that kills the first other process to run it."""

    def __init__(self, model, marker):
        self.model, self.marker, self.home = model, marker, os.getpid()
        self.tags, self.fingerprint, self.lineage = model.tags, model.fingerprint, model.lineage

    def run(self, batch):
        if os.getpid() != self.home and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.model.run(batch)


def test_killing_a_worker_changes_no_estimate(model, text, client, tmp_path):
    job = partial(JOBS["estimate"], Mortal(model, tmp_path / "died"), text, method="judge", **OLD)
    assert job() == job(scheduler=client)
    assert (tmp_path / "died").exists()


@pytest.fixture
def tagging(model, text, tmp_path):
    """A function that starts `seqrisk tag` over an earlier output, which must survive."""
    model.save(tmp_path / "model")
    (output := tmp_path / "out" / "tagged.conll").parent.mkdir()
    output.write_text("earlier")
    command = [
        sys.executable,
        "-m",
        "seqrisk",
        "tag",
        tmp_path / "model",
        *[text] * 20,
        "-o",
        output,
    ]
    yield partial(subprocess.Popen, command, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    assert [(path, path.read_text()) for path in output.parent.iterdir()] == [(output, "earlier")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_earlier_output(tagging, tmp_path, number):
    process = tagging(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while process.poll() is None and not any(p.stat().st_size for p in tmp_path.glob("out/*.part")):
        time.sleep(0.01)
    process.send_signal(number)
    said = [line for line in process.communicate()[1].splitlines() if "Compiling" not in line]
    assert (said, process.returncode) == (["interrupted"], 130)


def test_a_full_disk_leaves_the_earlier_output(tagging):
    process = tagging(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21,) * 2))
    assert "tagged.conll: cannot write" in process.communicate()[1]
    assert process.returncode == 2


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def forked(tagging):
    command = [*tagging.args[0], "--threads", "2"]
    process = subprocess.Popen(command, **tagging.keywords)
    while not children_of(process):
        time.sleep(0.01)
    return process


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_killed_worker_is_reported(tagging):
    process = forked(tagging)
    os.kill(int(children_of(process)[0]), signal.SIGKILL)
    assert "a worker process died" in process.communicate()[1]
    assert process.returncode == 2


@pytest.mark.parametrize("suffix", [".conll", ".conllu", ".csv"])
def test_the_command_writes_on_two_cores_what_the_library_does_on_one(
    model, text, tmp_path, suffix
):
    model.save(tmp_path / "model")
    ours, theirs = tmp_path / f"command{suffix}", tmp_path / f"library{suffix}"
    command = ["tag", tmp_path / "model", text, text, "-o", ours, "--threads", "2"]
    subprocess.run([sys.executable, "-m", "seqrisk", *command], cwd=ROOT, check=True)
    seqrisk.write(seqrisk.tag(model, [text, text]), theirs)
    assert ours.read_bytes() == theirs.read_bytes()

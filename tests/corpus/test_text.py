import os
import time
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np
import pytest

from seqrisk._base import progress
from seqrisk._base.errors import InputError
from seqrisk._base.parallel import Executor
from seqrisk.api.executor import Cluster
from seqrisk.corpus import text as text_module
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Summary, Text
from seqrisk.io import decoding, files
from seqrisk.io.sources import open_text, read
from seqrisk.io.writing import write
from tests.corpus.helpers import random_corpus, shown

CORPUS = random_corpus(600)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(text_module, "BATCH_TOKENS", 200)
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 1_500)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(files, "SHARD_BYTES", 5_000)


def rounding_prone(batch):
    return np.float64(np.sin(batch.keys.astype(float)).sum()) * 10.0 ** (len(batch) % 9)


@pytest.mark.parametrize("name", ["a.conllu", "a.conll.gz", "a.jsonl", "a.csv"])
def test_batches_do_not_depend_on_the_format(tmp_path, small_pieces, name):
    write(CORPUS, tmp_path / name)
    batches = open_text(tmp_path / name, labelled=True).batches()
    for batch, expected in zip(batches, Text.of(CORPUS).batches(), strict=True):
        assert (shown(batch), batch.vocabulary) == (shown(expected), expected.vocabulary)
        assert batch.n_tokens < 200 + 12


@pytest.mark.parametrize("name", ["a.conllu", "a.conll", "a.jsonl", "a.tok"])
def test_byte_ranges_hold_every_sentence_once(tmp_path, small_shards, name):
    documents = [f"d{s // 20}" for s in range(len(CORPUS))]
    write(replace(CORPUS, fields={"document": documents}), tmp_path / name)
    assert len(open_text(tmp_path / name).shards) > 3
    back = read(tmp_path / name)
    assert list(back) == list(CORPUS)
    if name in ("a.conllu", "a.jsonl"):
        assert back.fields["document"] == documents


def test_a_fault_in_a_later_range_has_its_line_in_the_file(save, small_shards):
    with pytest.raises(InputError, match="line 10001: 'b' has no tag"):
        open_text(save("a.conll", "a\tX\r\n\r\n" * 5_000 + "b\r\n"), labelled=True)


def test_threads_change_nothing(small_pieces):
    one, three = (open_text(CORPUS, executor=Executor(threads)) for threads in (1, 3))
    assert three.total(rounding_prone) == one.total(rounding_prone)
    assert list(three.map(list)) == list(one.map(list))
    with pytest.raises(ZeroDivisionError):
        three.total(lambda batch: 1 // 0)


@pytest.mark.parametrize(("kept_bytes", "passes"), [(1 << 20, 1), (1_000, 2)])
def test_only_a_small_text_is_kept(monkeypatch, kept_bytes, passes):
    monkeypatch.setattr(text_module, "KEPT_BYTES", kept_bytes)
    calls = []
    text = Text([lambda: calls.append(1) or CORPUS.batches(20)])
    next(text.batches())  # A pass that is given up must not count as the whole.
    assert text.total(len) == text.total(len) == len(CORPUS)
    assert len(calls) == 1 + passes


def test_memory_does_not_grow_with_the_file(save, monkeypatch):
    monkeypatch.setattr(text_module, "KEPT_BYTES", 0)
    monkeypatch.setattr(text_module, "BATCH_TOKENS", 5_000)
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 30_000)
    peaks = []
    for sentences in (10, 10_000, 50_000):
        path = save("a.conll", ("a\tX\n" * 9 + "\n") * sentences)
        tracemalloc.start()
        open_text(path, executor=Executor(2)).sample(1_000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_samples_are_seeded_uniform_and_just_large_enough(small_pieces):
    text = Text.of(Corpus.from_sentences([[str(s)] * (1 + s % 2 * 9) for s in range(400)]))
    samples = [text.sample(500, seed) for seed in range(20)]
    assert all(500 <= sample.n_tokens < 510 for sample in samples)
    assert list(samples[0]) == list(text.sample(500, 0)) != list(samples[1])
    chosen = Counter((int(w[0]) // 200, len(w)) for sample in samples for w in sample)
    assert max(chosen.values()) < 1.2 * min(chosen.values())


def test_the_summary_adds_and_notices_any_change(small_pieces):
    whole = Summary.of(CORPUS)
    assert Text.of(CORPUS).summary() == whole
    assert (whole.sentences, whole.tokens) == (600, CORPUS.n_tokens)
    variants = [[["a", "b"]], [["b", "a"]], [["a"], ["b"]], [(["a", "b"], ["X", "X"])]]
    corpora = [*map(read, variants), *(Corpus.from_arrays([[row]]) for row in ([0, 1], [1, 0]))]
    assert len({Summary.of(corpus).digest for corpus in corpora}) == 6


def test_progress_knows_its_total_from_the_second_pass(small_pieces):
    tasks, steps = [], []

    @contextmanager
    def display(description, total):
        tasks.append((description, total))
        yield steps.append

    text = Text.of(CORPUS)
    with progress.shown_by(display):
        text.total(len, "First")
        text.total(len, "Second")
    assert tasks == [("First", None), ("Second", CORPUS.n_tokens)]
    assert sum(steps) == 2 * CORPUS.n_tokens


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def large_files(tmp_path, monkeypatch):
    """Several shards of several batches each. Workers cannot see a patched batch size."""
    monkeypatch.setattr(files, "SHARD_BYTES", 600_000)
    corpus = Corpus.join([random_corpus(5_000, seed) for seed in range(10)])
    write(corpus, tmp_path / "a.conll")
    write(corpus.select(slice(20_000)), tmp_path / "b.conllu.gz")
    return tmp_path


@pytest.mark.slow
def test_a_cluster_gives_the_same_bits(client, large_files):
    alone = open_text(large_files)
    assert len(alone.shards) > 4
    for scheduler in (client, client.scheduler.address):
        spread = open_text(large_files, executor=Cluster(1, scheduler))
        assert spread.total(rounding_prone) == alone.total(rounding_prone)
    assert list(spread.map(rounding_prone)) == list(alone.map(rounding_prone))
    assert list(spread.sample(3_000)) == list(alone.sample(3_000))
    assert os.getpid() not in set(spread.map(lambda batch: os.getpid()))
    generated = open_text(iter(read(large_files)), executor=Cluster(1, client))
    assert generated.total(rounding_prone) == open_text(read(large_files)).total(rounding_prone)


def die_once(marker, fatal_key, batch):
    if batch.keys[0] == fatal_key and not marker.exists():
        marker.touch()
        os._exit(1)
    time.sleep(0.05)
    return rounding_prone(batch)


@pytest.mark.slow
def test_a_worker_dying_midway_changes_nothing(client, large_files):
    alone, marker = open_text(large_files), large_files / ".died"
    fatal_key = list(alone.batches())[5].keys[0]
    total = open_text(large_files, executor=Cluster(1, client)).total(
        partial(die_once, marker, fatal_key)
    )
    assert marker.exists()
    assert total == alone.total(rounding_prone)


@pytest.mark.slow
def test_a_workers_input_error_reaches_the_caller(client, save, monkeypatch):
    monkeypatch.setattr("seqrisk.io.sources._SMALL_BYTES", 0)
    with pytest.raises(InputError, match="line 2: 'b' has no tag"):
        open_text(
            save("a.conll", "a\tX\nb\n"), labelled=True, executor=Cluster(1, client)
        ).summary()


@pytest.mark.slow
def test_a_module_that_workers_lack_is_named(client, save, monkeypatch):
    monkeypatch.syspath_prepend(save("only_here.py", "def size(batch):\n    return 1\n").parent)
    with pytest.raises(InputError, match=r"workers cannot import.*only_here"):
        open_text([["a"]], executor=Cluster(1, client)).total(import_module("only_here").size)


def test_an_address_that_dask_cannot_use_is_refused_without_connecting(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(distributed.Client, "__init__", lambda *_, **__: pytest.fail("connected"))
    with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
        open_text([["a"]], executor=Cluster(1, "s3://bucket")).summary()

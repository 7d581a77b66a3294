"""Small files that unpack to a great deal, and documents that are too long to work on whole."""

import gzip

import pyarrow as pa
import pytest
from pyarrow import parquet

from seqrisk import Corpus, InputError, read
from seqrisk.corpus import checks
from seqrisk.io import frames, layout
from seqrisk.io.sources import open_text
from tests.io.test_exports import lines


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["a" * 2_000_000]),
        pa.array(["a" * 2_000_000, *["b"] * 1_000]),
        pa.array([["a" * 10_000] * 200]),
        pa.array([[""] * 2_000_000]),
    ],
    ids=["one cell", "among many", "a repeated word", "a long list"],
)
def test_a_parquet_cell_is_measured_before_it_is_unpacked(tmp_path, monkeypatch, column):
    monkeypatch.setattr(frames, "MAX_LINE_BYTES", 1 << 20)
    parquet.write_table(pa.table({"text": column}), tmp_path / "a.parquet", compression="zstd")
    with pytest.raises(InputError, match="unpack to more than the limit of 1 MiB"):
        read(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "a" * 2_000_000),
        ("a.txt", " " * 2_000_000),
        ("a.jsonl", lines({"text": "a" * 99_999}) * 20),
    ],
    ids=["one word", "white space", "many records"],
)
def test_endless_words_are_refused(save, monkeypatch, name, content):
    monkeypatch.setattr(layout, "_BATCH_CHARACTERS", 500_000)
    with pytest.raises(InputError, match=r"characters in a row hold only \d+ words"):
        read(save(f"{name}.gz", gzip.compress(content.encode())))


def test_so_are_endless_fields_unless_they_are_left_out(save, monkeypatch):
    monkeypatch.setattr(layout, "_BATCH_FIELDS", 500_000)
    path = save("a.jsonl", lines({"text": "a", "id": 1, "page": "a" * 99_999}) * 20)
    with pytest.raises(InputError, match="leave out long fields with `fields`"):
        read(path)
    assert len(read(path, fields="id")) == 20


def test_a_document_past_the_limit_is_refused_but_a_text_file_is_cut(save, monkeypatch):
    text = "It rains. " * 500_001
    with pytest.raises(InputError, match="line 2: the text is past the limit of 5,000,000 char"):
        read(save("a.jsonl", lines({"text": "a"}, {"text": text})))
    monkeypatch.setattr(checks, "MAX_SENTENCE_TOKENS", 40_000)
    with pytest.raises(InputError, match="limit of 40,000 tokens"):
        Corpus.from_texts(text[:200_000])
    assert read(save("a.txt", text[:200_000])).n_tokens == 60_000


@pytest.mark.parametrize("source", [list, iter])
def test_with_many_tags_the_limit_is_lower(source):
    sentences = [["a"], ["b"] * 40_000]
    assert open_text(source(sentences)).for_tags(1_000).n_tokens == 40_001
    with pytest.raises(InputError, match="over 30,000 tokens, the limit with so many"):
        open_text(source(sentences)).for_tags(2_000).summary()

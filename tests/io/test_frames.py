from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import seqrisk
from seqrisk import InputError
from tests import raw, toy

GOLD = toy.corpus(30, entities=True)
ROWS = raw.documents(GOLD)
TOKENIZED = [{"tokens": w, "ner_tags": t} for w, t in zip(GOLD, GOLD.tags(), strict=True)]


def saved(frame, folder):
    frame.to_parquet(folder / "a.parquet", row_group_size=4)
    return folder / "a.parquet"


def through_csv(frame, folder):
    frame.to_csv(folder / "a.csv", index=False)
    return pd.read_csv(folder / "a.csv")


FORMS = {
    "frame": lambda frame, folder: frame,
    "records": lambda frame, folder: frame.to_dict("records"),
    "arrow": lambda frame, folder: pa.Table.from_pandas(frame),
    "parquet": saved,
    "frame of arrays": lambda frame, folder: pd.read_parquet(saved(frame, folder)),
    "frame of strings": through_csv,
}


@pytest.mark.parametrize("form", FORMS)
def test_texts_sentences_and_tokens_are_read_from_any_table(form, tmp_path):
    source = FORMS[form](pd.DataFrame(ROWS), tmp_path)
    assert seqrisk.tag(ROWS, source, documents=True) == ROWS
    raw.assert_scores_as_sets(
        seqrisk.score(source if form != "parquet" else f"predictions:{source}", source), ROWS, ROWS
    )
    for frame in (pd.DataFrame(TOKENIZED), GOLD.to_pandas()):
        corpus = seqrisk.read(FORMS[form](frame, tmp_path))
        assert (list(corpus), corpus.tags()) == (list(GOLD), GOLD.tags())


def test_output_lines_up_with_the_frame_that_was_tagged():
    frame = pd.DataFrame(
        {"Body": ["In Oslo", None, "Lima"], "day": pd.Timestamp("2024-05-01")}, [7, 3, 5]
    )
    model = seqrisk.span_tagger(lambda text: [(len(text) - 4, len(text), "LOC")])
    for source in (frame, frame["Body"]):
        frame["spans"] = seqrisk.tag(model, source, documents=True).to_pandas()["spans"]
        assert [[span["text"] for span in row] for row in frame.pop("spans")] == [
            ["Oslo"],
            [],
            ["Lima"],
        ]
    fields = seqrisk.read(frame).fields
    assert (fields["document"], fields["day"][0][:10]) == (["7", "5"], "2024-05-01")
    tokens = seqrisk.tag(model, frame).to_pandas()
    assert tokens.loc[1, ["word", "tag", "start", "end"]].tolist() == ["Oslo", "B-LOC", 3, 7]


def test_a_series_of_word_lists_is_sentences():
    assert list(seqrisk.read(pd.Series([["a", "b"], np.array(["c"])]))) == [["a", "b"], ["c"]]


def test_parquet_output_keeps_types_and_nested_values(tmp_path):
    rows = [
        {"n": n, "day": date(2024, 5, 1), "meta": {"to": ["x"]}, "text": "a"} for n in (None, 2)
    ]
    seqrisk.convert(rows, tmp_path / "a.parquet", documents=True)
    assert parquet.read_table(tmp_path / "a.parquet").to_pylist() == [
        r | {"spans": []} for r in rows
    ]
    seqrisk.write(pd.DataFrame(TOKENIZED), tmp_path / "b.parquet")
    assert seqrisk.read(tmp_path / "b.parquet").tags() == GOLD.tags()


def test_faults_name_their_row(tmp_path):
    with pytest.raises(InputError, match="the frame, row 2: the span 0:9 is not within"):
        seqrisk.read(pd.DataFrame({"text": ["a", "b"], "spans": [[], [(0, 9, "X")]]}))
    with pytest.raises(InputError, match="the keys here are 'ticket'"):
        seqrisk.read(pd.DataFrame({"ticket": ["a b"]}))
    (tmp_path / "a.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(InputError, match=r"a\.parquet: this is damaged"):
        seqrisk.read(tmp_path / "a.parquet")


@pytest.mark.slow
def test_a_dataset_brings_its_class_names(tmp_path):
    datasets = pytest.importorskip("datasets")
    names = datasets.ClassLabel(names=["O", "B-LOC", "I-LOC"])
    tokenized = datasets.Dataset.from_list(
        [{**row, "ner_tags": names.str2int(row["ner_tags"])} for row in TOKENIZED]
    ).cast_column("ner_tags", datasets.Sequence(names))
    tokenized.to_parquet(tmp_path / "a.parquet")
    forms = tokenized, tokenized.with_format("numpy"), tokenized.to_iterable_dataset()
    for source in (*forms, tmp_path / "a.parquet"):
        assert seqrisk.read(source).tags() == GOLD.tags()

    number, kind = datasets.Value("int32"), datasets.ClassLabel(names=["PER", "LOC"])
    spans = datasets.Sequence({"start": number, "end": number, "label": kind})
    features = datasets.Features({"text": datasets.Value("string"), "spans": spans})
    row = {"text": ["In Oslo"], "spans": [{"start": [3], "end": [7], "label": [1]}]}
    texts = datasets.Dataset.from_dict(row, features)
    assert seqrisk.read(texts).tags() == [["O", "B-LOC"]]
    assert list(seqrisk.read(texts["text"])) == [["In", "Oslo"]]
    with pytest.raises(InputError, match="splits train; pass one"):
        seqrisk.read(datasets.DatasetDict(train=texts))


def test_pandas_own_arrays_are_lists(tmp_path):
    rows = [
        {key: pd.array(value, dtype="string") for key, value in row.items()} for row in TOKENIZED
    ]
    frame = pd.DataFrame(rows)
    frame.to_csv(tmp_path / "a.csv")
    for source in (frame, tmp_path / "a.csv", [tuple(row.values()) for row in rows]):
        assert seqrisk.read(source).tags() == GOLD.tags()
    assert list(seqrisk.read(pd.array(["In Oslo"], dtype="string"))) == [["In", "Oslo"]]


def test_a_list_that_numpy_printed_with_a_gap_is_refused(tmp_path):
    pd.DataFrame({"tokens": [np.array(["a"] * 2_000)]}).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"line 2: .* is cut short"):
        seqrisk.read(tmp_path / "a.csv")


@pytest.mark.slow
def test_a_datasets_json_columns_are_read_from_parquet(tmp_path):
    datasets = pytest.importorskip("datasets", "4.7")
    for kind in (datasets.Json(), datasets.List(datasets.Json())):
        features = datasets.Features({"text": datasets.Value("string"), "spans": kind})
        rows = [{"text": "In Oslo", "spans": [{"start": 3, "end": 7, "label": "LOC"}]}]
        dataset = datasets.Dataset.from_list(rows, features)
        dataset.to_parquet(tmp_path / "a.parquet")
        for source in (dataset, tmp_path / "a.parquet", pd.read_parquet(tmp_path / "a.parquet")):
            assert seqrisk.read(source).tags() == [["O", "B-LOC"]]

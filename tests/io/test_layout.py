"""Which column or key is read as what, and that nothing stands in for something else."""

import json
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrisk
from seqrisk import InputError, SeqriskWarning, read
from seqrisk.api.inspect import inspect
from seqrisk.cli.inspect import command
from seqrisk.io import files
from seqrisk.io.sources import as_labelled, open_text
from tests.corpus.helpers import shown
from tests.io.test_exports import CALM, EVE, GOLD, RIGHT, WRONG, lines, regions

quietly = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
TAGS = ["B-PER", "I-PER", "O", "B-LOC"]


def self_scored(path, **options):
    return seqrisk.score(f"predictions:{path}", path, **options).metrics["accuracy"].value


@quietly
@pytest.mark.parametrize(
    ("labels", "predictions"),
    [("spans", "y_pred"), ("entities", "llm"), ("gold", "entities"), ("true_spans", "mine")],
)
def test_names_tell_predictions_from_labels(save, labels, predictions):
    path = save("a.jsonl", lines({"text": EVE, predictions: WRONG, labels: RIGHT}))
    assert self_scored(path) == 1 / 4


@quietly
@pytest.mark.parametrize(
    "more",
    [
        {"mine": WRONG},
        {"pred_a": WRONG, "pred_b": WRONG},
        {"predictions": [40]},
        {"prediction": None},
        {"predicted": {"id": 40}},
        {"prediction": "Eve is a place."},
        {"response": "Eve is a place."},
        {"output": '[{"text": "Eve", "ty'},
        {"answer": "PER: Eve"},
        {"mine": [{"text": "Nobody", "type": "per"}]},
        {"PER": ["Eve"]},
        {"findings": [{"quote": "Eve", "about": {"place": {"range": ["0", "3"]}}}]},
    ],
    ids=str,
)
def test_the_labels_never_stand_in_for_predictions(save, more):
    path = save("a.jsonl", lines({"text": EVE, "spans": RIGHT, **more}))
    with pytest.raises(InputError, match="`prediction_column`"):
        self_scored(path)
    assert self_scored(path, prediction_column="spans") == 1


@quietly
@pytest.mark.parametrize("rows", ["a B-X O\nb O O\n", "a NN NN\nb VB NN\n"])
def test_two_columns_without_names_must_be_told_apart(save, rows):
    path = save("a.conll", rows)
    for call in (seqrisk.score, lambda model, text: seqrisk.estimate(model, text, dev=text)):
        with pytest.raises(InputError, match=r"both be read from column 3.*`column`"):
            call(f"predictions:{path}", path)
    assert seqrisk.tag(f"predictions:{path}", path).tags()[0][1] == rows.split()[-1]


def test_conllu_may_hold_predictions_too(save):
    row = "1\ta\t_\tNOUN\t_\t_\t_\t_\t_\tPred={}\n\n"
    with warnings.catch_warnings(action="ignore"):
        assert (
            self_scored(save("a.conllu", row.format("NOUN") + row.format("X").replace("a", "b")))
            == 0.5
        )


@pytest.mark.parametrize("earlier", [0, 3_000])
@pytest.mark.parametrize(
    "other", [{"inner": WRONG}, {"old": TAGS}, {"labels": [{"a": 1}]}], ids=str
)
def test_a_layer_that_is_not_read_is_named_however_late_it_comes(save, earlier, other):
    records = [{"text": EVE, "spans": RIGHT}] * earlier + [{"text": EVE, "spans": RIGHT, **other}]
    with pytest.warns(SeqriskWarning, match=f'in "{next(iter(other))}"; choose with --column'):
        assert read(save("a.jsonl", lines(*records))).tags()[-1] == TAGS


def test_labels_that_first_come_late_are_read(save):
    records = [{"text": CALM, "entities": []}] * 3_000 + [{"text": EVE, "entities": RIGHT}]
    assert read(save("a.jsonl", lines(*records))).tags()[-1] == TAGS
    assert read(save("b.jsonl", lines(*[{"text": CALM}] * 3_000, records[-1]))).tags()[-1] == TAGS


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_every_part_of_a_layout_has_an_option(tmp_path, suffix):
    row = {"text": "A title", "review": EVE, "a": json.dumps(RIGHT), "b": json.dumps(WRONG)}
    frame, path = pd.DataFrame([row | {"day": "Mon", "mail": "e@x"}]), tmp_path / f"a{suffix}"
    write = {".csv": frame.to_csv, ".parquet": frame.to_parquet}
    write.get(suffix, lambda path: frame.to_json(path, orient="records", lines=True))(path)
    chosen = {"text_column": "review", "column": "a", "fields": "day"}
    corpus = read(path, **chosen)
    assert (corpus.tags(), set(corpus.fields)) == ([TAGS], {"file", "document", "day"})
    assert self_scored(path, prediction_column="b", **chosen) == 1 / 4
    for name in chosen:
        with pytest.raises(InputError, match=r"no column 'z'; choose from .*'review'"):
            read(path, **chosen | {name: "z"})


def test_an_option_may_name_a_path_into_a_record(save):
    record = {"in": {"body": EVE}, "out": [{"content": json.dumps(RIGHT)}], "meta": {"site": "a"}}
    paths = {"text_column": "in.body", "column": "out.0.content", "fields": ["meta.site"]}
    corpus = read(save("a.jsonl", lines(record)), **paths)
    assert (corpus.tags(), corpus.fields["meta.site"]) == ([TAGS], ["a"])


def test_the_text_column_of_one_file_need_not_be_in_the_others(save):
    path = save("a.jsonl", lines({"text": EVE, "spans": RIGHT}))
    with pytest.warns(SeqriskWarning, match='has no "review", so "text" was read'):
        assert as_labelled(path, text_column="review").tags() == [TAGS]
    assert shown(read(save("a.conll", "a X\n"), text_column="review")) == "a/X"
    assert shown(read(save("b.conll", "x a X\n"), text_column="2")) == "a/X"


def test_a_text_without_a_name_is_found_by_quotes_or_else_asked_for(save):
    span = {"start": 13, "end": 17, "label": "LOC", "text": "Oslo"}
    assert read(save("a.jsonl", lines({"a": CALM, "b": EVE, "c": [span]}))).words(0) == EVE.split()
    with pytest.raises(InputError, match=r"'a', 'b'. Name one with `text_column`"):
        read(save("a.csv", f"a,b\n{CALM},{EVE}\n"))


def test_label_studios_spans_stay_in_the_text_that_they_name(save):
    result = [{"to_name": "title", "value": value} for value in regions(RIGHT)]
    result += [{"to_name": "text", "value": value} for value in regions(WRONG)]
    path = save(
        "a.json",
        json.dumps([{"data": {"text": CALM, "title": EVE}, "annotations": [{"result": result}]}]),
    )
    with pytest.warns(SeqriskWarning, match="spans in another of their texts"):
        assert read(path).tags() == [TAGS]
        assert shown(read(path, text_column="text")) == "All/B-LOC is/O calm/O"


def test_a_yes_to_one_span_leaves_the_other_words_unknown(save):
    path = save(
        "a.jsonl", lines({"text": EVE, "spans": RIGHT[1:], "answer": "accept", "_view_id": "ner"})
    )
    with pytest.warns(SeqriskWarning, match="a yes to one span"):
        assert read(path).tags() == [["_", "_", "_", "B-LOC"]]
    with pytest.raises(InputError, match="line 1: a yes to one span"):
        as_labelled(path)


@pytest.mark.parametrize("columns", [["start", "end"], ["entity"], ["word", "start", "end"]])
def test_rows_of_spans_are_gathered_wherever_they_are(tmp_path, monkeypatch, columns):
    monkeypatch.setattr(files, "SHARD_BYTES", 50)
    spans = [{"text": EVE, **s, "entity": EVE[s["start"] : s["end"]]} for s in RIGHT]
    frame = pd.DataFrame([spans[0], {"text": CALM}, spans[1]]).assign(word=lambda f: f["entity"])
    frame = frame[["text", *columns, "label"]]
    frame.to_csv(tmp_path / "a.csv")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for source in (frame, tmp_path / "a.csv", tmp_path / "a.jsonl"):
        assert shown(read(source)) == GOLD


@quietly
def test_rows_of_spans_may_have_a_predicted_type_too(save):
    path = save("a.csv", f"text,start,end,label,pred\n{EVE},0,8,PER,LOC\n{EVE},13,17,LOC,LOC\n")
    with pytest.raises(InputError, match="`prediction_column`"):
        self_scored(path)
    assert self_scored(path, prediction_column="pred") == 1 / 2


@pytest.mark.parametrize(
    "rows",
    [
        "text,start,end,label\nIn Oslo,103,107,LOC\nTo Rome,203,207,LOC\nAt Bonn,3,7,LOC\n",
        "text,start,end,label\nIn Oslo,7,3,LOC\nTo Rome,7,3,LOC\n",
        "text,entity,label\nIn Oslo,Paris,LOC\nTo Rome,Bern,LOC\n",
    ],
)
def test_rows_of_spans_that_miss_their_texts_do_not_pass_for_unlabelled(save, rows):
    path = save("a.csv", rows)
    for source in path, pd.read_csv(path):
        for reader in read, as_labelled, partial(read, column="label"):
            with pytest.raises(InputError, match='most are not within their "text"'):
                reader(source)
    assert list(next(open_text(path).batches()))[:2] == [["In", "Oslo"], ["To", "Rome"]]


def test_times_beside_a_text_are_no_spans():
    rows = [
        {"text": "Oh yes", "start": n * 900, "end": n * 900 + 500, "label": "A"} for n in range(3)
    ]
    assert shown(read(rows)) == "Oh yes | Oh yes | Oh yes"


@pytest.mark.parametrize(
    "text",
    [
        "We took I-95",
        "She has blood type O\n",
        "Plan B\nType O\n",
        "Take I-95\nTake I-80\nTake I-5\n",
        "I love NYC\nWe hate LA\nYou like DC\n",
        "Hello, WORLD",
        "text, id",
        "word tag",
        "Name\tAda",
        "and/OR he/SHE",
        "TCP/IP",
        '["Sic"] he said',
        "[1, 2] are cited",
    ],
)
def test_a_text_file_is_prose_unless_it_clearly_shows_columns(save, text):
    assert "".join(map("".join, read(save("a.txt", text)))) == "".join(text.split())


@pytest.mark.slow
def test_real_sentences_each_come_back_whole_from_a_text_file(shared, tmp_path):
    corpus = read(
        [*sorted(shared.glob("corpora/ner/*/*.xz"))[::3], *shared.glob("corpora/pos/zh_hk/*")]
    )
    sentences = corpus.select(np.random.default_rng(0).choice(len(corpus), 5_000, replace=False))
    texts = [" ".join(words) + "\n" * (i % 2) for i, words in enumerate(sentences)]
    for i, text in enumerate(texts):
        (tmp_path / f"{i:04}.txt").write_text(text, "utf-8")
    back = read(tmp_path)
    found = dict.fromkeys(sorted(map(str, tmp_path.iterdir())), "")
    for name, words in zip(back.fields["file"], back, strict=True):
        found[name] += "".join(words)
    assert list(found.values()) == ["".join(text.split()) for text in texts]


WORDS = [
    "Oslo",
    "I-95",
    "O",
    "word",
    "text",
    "tag",
    "NA",
    "1",
    "a/B",
    "x,y",
    '"',
    "é",
    "[1]",
    "NYC",
]
TAGSETS = [["O", "O", "B-PER", "I-PER", "B-LOC"], ["NOUN", "VERB", "DET"]]


def spans_for(row):
    starts = np.cumsum([0, *(len(word) + 1 for word, _ in row)]).tolist()
    return [[a, a + len(w), t] for (w, t), a in zip(row, starts, strict=False) if t != "O"]


def table(rows, **options):
    return pd.DataFrame(rows).to_csv(index=False, **options)


def joined(row, part):
    return " ".join(pair[part] for pair in row)


SAVED = {
    "a.conll": lambda rows: "\n".join("".join(f"{w} {t}\n" for w, t in row) for row in rows),
    "b.txt": lambda rows: "\n".join("".join(f"{w}\t{t}\n" for w, t in row) for row in rows),
    "c.tsv": lambda rows: "".join(f"{joined(row, 0)}\t{joined(row, 1)}\n" for row in rows),
    "d.txt": lambda rows: "".join(" ".join(map("/".join, row)) + "\n" for row in rows),
    "e.csv": lambda rows: table(
        [{"sent_id": s, "text": w, "ner": t} for s, row in enumerate(rows) for w, t in row]
    ),
    "f.csv": lambda rows: table(
        [{"text": joined(r, 0), "tags": joined(r, 1)} for r in rows], sep=";"
    ),
    "g.csv": lambda rows: table([{"words": [*dict(r)], "gold": [*dict(r).values()]} for r in rows]),
    "h.jsonl": lambda rows: lines(
        *({"tokens": [{"form": w, "tag": t} for w, t in r]} for r in rows)
    ),
    "i.jsonl": lambda rows: lines(
        *({"text": joined(r, 0), "tokens": [*dict(r)], "x": spans_for(r)} for r in rows)
    ),
}


@st.composite
def labelled(draw):
    pair = st.tuples(st.sampled_from(WORDS), st.sampled_from(draw(st.sampled_from(TAGSETS))))
    sentence = st.lists(pair, min_size=1, max_size=4, unique_by=lambda pair: pair[0])
    return draw(st.lists(sentence, min_size=1, max_size=3))


@settings(max_examples=300)
@given(labelled(), st.sampled_from(list(SAVED)), st.sampled_from([".conll", ".csv", ".jsonl"]))
def test_convert_keeps_every_word_and_label_or_says_what_it_left_out(
    tmp_path_factory, rows, name, suffix
):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(SAVED[name](rows), "utf-8")
    with warnings.catch_warnings(record=True, action="always") as told:
        try:
            seqrisk.convert(path, path.with_name(f"out{suffix}"))
        except InputError:
            return
        back = read(path.with_name(f"out{suffix}"))
    words, tags = ([pair[i] for row in rows for pair in row] for i in (0, 1))
    written = "".join(map("".join, back))
    if back.tag_ids is None:  # Taken for prose, it keeps its labels as words.
        is_whole = written == "".join(path.read_text("utf-8").split()) or set(tags) == {"O"}
    else:
        found = [tag[-3:] for row in back.tags() for tag in row]
        is_whole = (written, found) == ("".join(words), [tag[-3:] for tag in tags])
    assert is_whole or told, (path.read_text("utf-8"), shown(back))


def test_inspect_gives_the_layout_the_counts_and_the_first_sentences(save):
    record = {"id": 1, "text": EVE, "spans": [*RIGHT, [0, 3, "NAME"]], "meta": {"a": 1}}
    path = save("a.jsonl", lines(record | {"output": {"LOC": ["Oslo", "Lima"]}}))
    [found] = inspect(path)
    assert (found.text, found.labels, found.predictions) == ("text", "spans", "output")
    assert (found.fields, found.unread) == (["id"], ["meta"])
    assert (found.contents.tokens, found.contents.overlapping, found.predicted.not_in_text) == (
        4,
        1,
        1,
    )
    assert found.contents.counts == {"PER": 1, "NAME": 1, "LOC": 1}
    printed = CliRunner().invoke(command, [str(path)]).stdout
    for part in ("because the name ends in .jsonl", GOLD.partition(" |")[0], "first 'Lima'"):
        assert part in printed
    as_json = json.loads(CliRunner().invoke(command, [str(path), "--json"]).stdout)
    assert as_json["files"][0]["predicted"]["counts"] == {"LOC": 2}


def test_inspect_takes_what_read_takes_and_shows_where_reading_stops(save):
    for source in (pd.DataFrame({"text": [EVE]}), iter([EVE.split()]), read([EVE.split()])):
        assert inspect(source)[0].contents.first == [EVE]
    [found] = inspect(save("a.csv", "word,tag\n\x1b[2J,O\na,b,c\n"))
    assert (found.labels, "line 3" in found.errors[0]) == ("tag", True)


def test_unlabelled_text_holds_no_layer_whatever_its_name():
    [batch] = open_text([{"text": EVE, "mine": json.dumps(RIGHT), "old": " ".join(TAGS)}]).batches()
    assert (set(batch.fields), batch.documents[0].fields) == ({"document"}, {})

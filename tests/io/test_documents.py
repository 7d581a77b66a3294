import csv
import json
import warnings
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrisk
from seqrisk import Corpus, InputError, SeqriskWarning
from seqrisk.corpus import text as streaming
from seqrisk.io.sources import open_text
from tests import raw, toy

PIECES = ["Oslo", "cafe\u0301", "Yahoo!", "U.S.", "don't", "😀", "東京", "=1", '"', ",", ".", "-"]
TEXTS = st.lists(st.sampled_from([*PIECES, " ", " ", "  ", "\r\n", "\n", "\t"]), max_size=14).map(
    "".join
)
ROWS = [
    {"id": 1, "text": "", "spans": []},
    {
        "id": 2,
        "text": " 😀 Yahoo! Japan\r\nsold  cafe\u0301s ",
        "spans": [
            {"start": 3, "end": 15, "label": "ORG", "text": "Yahoo! Japan"},
            {"start": 23, "end": 28, "label": "SHOP", "text": "cafe\u0301"},
        ],
    },
    {"id": 3, "text": " \r\n", "spans": []},
    {"id": 4, "text": 'Rain, "again".', "spans": []},
    {"id": 5, "text": "", "spans": []},
]
quietly = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")


@st.composite
def spans_in(draw, text):
    """Spans that do not overlap, and heed neither words nor sentences."""
    cuts = sorted(draw(st.sets(st.integers(0, len(text)), max_size=5))) if text.strip() else []
    return [
        {"start": start, "end": end, "label": draw(st.sampled_from("AB")), "text": text[start:end]}
        for start, end in pairwise(cuts)
        if draw(st.booleans())
    ]


@st.composite
def rivals(draw):
    common = {"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "A", "text": "Oslo"}]}
    predicted, gold = [common], [common]
    for text in draw(st.lists(TEXTS, max_size=5)):
        predicted.append({"text": text, "spans": draw(spans_in(text))})
        gold.append({"text": text, "spans": draw(st.just(predicted[-1]["spans"]) | spans_in(text))})
    # Whatever came before must not shift these, of which one runs across a sentence break.
    last = {
        "text": "Yahoo! Japan",
        "spans": [{"start": 0, "end": 12, "label": "B", "text": "Yahoo! Japan"}],
    }
    return [*predicted, last, common], [*gold, {**last, "spans": []}, common]


@given(st.lists(TEXTS, min_size=1, max_size=4), st.sampled_from([None, list]))
def test_every_token_is_the_text_at_its_offsets(texts, tokenizer):
    corpus = Corpus.from_texts(texts, tokenizer)
    found = zip(corpus, corpus.split(corpus.bounds.tolist()), corpus.documents, strict=True)
    for words, bounds, document in found:
        assert [document.text[start:end] for start, end in bounds] == words
    assert [blank.text for _, blank in corpus.blanks] == [t for t in texts if not t.strip()]


@quietly
@given(rivals())
def test_score_is_a_set_comparison_of_offsets_and_tag_gives_the_spans_back(case):
    predicted, gold = case
    raw.assert_scores_as_sets(seqrisk.score(predicted, gold), predicted, gold)
    assert seqrisk.tag(predicted, gold, documents=True) == predicted


@quietly
@settings(max_examples=25)
@given(rivals(), st.sampled_from([".jsonl", ".json.gz", ".csv", ".parquet"]))
def test_any_documents_survive_a_file(tmp_path_factory, case, suffix):
    path, rows = tmp_path_factory.mktemp("out") / f"a{suffix}", case[0]
    seqrisk.convert(rows, path, documents=True)
    assert seqrisk.tag(f"predictions:{path}", path, documents=True) == rows


@quietly
@pytest.mark.slow
@given(rivals())
def test_a_docbin_has_the_texts_and_the_entities(tmp_path_factory, case):
    spacy = pytest.importorskip("spacy")
    path = tmp_path_factory.mktemp("out") / "a.spacy"
    rows = [{**row, "id": i} for i, row in enumerate(case[0])]
    seqrisk.convert(rows, path, documents=True)
    docs = list(
        spacy.tokens.DocBin(store_user_data=True).from_disk(path).get_docs(spacy.vocab.Vocab())
    )
    assert [(doc.user_data["id"], doc.text) for doc in docs] == list(
        enumerate(r["text"] for r in rows)
    )
    found = {(i, e.start_char, e.end_char, e.label_) for i, d in enumerate(docs) for e in d.ents}
    assert found == raw.triples(rows)
    for gold in (path, docs):
        raw.assert_scores_as_sets(seqrisk.score(rows, gold), rows, rows)


@quietly
@pytest.mark.parametrize("name", ["en_ewt/email.conll.xz", "it_kind/fiction.conll.xz"])
def test_real_documents_are_scored_as_sets(shared, name):
    corpus = seqrisk.read(shared / "corpora/ner" / name).select(slice(600))
    gold, model = raw.documents(corpus), seqrisk.train(corpus.select(slice(200)), iterations=15)
    predicted = seqrisk.tag(model, gold, documents=True)
    assert [record["text"] for record in predicted] == [record["text"] for record in gold]
    assert all(r["text"][s["start"] : s["end"]] == s["text"] for r in predicted for s in r["spans"])
    raw.assert_scores_as_sets(seqrisk.score(predicted, gold), predicted, gold)


@quietly
def test_a_csv_keeps_its_texts_as_another_reader_sees_them(tmp_path):
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([["id", "text"], *([r["id"], r["text"]] for r in ROWS)])
    seqrisk.write(seqrisk.tag(ROWS, tmp_path / "in.csv", documents=True), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as stream:
        rows = [
            {**r, "id": int(r["id"]), "spans": json.loads(r["spans"])}
            for r in csv.DictReader(stream)
        ]
    assert rows == ROWS


def test_a_text_that_is_a_formula_is_guarded_and_said_to_be(tmp_path):
    with pytest.warns(SeqriskWarning, match=r"formulas \(1 in all\)"):
        seqrisk.convert([{"text": "=1+1", "n": -1}], tmp_path / "a.csv", documents=True)
    assert (tmp_path / "a.csv").read_text().split() == ["n,text,spans", "-1,'=1+1,[]"]


@quietly
@pytest.mark.parametrize("tokens", [1, 5, 9])
def test_batches_cut_no_document_and_lose_no_blank_one(monkeypatch, tokens):
    monkeypatch.setattr(streaming, "BATCH_TOKENS", tokens)
    rows = ROWS * 3
    assert seqrisk.tag(ROWS, iter(rows), documents=True, threads=2) == rows
    assert seqrisk.tag(ROWS, seqrisk.read(rows), documents=True) == rows


def test_no_sentence_ends_inside_a_span():
    row = {"text": "At Yahoo! Japan. Then home.", "spans": [[3, 15, "ORG"]]}
    assert seqrisk.read([row]).tags() == [["O", "B-ORG", "I-ORG", "I-ORG", "O"], ["O"] * 3]
    tagged = seqrisk.tag([row], Corpus.from_texts(row["text"]))
    assert tagged.tags() == seqrisk.read([row]).tags()


def test_overlaps_go_to_the_longer_then_the_surer_then_the_first():
    spans = [
        [0, 5, "A"],
        [0, 8, "B"],
        [9, 14, "C", 0.2],
        [12, 17, "D", 0.7],
        [21, 26, "F"],
        [18, 23, "E"],
    ]
    corpus = seqrisk.read([{"text": "aa bb cc dd ee ff gg hh ii", "spans": spans}])
    assert [tag for tag in corpus.tags()[0] if tag[0] == "B"] == ["B-B", "B-D", "B-E"]
    assert len(corpus.spans[0]) == 6


def test_offsets_that_leave_out_returns_are_told_by_their_quotes():
    span = {"start": 4, "end": 8, "label": "LOC", "text": "Oslo"}
    with warnings.catch_warnings(action="error"):
        corpus = seqrisk.read([{"text": "a\r\nb\r\nOslo\r\n", "spans": [span]}])
    assert corpus.spans[2][0][:2] == (6, 10)


def test_new_text_carries_no_trace_of_its_spans():
    seen = open_text(ROWS).sample(100)
    assert seen.spans is None
    assert [document.fields for document in dict.fromkeys(seen.documents)] == [{"id": 2}, {"id": 4}]


@pytest.mark.parametrize("tokens", [2, 50_000])
def test_tokenized_text_has_the_documents_that_it_marks(save, tmp_path, monkeypatch, tokens):
    monkeypatch.setattr(streaming, "BATCH_TOKENS", tokens)
    lines = "-DOCSTART- O\n\nIn O\nOslo B-LOC\n\nLima B-LOC\n\n-DOCSTART- O\n\nNo O\n"
    seqrisk.convert(save("a.conll", lines), tmp_path / "a.jsonl", documents=True)
    first, second = raw.load(tmp_path / "a.jsonl")
    assert (first["text"], second["text"]) == ("In Oslo\nLima", "No")
    assert [(span["start"], span["text"]) for span in first["spans"]] == [(3, "Oslo"), (8, "Lima")]


def test_a_text_file_is_a_document_unless_it_is_long(tmp_path):
    model, long = seqrisk.train(toy.tagged(20), iterations=2), "the dogs watch.\n" * 10_000
    for name, text in {"a": "Oslo walks.\nLima too.", "b": "", "c": long}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    a, b, *parts = seqrisk.tag(model, tmp_path, documents=True)
    assert [span["text"] for span in a["spans"]] == ["Oslo", "walks", ".", "Lima", "too", "."]
    assert (b["file"], b["text"]) == (str(tmp_path / "b.txt"), "")
    assert len({part["file"] for part in parts}) == 2
    assert "".join(part["text"] for part in parts) == long


def test_a_format_without_room_for_spans_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"conll cannot hold documents.*\.jsonl"):
        seqrisk.convert(ROWS, tmp_path / "a.conll", documents=True)

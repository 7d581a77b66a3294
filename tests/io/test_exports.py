"""What annotation tools and libraries write, in small files made after each one's own layout."""

import contextlib
import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrisk
from seqrisk import InputError, SeqriskWarning, read
from seqrisk.io.sources import as_labelled, open_text
from tests.corpus.helpers import shown

EVE, CALM, NOISE = "Eve Roth saw Oslo", "All is calm", "Snow fell"
GOLD = "Eve/B-PER Roth/I-PER saw/O Oslo/B-LOC | All/O is/O calm/O"
RIGHT = [{"start": 0, "end": 8, "label": "PER"}, {"start": 13, "end": 17, "label": "LOC"}]
WRONG = [{"start": 0, "end": 3, "label": "LOC"}]


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def regions(spans):
    return [{"start": s["start"], "end": s["end"], "labels": [s["label"]]} for s in spans]


def result(spans, **more):
    others = [{"value": {"choices": ["news"]}}, {"type": "relation"}]
    return {"result": [{"value": region} for region in regions(spans)] + others, **more}


def task(text, *annotations, predicted=WRONG):
    data = {"passage": text, "lang": "en"}
    return {"id": 1, "data": data, "annotations": annotations, "predictions": [result(predicted)]}


def argilla_1(text, annotation, status):
    words = {"text": text, "tokens": text.split()}
    return {**words, "prediction": [["LOC", 0, 3, 0.4]], "annotation": annotation, "status": status}


def argilla_2(text, spans, status):
    responses = {"good": [{"value": "yes"}], "names": [{"value": spans, "user_id": "u"}]}
    suggestions = {"names": {"value": WRONG, "score": None, "agent": None}}
    parts = {"responses": responses, "suggestions": suggestions, "metadata": {"lang": "en"}}
    return {"id": "1", "fields": {"text": text}, **parts, "status": status}


def argilla_flat(text, answers):
    responses = {"q.responses": [*answers.values()], "q.responses.status": [*answers]}
    return {"text": text, "status": "pending", **responses, "q.suggestion": WRONG}


def as_csv(rows):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, ["annotation_id", "annotator", "marks", "text"])
    writer.writeheader()
    writer.writerows(
        {**row, "marks": json.dumps(row["marks"]) if "marks" in row else ""} for row in rows
    )
    return stream.getvalue()


MINIMAL = [
    {"text": EVE, "annotator": 1, "annotation_id": 1, "marks": regions(RIGHT)},
    {"text": NOISE, "annotator": None, "annotation_id": None},
    {"text": CALM, "annotator": 1, "annotation_id": 2},
]
# In each, the record of NOISE has no accepted answer.
REVIEWED = {
    "prodigy.jsonl": lines(
        {"text": EVE, "spans": [*RIGHT, {**WRONG[0], "answer": "reject"}], "answer": "accept"},
        {"text": NOISE, "spans": WRONG, "answer": "Reject"},
        {"text": CALM, "answer": "accept"},
    ),
    "label_studio.json": json.dumps(
        [
            task(EVE, result(RIGHT, updated_at="2024-02"), result(WRONG, updated_at="2024-01")),
            task(NOISE, result(WRONG, was_cancelled=True)),
            task(CALM, result([], ground_truth=True), result(WRONG)),
        ],
        indent=1,
    ),
    "label_studio_minimal.json": json.dumps(MINIMAL),
    "label_studio.csv": as_csv(MINIMAL),
    "argilla_1.jsonl": lines(
        argilla_1(EVE, RIGHT, "Validated"),
        argilla_1(NOISE, WRONG, "Discarded"),
        argilla_1(CALM, [], "Validated"),
    ),
    "argilla_2.json": json.dumps(
        [
            argilla_2(EVE, RIGHT, "completed"),
            argilla_2(NOISE, WRONG, "pending"),
            argilla_2(CALM, [], "completed"),
        ]
    ),
    "argilla_flat.jsonl": lines(
        argilla_flat(EVE, {"draft": WRONG, "submitted": RIGHT}),
        argilla_flat(NOISE, {"discarded": WRONG}),
        argilla_flat(CALM, {"submitted": []}),
    ),
}


def piece(tag, start, end):
    return {
        "entity": tag,
        "score": 0.9,
        "index": start + 1,
        "word": "?",
        "start": start,
        "end": end,
    }


PIECES = [piece("B-PER", 0, 1), piece("B-LOC", 1, 3), piece("I-PER", 4, 8), piece("B-LOC", 13, 17)]
FOUND = [
    {"entity_type": s["label"], "start": s["start"], "end": s["end"], "score": 0.8} for s in RIGHT
]
ANSWERS = {EVE: RIGHT, CALM: []}
STORED = {
    "gliner.json": json.dumps(
        [
            {"tokenized_text": EVE.split(), "ner": [[0, 1, "PER"], [3, 3, "LOC"]]},
            {"tokenized_text": CALM.split(), "ner": []},
        ]
    ),
    "presidio.jsonl": lines({"text": EVE, "results": FOUND}, {"text": CALM, "results": []}),
    "doccano.jsonl": lines(
        {"data": EVE, "label": [[0, 8, "PER"], [13, 17, "LOC"]]}, {"data": CALM}
    ),
    "two_keys.jsonl": lines(*({"text": t, "label": [], "ents": s} for t, s in ANSWERS.items())),
    "pieces.jsonl": lines({"text": EVE, "entities": PIECES}, {"text": CALM, "entities": []}),
}


@pytest.mark.parametrize("name", REVIEWED)
def test_only_accepted_answers_are_labels(save, name):
    path = save(name, REVIEWED[name])
    with pytest.warns(SeqriskWarning, match=f"left out .1 in all, first '{NOISE}'"):
        assert shown(as_labelled(path)) == GOLD
    assert shown(open_text(path).sample(99)) == f"{EVE} | {NOISE} | {CALM}"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STORED)
def test_stored_output_is_read(save, name):
    assert shown(as_labelled(save(name, STORED[name]))) == GOLD


@pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
@pytest.mark.parametrize("name", REVIEWED)
def test_an_exports_predictions_are_scored_against_its_answers(save, name):
    path = save(name, REVIEWED[name])
    accuracy = seqrisk.score(f"predictions:{path}", path).metrics["accuracy"].value
    has_predictions = re.search("prediction|suggestion", REVIEWED[name])
    assert accuracy == pytest.approx(3 / 7 if has_predictions else 1)


def test_predictions_never_fill_in_for_missing_answers(save):
    path = save(
        "a.jsonl", lines({"text": EVE, "spans": RIGHT}, {"text": CALM, "prediction": WRONG})
    )
    with pytest.raises(InputError, match=r"line 2: .*must not be mixed"):
        read(path)


def test_predictions_that_stand_in_for_labels_draw_a_warning(save):
    path = save("a.jsonl", lines(*({"text": t, "prediction": s} for t, s in ANSWERS.items())))
    with pytest.warns(SeqriskWarning, match='"prediction" is read as labels'):
        assert shown(as_labelled(path)) == GOLD


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (PIECES, "lacks its text"),
        (FOUND, "lacks its text"),
        (
            [task(EVE, {"result": [{"value": {"start": 0, "end": 3, "taxonomy": [["a"]]}}]})],
            "no span",
        ),
    ],
)
def test_spans_that_cannot_be_placed_or_named_are_refused(save, record, message):
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        read(save("a.json", json.dumps(record)))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("B-PER L-PER U-LOC", "B-PER L-PER O U-LOC"),
        ("B-PER E-PER S-LOC", "B-PER E-PER O S-LOC"),
        ("PER E-MAIL E-MAIL", "B-PER B-E-MAIL O B-E-MAIL"),
    ],
)
def test_labels_that_are_tags_get_no_second_prefix(save, labels, expected):
    spans = [*zip((0, 4, 13), (3, 8, 17), labels.split(), strict=True)]
    assert read(save("a.jsonl", lines({"text": EVE, "spans": spans}))).tags() == [expected.split()]


@pytest.mark.parametrize("score", [0.9, 1])
def test_overlapping_spans_are_kept_and_the_longest_gives_the_tags(save, score):
    inner = {"entity_type": "URL", "start": 4, "end": 8, "score": score}
    corpus = read(save("a.jsonl", lines({"text": EVE, "results": [inner, *RIGHT]})))
    assert [span.label for span in corpus.spans[0]] == ["PER", "URL", "LOC"]
    assert shown(corpus) == GOLD.partition(" |")[0]


def test_unaggregated_parts_of_speech_stay_as_they_are(save):
    record = {"text": NOISE, "entities": [piece("NOUN", 0, 4), piece("VERB", 5, 9)]}
    assert shown(read(save("a.jsonl", lines(record)))) == "Snow/NOUN fell/VERB"


def test_a_warning_counts_the_spans_and_shows_the_first(save):
    record = {"text": EVE, "spans": [[1, 3, "PER"], [13, 15, "LOC"]]}
    with pytest.warns(SeqriskWarning, match="line 2: .*inside a word.*4 in all, first 've'"):
        read(save("a.jsonl", lines({"text": CALM, "spans": []}, record, record)))


WORDS = st.lists(st.sampled_from(["🎉", "𝒜b", "a", "a", "é"]), min_size=1, max_size=8)
LENGTHS = {"characters": len, "UTF-16": lambda text: len(text.encode("utf-16-le")) // 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.mark.filterwarnings("error")
@given(WORDS, WORDS, st.sampled_from(list(LENGTHS)))
def test_a_quote_shows_how_offsets_count(folder, before, after, unit):
    words, start = [*before, "Eve", *after], LENGTHS[unit](" ".join([*before, ""]))
    span = {"start": start, "end": start + 3, "label": "PER", "text": "Eve"}
    (folder / "a.jsonl").write_text(lines({"text": " ".join(words), "spans": [span]}))
    assert read(folder / "a.jsonl").tags() == [["B-PER" if w == "Eve" else "O" for w in words]]


@pytest.mark.parametrize(
    ("text", "span", "expected", "warning"),
    [
        ("🎉🎉 Eve saw Oslo", [5, 8, "X"], "Eve", "only in UTF-16 units"),
        ("🎉🎉🎉 am Al or Bo", [7, 9, "X"], "Al", "quote no text"),
        ("Eve saw Oslo", {"start": 2, "end": 6, "label": "X", "text": "Oslo"}, "Oslo", "moved"),
        ("Eve saw Oslo", {"start": 0, "end": 3, "label": "X", "text": "***"}, "Eve", "not in the"),
    ],
)
def test_doubtful_offsets_draw_a_warning(save, text, span, expected, warning):
    with pytest.warns(SeqriskWarning, match=warning):
        corpus = read(save("a.jsonl", lines({"text": text, "spans": [span]})))
    assert re.findall(r"(\S+)/B-X", shown(corpus)) == [expected]


ANN = "T1\tPER 0 8\tEve Roth\nR1\tSaw Arg1:T1 Arg2:T2\n#1\tNotes T1\tsure\nT2\tLOC {} {}\tOslo\n"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("newline", "start"), [("\n", 13), ("\r\n", 14), ("\r\n", 13)])
def test_brat_is_read_with_its_text(save, tmp_path, newline, start):
    save("a.txt", f"Eve Roth{newline}saw Oslo{newline}")
    save("a.ann", ANN.format(start, start + 4))
    save("b.txt", CALM)
    save("b.ann", "")
    assert shown(as_labelled(tmp_path)) == GOLD.replace(" saw", " | saw")


@pytest.mark.parametrize(("newline", "start"), [("\n", 5), ("\r\n", 5), ("\r\n", 7)])
def test_a_span_in_parts_is_placed_by_each_parts_quote(save, newline, start):
    save("a.txt", f"A{newline}Bb{newline}Eve{newline}Roth saw")
    second = start + 4 + (start == 7)
    with pytest.warns(SeqriskWarning, match="several parts") as caught:
        corpus = read(save("a.ann", f"T1\tPER {start} {start + 3};{second} {second + 4}\tEve Roth"))
    assert (shown(corpus), len(caught)) == ("A/O | Bb/O | Eve/B-PER Roth/I-PER saw/O", 1)


def test_faults_in_brat_are_named(save):
    path = save("a.ann", "T1\tPER 0 3;9 12\tEve saw\nT2\tLOC thirteen\n")
    with pytest.raises(InputError, match=r"needs its text, NAME\.txt"):
        read(path)
    save("a.txt", EVE)
    with pytest.raises(InputError, match=r"a\.ann, line 2: "):
        read(path)
    with pytest.warns(SeqriskWarning, match="line 1: spans in several parts"):
        read(save("a.ann", "T1\tPER 0 3;9 12\tEve saw\n"))
    with pytest.raises(InputError, match="only read"):
        seqrisk.write(seqrisk.Corpus.from_texts(EVE), path.with_name("b.ann"))


@pytest.fixture
def doc():
    spacy = pytest.importorskip("spacy")
    starts = [word in ("Eve", "All") for word in f"{EVE} {CALM}".split()]
    words, pos = f"{EVE} {CALM}".split(), ["PROPN", "PROPN", "VERB", "PROPN", "DET", "AUX", "ADJ"]
    return spacy.tokens.Doc(spacy.vocab.Vocab(), words, sent_starts=starts, pos=pos)


def saved_both_ways(doc, save):
    from spacy.tokens import DocBin

    return save("a.spacy", DocBin(docs=[doc]).to_bytes()), save("a.jsonl", lines(doc.to_json()))


def named(doc):
    return [doc.char_span(span["start"], span["end"], span["label"]) for span in RIGHT]


def test_spacys_entities_with_blocked_tokens(doc, save):
    doc.set_ents(named(doc), blocked=[doc[2:3]])
    for path in saved_both_ways(doc, save):
        assert shown(as_labelled(path)) == GOLD
        assert read(path, column="upos").tags()[1] == ["DET", "AUX", "ADJ"]


def test_spacys_span_groups(doc, save):
    doc.spans["mine"], doc.spans["sc"] = named(doc)[:1], [*named(doc), doc.char_span(4, 8, "X")]
    for path in saved_both_ways(doc, save):
        with pytest.warns(SeqriskWarning, match="overlap"):
            assert shown(as_labelled(path)) == GOLD
        assert shown(read(path, column="mine")) == GOLD.replace("B-LOC", "O")


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


DOC = {"text": "Eve", "tokens": [{"start": 0, "end": 3, "pos": "X"}], "spans": {"sc": WRONG}}
SAMPLES = [
    task(EVE, result(RIGHT)),
    argilla_1(EVE, RIGHT, None),
    argilla_2(EVE, RIGHT, "completed"),
]
SAMPLES += [
    argilla_flat(EVE, {"submitted": RIGHT}),
    MINIMAL[0],
    json.loads(STORED["gliner.json"])[0],
    DOC,
]


@pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
@settings(max_examples=500)
@given(st.data(), st.sampled_from([None, 7, -1, 0.5, "x", "", [], {}, [None], [[]], {"a": 1}]))
def test_a_damaged_export_is_read_or_refused_but_never_crashes(folder, data, damage):
    record = parent = json.loads(json.dumps(data.draw(st.sampled_from(SAMPLES))))
    *path, last = data.draw(st.sampled_from(list(places(record))[1:]))
    for key in path:
        parent = parent[key]
    parent[last] = damage
    (folder / "a.jsonl").write_text(lines(record))
    with contextlib.suppress(InputError):
        assert all(read(folder / "a.jsonl").vocabulary)

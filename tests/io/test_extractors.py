"""Entities as extractors and scripts write them: strings, raw answers, and spans that nest."""

import json
import re
from dataclasses import dataclass

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrisk
from seqrisk import InputError, SeqriskWarning
from tests import raw
from tests.io.test_exports import lines

pytestmark = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")

TEXT = "Eve Roth saw Oslo in 2024"
SPANS = [(0, 8, "PER"), (13, 17, "LOC")]
OBJECTS = [{"text": "Eve Roth", "type": "PER"}, {"text": "Oslo", "type": "LOC"}]


def spans_of(corpus):
    return [span[:3] for row in corpus.spans for span in row]


def each(form):
    return [form(start, end, label, TEXT[start:end]) for start, end, label in SPANS]


FORMS = {
    "label first": each(lambda a, b, label, text: [label, a, b]),
    "quote first": each(lambda a, b, label, text: [text, a, b, label]),
    "quote last": each(lambda a, b, label, text: [a, b, label, text, 0.5]),
    "label and quote first": each(lambda a, b, label, text: [label, text, a, b]),
    "an id": each(lambda a, b, label, text: [a, b, label, "Q42"]),
    "a pair": each(lambda a, b, label, text: [[a, b], label]),
    "a pair in an object": each(lambda a, b, label, text: {"span": [a, b], "type": label}),
    "a length": each(lambda a, b, label, text: {"offset": a, "length": b - a, "kind": label}),
    "camel case": each(lambda a, b, label, text: {"startIndex": a, "endIndex": b, "Tag": label}),
    "nested place": each(lambda a, b, label, text: {"at": {"from": a, "to": b}, "class": label}),
    "nested all": each(
        lambda a, b, label, text: {"type": "x", "value": {"start": a, "end": b, "labels": [label]}}
    ),
    "unknown keys": each(lambda a, b, label, text: {"begin": a, "end": b, "q": text, "z": label}),
    "wrong offsets": each(
        lambda a, b, label, text: {"entity": text, "type": label, "start": a + 1, "end": b + 3}
    ),
    "no offsets": each(lambda a, b, label, text: {"word": text, "label": label, "start": None}),
    "columns": {"start": [0, 13], "end": [8, 17], "label": ["PER", "LOC"]},
    "offsets by type": {"PER": [[0, 8]], "LOC": [[13, 17]]},
    "objects": OBJECTS,
    "names": each(lambda a, b, label, text: {"name": text, "category": label}),
    "pairs": each(lambda a, b, label, text: [text, label]),
    "reversed pairs": each(lambda a, b, label, text: [label, text]),
    "strings by type": {"PER": ["Eve Roth"], "LOC": "Oslo", "ORG": [], "why": "It is clear."},
    "types by string": {"Eve Roth": "PER", "Oslo": "LOC"},
    "objects by type": {"PER": [{"offsets": [0, 8]}], "LOC": [{"text": "Oslo"}]},
    "one key each": each(lambda a, b, label, text: {label: text}),
    "wrapped": {"reasoning": "Oslo", "entities": OBJECTS},
    "a remark with JSON": {"why": 'It has {"ORG": []}', "found": OBJECTS},
    "wrapped twice": {"result": {"found": OBJECTS}},
    "JSON": json.dumps({"entities": OBJECTS}),
    "JSON items": list(map(json.dumps, OBJECTS)),
    "a code fence": f"Here they are:\n```json\n{json.dumps(OBJECTS, indent=1)}\n```\nDone.",
    "words before": f"I found [2] of them: {json.dumps(OBJECTS)}",
    "words after": f"{json.dumps({'entities': OBJECTS})}\nAsk for more.",
    "thoughts": f'<think>Is it {{"ORG": ["Oslo"]}}?</think>\n{json.dumps(OBJECTS)}',
    "a whole response": {"id": "a", "choices": [{"message": {"content": json.dumps(OBJECTS)}}]},
    "a block of text": [{"type": "text", "text": f"Here: {json.dumps(OBJECTS)}"}],
    "a call of a tool": {"name": "extract", "arguments": json.dumps({"entities": OBJECTS})},
    "parts": each(lambda a, b, label, text: {"type": label, "text": [text], "offsets": [[a, b]]}),
    "offsets by string": {"PER": {"Eve Roth": [[0, 7]]}, "LOC": {"Oslo": [[13, 16]]}},
    "NumPy objects": "[{'start': np.int64(0), 'end': np.int64(8), 'label': np.str_('PER')}\n"
    " {'start': 13, 'end': 17, 'label': 'LOC', 'score': np.float32(0.5)}]",
    "NumPy arrays": "[array(['0', '8', 'PER'], dtype=object)\n"
    " array(['13', '17', 'LOC'], dtype='<U3')]",
}


@pytest.mark.parametrize("key", ["entities", "response"])
@pytest.mark.parametrize("form", FORMS)
def test_spans_are_recognised_by_what_they_hold(save, tmp_path, form, key):
    records = [{"text": TEXT, key: FORMS[form]}, {"text": "No one", key: []}]
    pd.DataFrame(records).to_csv(tmp_path / "a.csv", index=False)
    for path in (save("a.jsonl", lines(*records)), tmp_path / "a.csv"):
        assert spans_of(seqrisk.read(path)) == SPANS


@dataclass
class Answer:
    entities: list


@pytest.mark.parametrize("answer", [*FORMS.values(), Answer(OBJECTS)], ids=[*FORMS, "an object"])
def test_a_function_may_answer_in_any_of_those_forms(answer):
    [found] = seqrisk.tag(seqrisk.span_tagger(lambda text: answer), [TEXT.split()], documents=True)
    assert [(span["start"], span["end"], span["label"]) for span in found["spans"]] == SPANS


@pytest.mark.parametrize(
    "value",
    [
        "I found Eve Roth.",
        '[{"text": "Oslo", "type": "LO',
        'Here: [{"text": "Oslo", "type": "LOC"}, {"text": "Ev',
        'Here: [{"text": "Oslo", "type": "LOC"}',
        ["Oslo"],
        {"entities": ["Oslo"]},
        [{"text": "Oslo"}],
        [{"start": 0, "end": 8}],
        [{"start": 0, "end": 8, "text": "Eve Roth"}],
        [["Eve Roth", 0, 8]],
        [[0, 8, 1]],
        [None],
        [[[0, 8, "PER"], [13, 17, "LOC"]]],
        7,
    ],
    ids=str,
)
def test_a_value_that_is_not_understood_is_an_error_and_never_o(save, value):
    path = save(
        "a.jsonl", lines({"text": TEXT, "entities": SPANS}, {"text": TEXT, "entities": value})
    )
    with pytest.raises(InputError, match=r"line 2: .*`column`"):
        seqrisk.read(path)


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(["Al", "Alba", "Bo", "x", "Al,", "(Bo)"]), min_size=1, max_size=7),
    st.lists(st.sampled_from(["Al", "Bo", "Al Bo", "Cy"]), max_size=4),
)
def test_a_string_marks_all_its_occurrences_or_as_many_as_it_is_listed(words, strings):
    text, expected = " ".join(words), []
    for string in set(strings):
        places = [(*m.span(), "X") for m in re.finditer(rf"\b{string}\b", text)]
        expected += (places[: strings.count(string)] if strings.count(string) > 1 else places) or [
            (0, 0, "X")
        ]
    corpus = seqrisk.read([{"text": text, "entities": {"X": strings}}])
    assert sorted(spans_of(corpus)) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "string", "found"),
    [
        ("他去南京了", "南京", "南京"),
        ("서울에 갔다", "서울", "서울"),
        ("to new\n york", "New York", "new\n york"),
        ("a cafe\u0301 here", "café", "cafe\u0301"),
        ("रामायण", "राम", ""),
    ],
)
def test_whole_words_in_other_scripts_and_spellings(text, string, found):
    [(start, end, _)] = spans_of(seqrisk.read([{"text": text, "entities": [[string, "X"]]}]))
    assert text[start:end] == found


@pytest.mark.parametrize("match", ["exact", "overlap", "cover"])
@pytest.mark.parametrize("place", [{}, {"start": 13, "end": 17}, {"start": 90, "end": 94}])
def test_a_string_that_is_not_in_the_text_is_a_false_positive(match, place):
    answer = [{"text": "Eve Roth", "type": "per"}, {"text": "Lima", "type": "Loc", **place}]
    gold = [{"text": TEXT, "spans": SPANS}]
    for model in ([{"text": TEXT, "answer": answer}], seqrisk.span_tagger(lambda text: answer)):
        result = seqrisk.score(model, gold, match=match)
        assert (result.metrics["precision"].value, result.metrics["recall"].value) == (0.5, 0.5)
        assert result.not_in_text == 0.5
        assert len(seqrisk.tag(model, gold, documents=True)[0]["spans"]) == 1


def test_types_are_one_whatever_their_letter_case():
    gold = [{"text": text, "spans": SPANS} for text in (TEXT, f"{TEXT}!")]
    answers = [{"PER": ["Eve Roth"], "loc": ["Oslo"]}, {"Per": ["Eve Roth"], "LOC": ["Oslo"]}]
    stored = [{"text": row["text"], "output": a} for row, a in zip(gold, answers, strict=True)]
    result = seqrisk.score(stored, gold)
    assert (result.metrics["f1"].value, len(result.per_type)) == (1, 2)


@st.composite
def nested(draw):
    text = "Bank of New York. Times Square"
    edges = st.sampled_from([(0, 4), (0, 16), (8, 16), (8, 23), (12, 16), (18, 30)])
    chosen = draw(st.sets(st.tuples(edges, st.sampled_from("AB")), min_size=1, max_size=5))
    spans = [{"start": a, "end": b, "label": t, "text": text[a:b]} for (a, b), t in sorted(chosen)]
    return [
        {"text": text, "spans": spans},
        {"text": "A", "spans": [{"start": 0, "end": 1, "label": "A"}]},
    ]


@settings(max_examples=30)
@given(nested(), nested(), st.sampled_from([".jsonl", ".csv", ".parquet"]))
def test_nested_spans_are_scored_converted_and_written(tmp_path_factory, predicted, gold, suffix):
    path = tmp_path_factory.mktemp("out") / f"a{suffix}"
    seqrisk.convert(predicted, path, documents=True)
    raw.assert_scores_as_sets(seqrisk.score(f"predictions:{path}", gold), predicted, gold)
    assert raw.triples(seqrisk.tag(predicted, gold, documents=True)) == raw.triples(predicted)


NESTED = [{"text": "Bank of Oslo", "spans": [[0, 12, "ORG"], [8, 12, "LOC"]]}]


@pytest.mark.slow
def test_a_docbin_keeps_nested_spans(tmp_path):
    pytest.importorskip("spacy")
    seqrisk.convert(NESTED, tmp_path / "a.spacy", documents=True)
    assert spans_of(seqrisk.read(tmp_path / "a.spacy")) == [(0, 12, "ORG"), (8, 12, "LOC")]


def test_whatever_flattens_spans_says_so(tmp_path):
    with pytest.warns(SeqriskWarning, match="overlap a longer one.*learns only from the longer"):
        seqrisk.train(NESTED, iterations=1)
    with pytest.warns(SeqriskWarning, match="overlap a longer one.*`documents"):
        seqrisk.convert(NESTED, tmp_path / "a.conll")

"""`tag --mask`: no marked span survives, and the rest stays as it was."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrisk
from seqrisk import InputError


def first_of(**phrases):
    """Return a tagger that marks the first copy of each phrase, by its type."""

    def spans(text):
        found = ((text.find(phrase), phrase, type) for type, phrase in phrases.items())
        return [{"start": at, "end": at + len(p), "label": t} for at, p, t in found if at >= 0]

    return seqrisk.span_tagger(spans)


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("Ada Byron", "Hi  Ada Byron!\n\nBye, ADA\nBYRON.", "Hi  [PER]!\n\nBye, [PER]."),
        ("Ada", "Ask @Ada's aunt. Adam and Ada left.", "Ask @[PER]'s aunt. Adam and [PER] left."),
        ("Will", "Will said that he will go.", "[PER] said that he will go."),
        ("bob", "bob met bob", "[PER] met [PER]"),
        ("of", "of one of two of three", "[PER] one of two of three"),
        ("555 0100", "Call 555 0100 or 555  0100.", "Call [PER] or [PER]."),
        ("王小明", "我见了王小明。王小明走了。", "我见了[PER]。[PER]走了。"),
        ("Jr. Then", "See Bo Jr. Then go.", "See Bo [PER] go."),
    ],
)
def test_a_span_and_its_copies_are_replaced(phrase, text, expected):
    [record] = seqrisk.tag(first_of(PER=phrase), [{"text": text}], mask=True)
    assert record["text"] == expected
    assert [span["text"] for span in record["spans"]] == ["[PER]"] * expected.count("[PER]")


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "txt", "conll", "conllu", "tsv"])
def test_no_field_of_any_output_keeps_a_span(tmp_path, suffix):
    rows = [
        {
            "id": "lovelace-1",
            "from": "ada.lovelace@example.org",
            "meta": {"cc": ["LOVELACE, Ada"], "phone": 5550100, "size": 3},
            "text": "Ada Lovelace is on 5550100.",
        },
        {"id": "2", "text": ""},
        {"id": "3", "text": "Nobody is."},
    ]
    source, output = tmp_path / "in.jsonl", tmp_path / f"out.{suffix}"
    source.write_text("\n".join(map(json.dumps, rows)))
    seqrisk.tag(first_of(PER="Ada Lovelace", TEL="5550100"), source, mask=True, output=output)
    written = output.read_text()
    assert not re.search("ada|lovelace|555", written, re.I)
    assert all(part in written for part in ("[PER]", "[TEL]", "Nobody"))
    if suffix == "jsonl":
        records = list(map(json.loads, written.splitlines()))
        assert [record["id"] for record in records] == ["[PER]-1", "2", "3"]
        assert records[0]["meta"] == {"cc": ["[PER], [PER]"], "phone": "[TEL]", "size": 3}


def test_a_treebank_keeps_neither_lemma_nor_comment(tmp_path):
    words = enumerate(["Ada", "left"], 1)
    lines = "".join(f"{n}\t{w}\t{w.lower()}\t_\t_\t_\t_\t_\t_\tTranslit={w}\n" for n, w in words)
    (tmp_path / "in.conllu").write_text(f"# newdoc id = Ada\n# text = Ada left\n{lines}\n")
    seqrisk.tag(
        first_of(PER="Ada"), tmp_path / "in.conllu", mask=True, output=tmp_path / "o.conllu"
    )
    assert "ada" not in (tmp_path / "o.conllu").read_text().lower()
    assert list(seqrisk.read(tmp_path / "o.conllu")) == [["[PER]", "left"]]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(" \n.,") | st.none(), min_size=1, max_size=25), st.data())
def test_exactly_the_marked_characters_go(marks, data):
    text = "a" + "".join(mark or chr(0x4E00 + at) for at, mark in enumerate(marks))
    letters = [at for at, c in enumerate(text) if c.isalpha()]
    ends = st.lists(st.sampled_from(letters), min_size=2, max_size=2).map(sorted)
    start, last = data.draw(ends)
    [record] = seqrisk.tag(first_of(X=text[start : last + 1]), [{"text": text}], mask=True)
    assert record["text"] == f"{text[:start]}[X]{text[last + 1 :]}"


def test_parts_of_speech_are_not_masked(pos):
    with pytest.raises(InputError, match="hides entities"):
        seqrisk.tag(pos.model, pos.gold, mask=True)

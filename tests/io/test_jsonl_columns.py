"""JSON lines that are read in bulk give what the record-by-record parser gives."""

import json
import warnings
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqrisk import InputError
from seqrisk.io import decoding, jsonl_columns
from seqrisk.io.layout import Options
from seqrisk.io.sources import load

WORDS = st.text('a"\\],[ é😀\n', min_size=1, max_size=3)
ODD = st.sampled_from([None, 1, 0.5, True, "", "a b", [], [1], ["a", ["b"], "c"], [""], {"a": "b"}])


@st.composite
def files(draw):
    keys = draw(st.sets(st.sampled_from(["tags", "spaces", "id", "doc_id", "meta", "pos"])))
    lines = []
    for _ in range(draw(st.integers(1, 5))):
        words = draw(st.lists(WORDS, min_size=1, max_size=3))
        tags = [draw(st.sampled_from(["X", "Y", "_"])) for _ in words]
        usual = {"tags": tags, "pos": tags[::-1], "spaces": [tag == "X" for tag in tags]}
        usual |= {"id": len(lines), "doc_id": words[0], "meta": {"a": [1]}}
        record = {"tokens": words} | {key: usual[key] for key in sorted(keys)}
        if not draw(st.integers(0, 7)):
            record[draw(st.sampled_from([*record, "text", "other"]))] = draw(ODD)
        spacing = draw(st.sampled_from([(",", ":"), (", ", ": ")]))
        lines.append(json.dumps(record, ensure_ascii=draw(st.booleans()), separators=spacing))
    return "\n".join(lines) + draw(st.sampled_from(["", "\n", "\n\n"]))


def outcome(path, tags):
    try:
        with warnings.catch_warnings(action="ignore"):
            corpus = load(path, Options(tags))
    except InputError as error:
        return str(error)
    assert len(set(corpus.vocabulary)) == len(corpus.vocabulary)
    fields = {name: [(type(v), v) for v in values] for name, values in corpus.fields.items()}
    spaces = corpus.spaces is not None and corpus.spaces.tolist()
    return list(corpus), corpus.tag_ids is not None and corpus.tags(), spaces, fields


@settings(max_examples=200)
@given(files(), st.sampled_from(["unread", "optional", "required"]))
def test_the_same_corpus_or_the_same_error(tmp_path_factory, text, tags):
    path = tmp_path_factory.getbasetemp() / "alike.jsonl"
    path.write_text(text, "utf-8")
    with patch.object(jsonl_columns, "in_bulk", return_value=None):
        expected = outcome(path, tags)
    assert outcome(path, tags) == expected


def test_lines_and_rows_are_counted_on_after_blocks_read_in_bulk(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 64)
    path, alike = tmp_path / "a.jsonl", '{"tokens": ["a", "b"]}\n' * 20
    path.write_text(alike + '{"text": "c"}\n')
    assert load(path, Options()).fields["document"][-1] == "a.jsonl#21"
    path.write_text(alike + '{"tokens": [1]}\n')
    with pytest.raises(InputError, match="line 21"):
        load(path, Options())

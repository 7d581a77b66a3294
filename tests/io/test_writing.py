import json
import sys
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk._base.parallel import Executor
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.io.sources import open_text, read
from seqrisk.io.writing import convert, write, write_tagged
from tests.corpus.helpers import conllu, shown

FIXTURES = Path(__file__).parents[1] / "fixtures" / "corpus"
SUFFIXES = [".conllu", ".conll", ".tsv.gz", ".csv", ".jsonl.bz2", ".json"]
AWKWARD = ["#", "# a = b", '"', '""', '"a"', ",", ";", "_", "1", "2", "=1", "'=1", "NA", "a b", "é"]
AWKWARD += ["word", "text", "O", "B-X", "{", "[1]", "['a']", "\xa0", "\\", "```", "0.5", "a|b"]
TAGSETS = [["O", "B-PER", "I-PER"], ["NN", "#", ",", "''", "-LRB-", "a|b", "Case=Nom"]]
SENTENCES = st.sampled_from(TAGSETS).flatmap(
    lambda tags: st.lists(
        st.lists(
            st.tuples(st.sampled_from(AWKWARD), st.sampled_from(tags)), min_size=1, max_size=4
        ),
        min_size=1,
        max_size=3,
    )
)
ADA = Corpus.from_sentences([["Ada", "Lund", "ran"], ["Yes"]], [["B-PER", "I-PER", "O"], ["O"]])
SURE = replace(ADA, confidences=np.array([0.9, 0.75, 1, 0.12346]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("written")


@settings(max_examples=200)
@given(SENTENCES, st.sampled_from(SUFFIXES), st.booleans())
def test_what_is_written_reads_back(folder, sentences, suffix, with_confidences):
    corpus = read(sentences)
    if with_confidences:
        corpus = replace(corpus, confidences=np.linspace(0, 1, corpus.n_tokens))
    write(corpus.batches(2), folder / f"a{suffix}")
    back = read(folder / f"a{suffix}")
    assert (list(back), back.tags()) == (list(corpus), corpus.tags())
    if with_confidences:
        assert back.confidences == pytest.approx(corpus.confidences, abs=1e-4)


@pytest.mark.parametrize("suffix", [".conllu", ".conll", ".csv", ".jsonl"])
def test_the_written_formats_stay_as_published(tmp_path, suffix):
    write(SURE, tmp_path / f"a{suffix}")
    published = FIXTURES / f"tagged{suffix}"
    assert (tmp_path / f"a{suffix}").read_text() == published.read_text()
    assert shown(read(published)) == shown(ADA)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".txt", ".conll.xz"])
def test_text_without_tags_reads_back_without(tmp_path, suffix):
    write(ADA.without_tags(), tmp_path / f"a{suffix}")
    assert shown(read(tmp_path / f"a{suffix}")) == "Ada Lund ran | Yes"


TREEBANK = (
    "# newdoc id = d\n# text = I'm.\n1-2\tI'm\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No\n"
    "1\tI\tI\t{}\t{}\tCase=Nom\t0\troot\t_\t{}\n2\t'm\tbe\tAUX\tVBP\t_\t1\tcop\t_\t{}\n"
    "2.1\tx\tx\tX\tX\t_\t_\t_\t1:dep\t_\n\n"
)


@pytest.mark.parametrize(
    ("tags", "column", "cells"),
    [
        (["NOUN", "AUX"], None, ("NOUN", "PRP", "A=b", "_")),
        (["NEW", "VBP"], "xpos", ("PRON", "NEW", "A=b", "_")),
        (["B-PER", "O"], None, ("PRON", "PRP", "A=b|NER=B-PER", "NER=O")),
        (["c", "d"], "misc:A", ("PRON", "PRP", "A=c", "A=d")),
    ],
)
def test_tagging_conllu_changes_only_the_chosen_column(save, tmp_path, tags, column, cells):
    text = open_text(
        save("in.conllu", 2 * TREEBANK.format("PRON", "PRP", "A=b", "_")), verbatim=True
    )
    sentences = [s for batch in text.batches() for s in batch.batches(1)]
    write(
        [s.with_tags(tags, np.arange(2)) for s in sentences], tmp_path / "out.conllu", column=column
    )
    assert (tmp_path / "out.conllu").read_text() == 2 * TREEBANK.format(*cells)


def test_other_tags_do_not_replace_universal_ones(save, tmp_path):
    text = open_text(save("in.conllu", TREEBANK.format("PRON", "_", "_", "_")), verbatim=True)
    with pytest.warns(SeqriskWarning, match="XPOS"):
        write(next(text.batches()).with_tags(["PRP", "VBP"], np.arange(2)), tmp_path / "a.conllu")
    assert (tmp_path / "a.conllu").read_text() == TREEBANK.format("PRON", "PRP", "_", "_")


@pytest.mark.parametrize("column", [None, "xpos"])
def test_converting_conllu_to_itself_loses_nothing(save, tmp_path, column):
    path = save("in.conllu", TREEBANK.format("PRON", "PRP", "A=b", "_"))
    assert convert(path, tmp_path / "out.conllu", column=column) == 2
    assert (tmp_path / "out.conllu").read_bytes() == path.read_bytes()


def test_convert_changes_the_scheme_only_when_asked(save, tmp_path):
    path, out = save("a.conllu", conllu("1 a I-X", "2 b I-X", "3 c B-X")), tmp_path / "b.conllu"
    convert(path, tmp_path / "b.csv")
    assert read(tmp_path / "b.csv").tags() == [["I-X", "I-X", "B-X"]]
    convert(path, out, "bioes")
    assert read(out).tags() == [["B-X", "E-X", "S-X"]]
    with pytest.raises(InputError, match="also an input"):
        convert(tmp_path, out)


def test_jsonl_keeps_fields_and_features_and_lists_entities(save, tmp_path):
    record = {"id": 3, "genre": "mail", "tokens": ["a"], "tags": ["X"], "features": [[0.1, 2.0]]}
    record["probabilities"] = [{"X": 0.75, "Y": 0.25}]
    convert(save("in.jsonl", json.dumps(record)), tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == record
    write(replace(SURE, confidences=np.full(4, 0.5)), tmp_path / "out.json")
    first = json.loads((tmp_path / "out.json").read_text())[0]
    assert first["entities"] == [{"start": 0, "end": 2, "type": "PER", "confidence": 0.5}]


@pytest.mark.parametrize("suffix", [".conll", ".conllu", ".csv"])
def test_words_that_would_break_a_line_keep_their_tags(tmp_path, suffix):
    corpus = Corpus.from_sentences([["a\tb", "\n", "-DOCSTART-"]], [["X", "Y", "Z"]])
    with pytest.warns(SeqriskWarning, match="written as spaces"):
        write(corpus, tmp_path / f"a{suffix}")
    assert read(tmp_path / f"a{suffix}").tags() == [["X", "Y", "Z"]]


def test_a_failure_midway_leaves_the_earlier_output(save, tmp_path):
    def batches():
        yield ADA
        raise KeyboardInterrupt

    path = save("out.conll.gz", "earlier")
    with pytest.raises(KeyboardInterrupt):
        write(batches(), path)
    assert [(p, p.read_text()) for p in tmp_path.iterdir()] == [(path, "earlier")]
    with pytest.raises(InputError, match="cannot tell the format"):
        write(ADA, tmp_path / "out.xlsx")


def test_standard_output_follows_the_input_and_terminals_get_no_codes(save, capsys, monkeypatch):
    convert(save("a.jsonl", '{"tokens": ["a"]}'), None)
    assert capsys.readouterr().out == '{"tokens": ["a"]}\n'
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write(Corpus.from_sentences([["\x1b[2J"]], [["X"]]), "-")
    assert capsys.readouterr().out == "\\x1b[2J\tX\n\n"


@pytest.mark.slow
def test_docbin_is_exchanged_with_spacy(save, tmp_path):
    spacy = pytest.importorskip("spacy")
    vocab = spacy.vocab.Vocab()
    doc = spacy.tokens.Doc(
        vocab,
        ["Ada", "ran", "Yes"],
        [True, False, True],
        pos=["PROPN", "VERB", "INTJ"],
        ents=["B-PER", "O", "O"],
        sent_starts=[True, False, True],
    )
    data = spacy.tokens.DocBin(docs=[doc]).to_bytes()
    path = save("a.spacy", data)
    assert shown(read(path)) == "Ada/B-PER ran/O | Yes/O"
    for column in ("ner", "upos"):
        convert(path, tmp_path / "b.spacy", column=column)
        assert shown(read(tmp_path / "b.spacy")) == shown(read(path, column=column))
    first = next(spacy.tokens.DocBin().from_disk(tmp_path / "b.spacy").get_docs(vocab))
    assert (first.text, first[1].pos_) == ("Ada ran", "VERB")
    for size in range(0, len(data), 9):
        with pytest.raises(InputError, match="damaged"):
            read(save("cut.spacy", data[:size]))


@pytest.mark.parametrize("source", ["tokens", "texts"])
@pytest.mark.parametrize(
    ("suffix", "documents"),
    [
        *product([".conllu", ".csv", ".json"], [False]),
        *product([".jsonl", ".json", ".csv"], [True]),
    ],
)
def test_batches_drafted_apart_make_the_file_of_one_batch(tmp_path, source, suffix, documents):
    def tag(batch):
        return batch.with_tags(["O", "B-X"], np.array([len(w) % 2 for s in batch for w in s]))

    rows = [{"tokens": ['"a"', f"b,{n}"], "document": f"d{n // 3}"} for n in range(7)]
    if source == "texts":
        rows = [{"text": f"One {n}\nTwo =x", "id": n} for n in range(7)]
    corpus, whole, apart = read(rows), tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    write(tag(corpus), whole, documents=documents)
    text = Text([partial(corpus.batches, 4)], Executor(2))
    write_tagged(text, tag, ["O", "B-X"], apart, documents=documents)
    assert apart.read_bytes() == whole.read_bytes()

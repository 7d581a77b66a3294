import json

import numpy as np
import pytest

import seqrisk
from seqrisk import load
from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk.io import decoding, token_rows
from seqrisk.io.dialects import guarded, read_table
from seqrisk.io.sources import as_labelled, open_text, read
from tests.corpus.helpers import conllu, shown

ADA = "Ada/B-PER ran/O | Yes/O"
SAME_SENTENCES = {
    "tabs.conll": "Ada\tB-PER\nran\tO\n\nYes\tO\n",
    "spaces.conll": "Ada  NNP B-PER \nran VBD O\n \n\t\nYes UH\tO",
    "docstart.conll": "-DOCSTART- -X- O\nAda NNP B-PER\nran VBD O\n-DOCSTART- -X- O\nYes UH O\n",
    "comments.conll": "# sent_id = 1\nAda a b B-PER\nran a b O\n\n# a remark here now\nYes a b O\n",
    "numbered.iob2": "# text = Ada ran\n1\tAda\tB-PER\t-\tx\n2\tran\tO\t-\t-\n\n1\tYes\tO\t-\t-\n",
    "tag_first.bio": "B-PER\tAda\nO\tran\n\nO\tYes\n",
    "narrow.conllu": "0\tAda\tB-PER\n1\tran\tO\n\n0\tYes\tO\n",
    "ragged.iob2": "1\tAda\tB-PER\t-\tx\n2\tran\tO\n\n1\tYes\tO\n",
    "lemmas.tsv": "Ada\tB-PER\tAda\nran\tO\trun\n\nYes\tO\tyes\n",
    "floats.jsonl": '{"text": "Ada ran\\nYes", "ents": [[0.0, "3", "PER"]]}',
    "padded.tsv": " Ada \t B-PER\t\nran\tO\t\n\t\t\nYes\tO\t\n",
    "quoted.tsv": '"Ada"\t"B-PER"\n"ran"\t"O"\n\n"Yes"\t"O"\n',
    "header.tsv": "Label\tToken\nB-PER\tAda\nO\tran\n\nO\tYes\n",
    "header.conll": "word tag\nAda B-PER\nran O\n\nYes O\n",
    "commas.tsv": "Ada,B-PER\nran,O\n\nYes,O\n",
    "columns.txt": "Ada B-PER\nran O\n\nYes O\n",
    "no_extension": "Ada\tB-PER\nran\tO\n\nYes\tO\n",
    "first_row.csv": "Sentence #,Word,POS,Tag\ns1,Ada,N,B-PER\n,ran,V,O\n,,,\ns2,Yes,X,O\n",
    "every_row.CSV": "tag;word;sentence_id\nB-PER;Ada;1\n\nO;ran;1\nO;Yes;2\n",
    "title.csv": "sep=;\nExport of Monday\n\nword; tag;\nAda; B-PER;\nran; O;\n;;\nYes; O;\n",
    "pandas.csv": ",tokens,tags\n0,\"['Ada', 'ran']\",\"['B-PER', 'O']\"\n1,['Yes'],['O']\n",
    "numpy.csv": "tokens,ner_tags\n['Ada' 'ran'],['B-PER' 'O']\n['Yes'],['O']\n",
    "spaced.csv": "text,labels\nAda ran,B-PER O\nYes,O\n",
    "plain.jsonl": '{"tokens": ["Ada", "ran"], "tags": ["B-PER", "O"]}\n\n'
    '{"tokens": [], "tags": []}\n{"tags": ["O"], "tokens": ["Yes"]}',
    "array.json": '[\n {"words": ["Ada", "ran"],\n "ner": ["B-PER", "O"]},\n'
    ' {"words": ["Yes"], "ner": ["O"]}\n]',
    "named.jsonl": '{"tokens": ["Ada", "ran"], "ner_tags": [1, 0], "tag_names": ["O", "B-PER"]}\n'
    '{"tokens": ["Yes"], "ner_tags": [0], "tag_names": ["O", "B-PER"]}\n',
    "spans.jsonl": '{"text": "Ada ran", "spans": [{"start": 0, "end": 3, "label": "PER"}]}\n'
    '{"text": "Yes"}\n',
    "doccano.jsonl": '{"text": "Ada ran", "label": [[0, 3, "PER"]]}\n{"text": "Yes", "label": []}',
    "prodigy.jsonl": '{"text": "Ada ran", "tokens": [{"text": "Ada"}, {"text": "ran"}], '
    '"spans": [{"start": 0, "end": 3, "label": "PER"}]}\n{"text": "Yes", "spans": []}',
    "spacy.json": '[["Ada ran", {"entities": [[0, 3, "PER"]]}], ["Yes", {"entities": []}]]',
    "misc.conllu": conllu("1 Ada _ _ name=B-PER", "2 ran", "", "1 Yes"),
    "pasted.conllu": conllu("# a b", "1 Ada B-PER", "2 ran O", "", "1 Yes O").replace("\t", "  "),
    "sources.tsv": "#\tweb\t[2011]\n1\tAda\tB-PER\n2\tran\tO\n\n#\tmail\t[2012]\n1\tYes\tO\n",
    "remarks.tsv": "# from\tthe web\nAda\tB-PER\nran\tO\n\n#\ta\tb\tc\n# id =\t2\nYes\tO\n",
    "abstracts.txt": "###MEDLINE:1\n\nAda\tB-PER\nran\tO\n\n#second\n\nYes\tO\n",
    "wide.tsv": "TOKEN\tNE-A\tNE-B\tMISC\n# doc_id = 1\nAda\tB-PER\tO\t_\n# link = x\n"
    "ran\tO\tO\tEndOfLine|EndOfSentence\nYes\tO\tO\t_\n",
    "commented.tsv": "token\ttag\n# id = 1\nAda\tB-PER\nran\tO\n\n# id = 2\nYes\tO\n",
    "no_id.conllup": "# global.columns = FORM NE\n# id = 1\nAda\tB-PER\nran\tO\n\nYes\tO\n",
    "slashes.txt": "Ada/B-PER ran/O\n\nYes/O\n",
    "two_tags.tok": "Ada|NNP|B-PER ran|VBD|O\nYes|UH|O\n",
    "upright.txt": "Ada_B-PER\nran_O\n\nYes_O\n",
    "all_quoted.tsv": '"#"\t"web"\t""\n"1"\t"Ada"\t"B-PER"\n"2"\t"ran"\t"O"\n\n"1"\t"Yes"\t"O"\n',
    "resaved.txt": "###MEDLINE:1\n\nAda;B-PER\nran;O\n\n# next\nYes;O\n",
    "vertical.vrt": '<doc id="1">\n<s>\nAda\tB-PER\nran\tO\n</s>\n<s>\nYes\tO\n</s>\n</doc>\n',
    "documents.tsv": "#doc\tday 1\nAda\tB-PER\nran\tO\n\n#doc\tday 2\nYes\tO\n",
    "unnamed.csv": "TOKEN,NE-COARSE-LIT\nAda,B-PER\nran,O\n,\nYes,O\n",
    "pasted.conll": "Ada B-PER\nran\u00a0O\n\nYes O\n",
    "flags.csv": "TOKEN,NE,MISC\nAda,B-PER,_\nran,O,EndOfSentence\nYes,O,_\n",
    "sentences.tsv": "# Monday\n1\tB-PER O\tAda ran\n2\tO\tYes\n",
    "joined.csv": 'text,labels\nAda ran,"B-PER,O"\nYes,O\n',
    "words.csv": "Text,Ner\nAda,B-PER\nran,O\n\nYes,O\n",
    "rows.jsonl": "".join(
        json.dumps({"sent_id": s, "word": word, "tag": tag}) + "\n"
        for s, word, tag in [(1, "Ada", "B-PER"), (1, "ran", "O"), (2, "Yes", "O")]
    ),
    "word_last.conll": "B-PER NNP Ada\nO VBD ran\n\nO UH Yes\n",
    "plus.conllup": "# global.columns = ID FORM NE\n1\tAda\tB-PER\n2\tran\tO\n\n1\tYes\tO\n",
}


@pytest.mark.parametrize("name", SAME_SENTENCES)
def test_every_layout_reads_without_options(save, name):
    path = save(name, SAME_SENTENCES[name])
    assert shown(as_labelled(path)) == ADA
    assert shown(open_text(path).sample(100)) == "Ada ran | Yes"


@pytest.mark.parametrize("name", ["tabs.conll", "first_row.csv", "plain.jsonl", "misc.conllu"])
def test_content_tells_the_format_when_the_name_does_not(save, name):
    assert shown(read(save("data", SAME_SENTENCES[name]))) == ADA


@pytest.mark.parametrize("name", SAME_SENTENCES)
def test_chunk_boundaries_change_nothing(save, monkeypatch, name):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 7)
    assert shown(read(save(name, SAME_SENTENCES[name].replace("\n", "\r\n")))) == ADA


def test_hash_signs_and_spaces_belong_to_tokens(save):
    path = save("a.tsv", "#tag\tX\n# 1\tX\n\n#\tX\nNew York\tX\n\xa0\tX\n\"\tX\n''\tX\n\"\tX\n")
    assert list(read(path)) == [["#tag", "# 1"], ["#", "New York", "\xa0", '"', "''", '"']]
    assert shown(read(save("b.conll", "# O\n#1 O\n"))) == "#/O #1/O"


@pytest.mark.parametrize("name", ["a.txt", "a.conll"])
def test_a_space_is_a_token_even_between_spaces(save, name):
    assert shown(read(save(name, "李 B-PER\n  O\n去 O\n\n  O\n"))) == "李/B-PER  /O 去/O |  /O"
    with pytest.raises(InputError, match="line 2: 'ran' has no tag"):
        as_labelled(save("b.conll", "Ada B-PER\n  ran\nhome O\n"))


def test_a_number_among_ten_columns_does_not_make_conllu(save):
    rows = [["TOKEN", *"ABCDEFGHI"], ["In", "O", *"_" * 8], ["1790", "B-time", *"_" * 8]]
    assert shown(read(save("a.tsv", "\n".join(map("\t".join, rows))))) == "In/O 1790/B-time"


def test_word_and_tag_part_at_the_last_slash(save):
    assert read(save("a.txt", "1/2/cd of/in it/ppo //sym\n")).words(0) == ["1/2", "of", "it", "/"]
    for prose in ("and/or he/she said so\n", "docs/index.html\nsrc/main.py\n", "1/2/20 3/4/21\n"):
        assert read(save("b.txt", prose)).tag_ids is None


@pytest.mark.parametrize("header", ["", "word\ttag\n"])
@pytest.mark.parametrize("earlier", [0, 20_000])
def test_a_quoted_line_break_stays_in_its_cell(save, header, earlier):
    content = header + "a\tX\n" * earlier + '"b\nc"\tY\n"\n"\tZ\nd\tX\n'
    corpus = read(save("a.tsv", content))
    assert (corpus.words(0)[earlier:], corpus.tags()[0][earlier:]) == (
        ["b\nc", "\n", "d"],
        [*"YZX"],
    )


def test_the_first_lines_may_end_inside_a_quoted_text(save):
    path = save("a.csv", "text\n" + ('"' + "It rains\n" * 900 + '"\n') * 10)
    assert len({*read(path).fields["document"]}) == 10


def test_a_table_of_texts_may_have_line_breaks_and_lone_quotation_marks(save):
    path = save("a.tsv", 'text\tgenre\n"Dear Al,\n\ncall me\n"\tmail\nSee you\tchat\n')
    assert read(path).fields["genre"] == ["mail", "mail", "chat"]
    assert shown(read(save("b.tsv", 'a\tX\n"\t"\n"\t"\n'))) == 'a/X "/" "/"'


@pytest.mark.filterwarnings("error")
def test_a_second_layer_of_entities_draws_a_warning_but_chunks_do_not(save):
    path = save("a.tsv", "Ada\tB-PER\tO\nran\tO\tO\n")
    with pytest.warns(SeqriskWarning, match="entities in column 2; choose with --column"):
        assert read(path).tagset == ("O",)
    assert read(path, column="2").tagset == ("B-PER", "O")
    assert shown(read(save("b.conll", "Ada NNP B-NP B-PER\nran VBD B-VP O\n"))) == "Ada/B-PER ran/O"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("7|t|Owls hunt.\n7|a|They do.\n7\t0\t4\tOwls\tSpecies\t1\n", "PubTator"),
        ("#FORMAT=WebAnno TSV 3.3\n\n#Text=Owls\n1-1\t0-4\tOwls\t_\n", "WebAnno"),
        ("#begin document (a); part 000\na 0 0 Owls NNS *\n", "CoNLL-2012"),
        ("T1\tPER 0 3\tAda\n", "brat"),
        ('<?xml version="1.0"?>\n<a>Owls</a>\n', "XML"),
        ("<corpus>\n<w pos='NNS'>Owls</w></corpus>\n", "XML"),
        ('c="fever" 1:0 1:0||t="problem"\n', "i2b2"),
        ("nlu:\n- intent: fly\n  examples: |\n    - to [Oslo](city)\n", "Rasa"),
        ("[ The/DT owls/NNS ]\nhunt/VBP ./.\n", "chunks"),
        ("( (S (NP (NNS Owls)) (VP (VBP hunt))))\n", "parse trees"),
    ],
)
def test_formats_that_are_not_read_are_refused_by_name(save, content, name):
    with pytest.raises(InputError, match=name):
        open_text(save("a.txt", content))
    assert read(save("a.txt", content), format="text").tag_ids is None


@pytest.mark.parametrize(
    "content",
    [
        "O\nB-Work of art\nB-PER\n\n",
        "0\tO\n2\tB-PER\n1\tB-Work of art",
        "O B-X B-PER\n",
        'Label\nO\n"B-Work of art"\n"B-PER"\n',
        "['O', 'B-Work of art', 'B-PER']",
    ],
)
def test_a_tags_name_may_hold_spaces(save, content):
    save("labels.txt", content)
    assert read(save("a.jsonl", '{"tokens": ["Ada"], "tags": [2]}')).tagset == ("B-PER",)


@pytest.mark.parametrize("separator", " \t,")
def test_two_layers_under_a_header_draw_a_warning(save, separator):
    content = "word tag inner\nOslo B-ORG B-LOC\nran O O\n".replace(" ", separator)
    with pytest.warns(SeqriskWarning, match="column 2, but .* column 3; choose with --column"):
        assert shown(read(save("a.txt", content))) == "Oslo/B-ORG ran/O"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize(
    "header", ["word tag pred", "token label predicted_label", "word gold mine"]
)
def test_a_header_shows_where_the_predictions_are(save, separator, header):
    path = save("a.txt", f"{header}\nOslo B-ORG B-LOC\nran O O\n".replace(" ", separator))
    assert shown(load(f"predictions:{path}").stored) == "Oslo/B-LOC ran/O"


@pytest.mark.parametrize(("name", "rest"), [("a.tsv", "\tO"), ("a.conllu", "\t_\tX" + "\t_" * 6)])
def test_a_blank_line_amid_numbered_words_draws_a_warning(save, name, rest):
    rows = ["1\ta", "", "2\tb", "", "1\tc", "2\td"]
    with pytest.warns(SeqriskWarning, match="line 3: a sentence starts here"):
        assert len(read(save(name, "".join(f"{row and row + rest}\n" for row in rows)))) == 3


def test_lines_that_a_spreadsheet_quoted_draw_a_warning(save):
    with pytest.warns(SeqriskWarning, match="line 2: .* ends in a quotation mark"):
        read(save("a.conll", 'Ada B-PER\n", O"\nran O\n'))


def test_a_list_of_names_that_repeats_one_is_refused(save):
    save("labels.txt", "O B-Work of art I-Work of art")
    with pytest.raises(InputError, match=r"labels\.txt repeats"):
        read(save("a.jsonl", '{"tokens": ["a"], "tags": [2]}'))


def test_a_word_called_word_is_no_header(save):
    assert shown(read(save("a.conll", "word\tNOUN\ntext\tNOUN\n"))) == "word/NOUN text/NOUN"
    assert shown(read(save("b.conll", "text\tNN\nid\tNN\n"))) == "text/NN id/NN"


def test_a_header_of_texts_is_told_from_the_word_text(save):
    assert shown(read(save("a.tsv", "text\tnoun\nme\tpron\n"))) == "text/noun me/pron"
    assert shown(read(save("b.tsv", "text\tgenre\nCall me\tmail\n"))) == "Call me"
    assert shown(read(save("c.tsv", "From\tus\nTEXT\tGENRE\nCall me\tmail\n"))) == "Call me"


def test_conllu_columns_spacing_and_documents(save):
    rows = ["# newdoc id = d1", "1-2 can't _ _ SpaceAfter=No", "1 ca AUX MD", "2 n't PART RB"]
    rows += ["2.1 go VERB VB", "3 _ PUNCT . NER=B-X", "", "# newdoc", "1-2 del", "1 di ADP E"]
    path = save("a.conllu", conllu(*rows, "2 il DET RD"))
    corpus = read(path)
    assert shown(corpus) == "ca/AUX n't/PART _/PUNCT | di/ADP il/DET"
    assert corpus.spaces.tolist() == [False, False, True, True, True]
    assert corpus.fields == {"file": [str(path)] * 2, "document": ["d1", f"{path}#2"]}
    assert read(path, column="XPOS").tags()[0] == ["MD", "RB", "."]
    for column in ("misc", "misc:NER", "NER"):
        assert read(path, column=column).tags() == [["O", "O", "B-X"], ["O", "O"]]


def test_a_column_is_chosen_by_number_or_name(save):
    assert read(save("a.conll", "Ada NNP B-PER\n"), column="2").tagset == ("NNP",)
    assert read(save("a.csv", "word,POS,tag\nAda,NNP,O\n"), column="pos").tagset == ("NNP",)
    record = '{"tokens": ["a"], "tags": ["O"], "mine": ["X"]}'
    assert read(save("a.jsonl", record), column="mine").tagset == ("X",)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("dataset_info.json", '{"features": {"ner_tags": {"feature": {"names": ["O", "B-PER"]}}}}'),
        ("label.json", '{"B-PER": 1, "O": 0}'),
        ("labels.txt", "O\nB-PER\n"),
    ],
)
def test_integer_tags_take_their_names_from_the_folder(save, name, content):
    path = save("train.jsonl", '{"tokens": ["Ada", "ran"], "ner_tags": [1, 0]}')
    assert read(path, tag_names=["a", "b"]).tags() == [["b", "a"]]
    save(name, content)
    assert shown(read(path.parent)) == "Ada/B-PER ran/O"


def test_a_span_inside_a_word_covers_the_word(save):
    path = save("a.jsonl", '{"text": "See Oslofjord. Go!", "entities": [[4, 8, "LOC"]]}')
    with pytest.warns(SeqriskWarning, match="inside a word"):
        assert shown(read(path)) == "See/O Oslofjord/B-LOC ./O | Go/O !/O"


def test_scalar_fields_features_and_stored_probabilities(save):
    first = {"genre": "mail", "doc_id": 7, "meta": {}, "features": [[1, 2]]}
    second = {"features": [[3, 4.5]], "tag_names": ["B", "A"], "probabilities": [[0.1, 0.9]]}
    first |= {"probabilities": [{"A": 0.2, "B": 0.8}], "tags": ["A"], "confidences": [0.2]}
    corpus = read(save("a.jsonl", f"{json.dumps(first)}\n{json.dumps(second)}"))
    assert (corpus.fields["genre"], corpus.fields["document"]) == (["mail", ""], ["7", ""])
    assert corpus.dense.tolist() == [[1, 2], [3, 4.5]]
    assert corpus.tags() == [["A"], ["A"]]
    assert corpus.probabilities_in(["A", "B", "C"]).tolist() == [[0.2, 0.8, 0], [0.9, 0.1, 0]]
    np.testing.assert_equal(corpus.confidences, [0.2, np.nan])


def test_a_csv_of_texts_is_tokenized_and_keeps_its_fields(save):
    corpus = read(save("a.csv", 'Genre,Text,label\nmail,"Hi, Al. It\'s me",1\nchat,"a\nb",0\n'))
    assert shown(corpus) == "Hi , Al . | It 's me | a | b"
    assert corpus.fields["Genre"] == ["mail", "mail", "chat", "chat"]


@pytest.mark.parametrize(
    "text",
    [
        "Go home\nStay here\nThank you\n",
        "Hello, world\nYes, please\n",
        "[Note] A b\n",
        "I love NYC",
        "text",
    ],
)
def test_short_lines_of_prose_are_not_columns(save, text):
    assert "".join(word for words in read(save("a.txt", text)) for word in words) == "".join(
        text.split()
    )


def test_wrapped_prose_is_joined_but_a_line_otherwise_ends_a_sentence(save):
    line = "and the rain kept falling on the hills and the town below them\n"
    assert len(read(save("wrapped.txt", line * 6 + "all day.\n\nThe end"))) == 2
    assert len(read(save("lines.txt", (line + "no\n") * 6))) == 12
    assert shown(read(save("a.tok", "can't  go. Now\n"))) == "can't go. Now"


BAD_LABELS = {
    "a.conll": "Ada\tO\nran\n\nYes\tO\n",
    "b.conll": "Ada O\nran O x\n\nYes O\n",
    "a.conllu": conllu("1 Ada X", "2 ran", "", "1 Yes X"),
    "a.csv": "word,tag\nAda\nran,\n,\nYes,O\n",
    "a.jsonl": '\n{"tokens": ["Ada", "ran"], "tags": ["O"]}\n{"tokens": ["Yes"]}',
    "b.jsonl": '\n{"tokens": ["Ada", "ran"], "tags": [0, 1]}\n{"tokens": ["Yes"], "tags": 3}',
    "c.jsonl": '\n{"text": "Ada ran", "spans": [[0, 99, "X"]]}\n{"text": "Yes"}',
    "d.jsonl": '\n{"text": "Ada ran", "spans": [[0, 3, "X"], [7, 4, "Y"]]}\n{"text": "Yes"}',
}


@pytest.mark.parametrize("name", BAD_LABELS)
def test_bad_labels_matter_only_where_labels_are_wanted(save, name):
    path = save(name, BAD_LABELS[name])
    assert shown(open_text(path).sample(100)) == "Ada ran | Yes"
    with pytest.raises(InputError, match=rf"{name}, line 2: "):
        open_text(path, labelled=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conllu", conllu("1 a X") + "2\tb\t_\tX", "line 2: expected an ID and 9 more"),
        ("a.conllu", conllu("1 a X", "1 b X"), "line 2: the IDs start again"),
        ("a.conll", "a\tX\n\tX\n", "line 2: a word is empty"),
        ("a.conll", "```\na X\n```\n", "code fence"),
        ("a.conll", "a b\na b c\na b c d\na b c d e\n", "format=.text."),
        ("a.csv", "foo,bar\na,b\n", "no column is called word.*'foo', 'bar'"),
        ("a.csv", "word,tag\n1,200,O\n", "line 2: this row has 3 cells"),
        ("a.csv", 'word,tag\na,O\n",O\nb,O\n', "line 3: the quotation marks"),
        ("a.csv", "word,tag\n", "no sentences"),
        ("a.jsonl", '{"tokens": ["a"]}\n{"tokens": ["b"', "line 2: this is not valid JSON"),
        ("a.jsonl", '{"toks": ["a"]}', "line 1: .*the keys here are 'toks'"),
        ("a.jsonl", '{"tokens": ["a"]}\n{"tokens": ["a", 3]}', "line 2: each word must be"),
        ("a.jsonl", '{"features": [[NaN]]}', "line 1: features must be finite"),
        ("a.jsonl", '{"tokens": ["a"], "probs": [{"X": -3.2}]}', "line 1: .*softmax"),
        ("a.jsonl", '{"tokens": ["a"], "x": ' + "[" * 10**5, "limit of 100 levels"),
        ("a.json", '[{"tokens": ["a"]},', "cut short"),
        ("a.conll", "".join(f"a\tT{i}\n" for i in range(5001)), "limit of 5,000"),
        ("a.txt", " \n", "no sentences"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named(save, name, content, message):
    with pytest.raises(InputError, match=message):
        read(save(name, content))


def test_a_sentence_or_line_past_the_limit_is_refused_before_it_is_held(save, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="line 3: the line or sentence here is past the limit"):
        read(save("a.conll", "a\tX\n\n" + "b\tX\n" * 600_000))


def test_tags_do_not_reach_unlabelled_text_as_fields(save):
    for name in ("spaced.csv", "pandas.csv", "first_row.csv", "plain.jsonl"):
        fields = open_text(save(name, SAME_SENTENCES[name])).sample(100).fields
        assert not any("PER" in value for values in fields.values() for value in values)


def test_a_possible_title_draws_a_warning(save):
    for title in ("Export\n\n", "Gold labels\n", "The gold labels\n\n"):
        with pytest.warns(SeqriskWarning, match="left out as a title"):
            assert shown(as_labelled(save("a.txt", title + SAME_SENTENCES["columns.txt"]))) == ADA


def test_label_studios_types_may_hold_spaces(save):
    rows = "-DOCSTART- -X- O\nPort -X- _ B-Port Name\nEllery -X- _ I-Port Name\n"
    assert read(save("a.conll", rows)).tagset == ("B-Port Name", "I-Port Name")


def test_a_lone_misspelt_tag_draws_a_warning(save):
    with pytest.warns(SeqriskWarning, match="line 3: the tag 'o' looks like a slip for 'O'"):
        read(save("a.conll", "a O\nb O\nc o\n"))


@pytest.mark.filterwarnings("error")
def test_long_tags_that_differ_at_their_ends_are_no_slips(save):
    long = "Noun+" * 24
    assert len(read(save("a.conll", f"a {long}A=1\nb {long}A=1\nc {long}B=2\n")).tagset) == 2


def test_any_table_gives_its_cells_and_guarded_text_comes_back(save):
    cells = ["=1+1", "'=1", "-", "@me", "'s"]
    assert [guarded(cell)[0] for cell in cells] == ["'", "'", "-", "'", "'"]
    row = ";".join(map(guarded, cells))
    path = save("a.csv", f"sep=;\r\n{row}\r\n;;\r\n{row}".encode("utf-16"))
    assert list(read_table(path)) == [(2, cells), (4, cells)]


@pytest.mark.parametrize("rows", [1, 2, 3, 1000])
def test_a_table_is_read_alike_wherever_its_rows_are_cut(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(token_rows, "_ROWS", rows)
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 12 * rows)
    path = tmp_path / "table.csv"
    table = 'sentence_id,word,tag\n1,A,D\n,"b\nc",N\n\n# note\n1,d,V\n2,E,N\n,f,V\n'
    path.write_text(table)
    corpus = seqrisk.read(path)
    assert list(corpus) == [["A", "b\nc", "d"], ["E", "f"]]
    assert corpus.tags() == [["D", "N", "V"], ["N", "V"]]
    assert corpus.fields["sentence_id"] == ["1", "2"]
    path.write_text(table + "2,,V\n")
    with pytest.raises(InputError, match="line 10: a word is empty"):
        seqrisk.read(path)

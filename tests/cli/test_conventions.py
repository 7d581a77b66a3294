"""Tag maps, ignored tags, columns and matching, against scores that are worked out by hand."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from seqrisk.cli.main import cli

# Word, label, prediction.
ENTITIES = """\
the O B-ORG
Red B-ORG I-ORG
Cross I-ORG I-ORG
met O O
Ada B-PER B-PERSON
in O O
Oslo B-LOC B-GPE
today O B-DATE
"""
# Word, UPOS, XPOS, predicted XPOS.
WORDS = ["Owls NOUN NNS NN", "hunt VERB VBP VBP", "mice NOUN NNS NNS", "! PUNCT . SYM"]
RENAMED = "--tag-map PERSON=PER,GPE=LOC"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ner.conll").write_text(f"{ENTITIES}\n" * 20)
    Path("map.json").write_text('{"PERSON": "PER", "GPE": "LOC", "DATE": "O"}')
    rows = [line.split() for line in WORDS]
    Path("out.conll").write_text("".join(f"{row[0]}\t{row[3]}\n" for row in rows))
    Path("pos.conllu").write_text(
        "".join(
            f"{i}\t{word}\t_\t{upos}\t{xpos}\t_\t_\t_\t_\tFine={tagged}\n"
            for i, (word, upos, xpos, tagged) in enumerate(rows, 1)
        )
    )


def entities(options):
    return CliRunner().invoke(cli, f"score predictions:ner.conll ner.conll --column 2 {options}")


def words(options):
    return CliRunner().invoke(cli, f"score predictions:out.conll pos.conllu {options}")


def values(done, *names):
    return [json.loads(done.stdout)["metrics"][name]["value"] for name in names]


@pytest.mark.parametrize(
    ("options", "precision", "recall"),
    [
        ("", 0, 0),
        (RENAMED, 2 / 4, 2 / 3),
        (f"{RENAMED} --tag-map DATE=O", 2 / 3, 2 / 3),
        ("--tag-map map.json", 2 / 3, 2 / 3),
        (f"{RENAMED} --ignore-tag DATE", 2 / 3, 2 / 3),
        (f"{RENAMED},ORG=ORG,*=O", 2 / 3, 2 / 3),
        (f"{RENAMED},*=O", 1, 1),
        ("--tag-map *=NAME", 2 / 4, 2 / 3),
        (f"{RENAMED} --match overlap", 3 / 4, 1),
        ("--match cover", 3 / 4, 1),
    ],
)
def test_entities(options, precision, recall):
    found = values(entities(f"{options} --json"), "precision", "recall")
    assert found == pytest.approx([precision, recall])


@pytest.mark.parametrize(
    ("options", "accuracy"),
    [
        ("--column xpos", 2 / 4),
        ("--column misc:Fine", 1),
        ("--column xpos --tag-map NNS=NN", 3 / 4),
        ("--column xpos --ignore-tag .", 2 / 3),
        ("--tag-map NN=NOUN,NNS=NOUN,VBP=VERB", 3 / 4),
    ],
)
def test_words(options, accuracy):
    assert values(words(f"{options} --json"), "accuracy") == pytest.approx([accuracy])


def test_the_commonest_disagreements_are_listed():
    lines = [line.split() for line in entities(RENAMED).stdout.splitlines()]
    assert ["O", "B-DATE", "20"] in lines
    assert ["the", "20", "20", "B-ORG", "O"] in lines


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ("", "never predicts B-LOC B-PER, found on 40 of 160 tokens"),
        (RENAMED, "entity types DATE never occur in the labels"),
        (f"{RENAMED},date=O", "--tag-map names date, but the tag is spelt DATE"),
        ("--tag-map map.json --ignore-tag GPE", "--ignore-tag names GPE"),
    ],
)
def test_small_differences_warn(options, warning):
    done = entities(options)
    assert done.exit_code == 0
    assert warning in done.stderr


def test_agreeing_tags_do_not():
    assert entities("--tag-map map.json --ignore-tag ORG").stderr == ""


def test_another_tag_set_is_refused_with_both_listed():
    done = words("")
    assert done.exit_code == 2
    assert "Tagger: NN NNS SYM VBP. Labels: NOUN PUNCT VERB." in done.stderr


def test_a_tag_map_must_be_a_json_object_and_is_never_overwritten():
    Path("list.json").write_text('["ab"]')
    assert "not a JSON object" in entities("--tag-map list.json").stderr
    assert "also an input" in entities("--tag-map map.json --html map.json").stderr


def test_a_level_that_is_not_a_number_is_refused():
    assert "between 0 and 1" in entities("--level nan").stderr

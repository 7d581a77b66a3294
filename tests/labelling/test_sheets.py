"""Requests as spreadsheets: what is written, and what survives being filled in."""

import csv
import random
from dataclasses import replace

import pytest

import seqrisk
from seqrisk import Corpus, InputError
from tests.labelling.test_workflow import FIXTURES


def codes(result):
    return [warning.code for warning in result.warnings]


def test_an_untouched_request_has_suggestions_and_no_answers(pos):
    request = pos.sample()
    rows = list(csv.DictReader((pos.folder / "request.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == request.tokens
    assert 194 <= request.tokens <= 200
    assert all(row["suggested"] and not row["tag"] for row in rows)
    with pytest.raises(InputError, match="Suggested tags are not answers"):
        pos.estimate(pos.folder / "request.csv")
    assert not any(row["suggested"] for row in pos.rows(suggest=False))


def test_copied_suggestions_are_noticed(pos):
    result = pos.result([{**row, "tag": row["suggested"]} for row in pos.rows(budget=600)])
    assert "labels-copied" in codes(result)
    assert result.trust == "unreliable"


RESAVED = {
    "semicolons": {"delimiter": ";", "encoding": "cp1252"},
    "utf-16 tabs": {"delimiter": "\t", "encoding": "utf-16", "name": "filled.txt"},
    "all quoted": {"quoting": csv.QUOTE_ALL, "encoding": "utf-8-sig"},
}


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("how", RESAVED)
@pytest.mark.parametrize("unit", ["sentence", "token"])
def test_a_spreadsheet_round_trip_changes_nothing(pos, how, unit):
    rows = pos.rows(unit=unit)
    resaved = [
        {
            "Notes": "проверено, café",
            **{name.title(): row[name] for name in reversed(row)},
            "Probability": f"{float(row['probability']):.1f}".replace(".", ","),
            "Tag": f" {row['tag'].lower()} ",
        }
        for row in rows
    ]
    random.Random(0).shuffle(resaved)
    assert pos.estimate(pos.write(resaved, **RESAVED[how])) == pos.result(rows)


def test_a_sheet_in_another_encoding_is_read_once_that_is_named(pos):
    rows = pos.rows()
    path = pos.write([{"Notes": "確認済み", **row} for row in rows], encoding="shift_jis")
    with pytest.raises(seqrisk.InputError, match=r"line 2: .*`encoding`"):
        pos.estimate(path)
    assert pos.estimate(path, encoding="shift_jis") == pos.result(rows)


@pytest.mark.filterwarnings("ignore:.*whole text")
def test_words_that_spreadsheets_alter_do_no_harm(pos):
    mangled = {"'=1+1": "2", "007": "7", "1e5": "1,00E+05", "true": "TRUE", "3/4": "04-Mar"}
    words = ["=1+1", "007", "1e5", "true", "3/4", '"', "a,b;c", "@x", "two\nlines", "tag", "code"]
    job = replace(pos, gold=Corpus.from_sentences([words, words[::-1]], [["NOUN"] * 11] * 2))
    rows = job.rows()
    assert not any(cell.startswith(("=", "@")) for row in rows for cell in row.values())
    result = job.result([{**row, "word": mangled.get(row["word"], row["word"])} for row in rows])
    truth = seqrisk.score(job.model, job.gold).metrics["accuracy"].value
    assert result.metrics["accuracy"].low == pytest.approx(truth)


def test_stopping_early_is_silent_whether_rows_are_blank_or_deleted(pos):
    rows = pos.rows(unit="token")
    blank = pos.result(rows[:80] + [{**row, "tag": ""} for row in rows[80:]])
    assert blank == pos.result(rows[:80])
    assert "labels-skipped" not in codes(blank)
    assert blank.diagnostics["labels"]["tokens"] == 80


def test_gaps_and_unfinished_sentences_get_a_warning(pos):
    rows = pos.rows()
    unfinished = next(row for row in rows if row["position"] == "2" and int(row["item"]) > 3)
    unfinished["tag"] = "?"
    result = pos.result([row for row in rows if row["item"] != "3"])
    (warning,) = [w for w in result.warnings if w.code == "labels-skipped"]
    assert f"(item 3, {unfinished['item']})" in warning.message
    assert result.trust == "caution"


def test_answering_the_top_of_a_sorted_sheet_is_unreliable(pos):
    rows = sorted(pos.rows(unit="token"), key=lambda row: row["word"])
    assert pos.result(rows[:100]).trust == "unreliable"


def test_a_request_may_be_split_between_people(pos):
    rows = pos.rows()
    files = [pos.write(rows[:120], "a.csv"), pos.write(rows[100:], "b.csv")]
    assert pos.estimate(files) == pos.result(rows)
    rows[110]["tag"] = "DET" if rows[110]["tag"] != "DET" else "ADJ"
    with pytest.raises(InputError, match=r"b.csv, line 12: this token is answered twice"):
        pos.estimate([files[0], pos.write(rows[100:], "b.csv")])


def test_unknown_tags_name_the_line_and_can_be_admitted(pos):
    rows = pos.rows()
    rows[4]["tag"] = "NUON"
    with pytest.raises(InputError, match=r"line 6: unknown tag 'NUON'; did you mean NOUN\?"):
        pos.result(rows)
    admitted = pos.result(rows, tag_map={"NUON": "NUON"})
    assert admitted.diagnostics["labels"]["tokens"] == len(rows)


def without(name):
    return lambda rows: [{k: v for k, v in row.items() if k != name} for row in rows]


def sorted_apart(rows):
    words = sorted(row["word"] for row in rows)
    return [{**row, "word": word} for row, word in zip(rows, words, strict=True)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (without("code"), "has no codes"),
        (without("tag"), "one column named 'tag'"),
        (sorted_apart, "sorted or shifted"),
        (lambda rows: [*rows, {**rows[0], "code": ""}], "missing or damaged"),
        (lambda rows: [{**rows[0], "code": rows[0]["code"][:-4] + "aaaa"}], "line 2: the code"),
        (lambda rows: [{**rows[0], "code": "sr3" + rows[0]["code"][3:]}], "upgrade seqrisk"),
        (lambda rows: [*rows, {**rows[0], "code": rows[0]["code"][:-1] + "\u0130"}], "cut short"),
    ],
)
def test_damage_is_named(pos, damage, message):
    with pytest.raises(InputError, match=message):
        pos.result(damage(pos.rows()))


def test_answers_are_never_overwritten(pos):
    path = pos.write(pos.rows(), "request.csv")
    before = path.read_bytes()
    with pytest.raises(InputError, match="may hold answers"):
        pos.sample()
    assert path.read_bytes() == before


def sparse(rows, mark="x", at="1"):
    """Leave only the entities, and one mark in each sentence."""
    return [
        {**row, "tag": "" if row["tag"] == "O" else row["tag"]}
        | {"done": mark if row["position"] == at else ""}
        for row in rows
    ]


@pytest.mark.parametrize("mark", ["x", " X ", "done", "TRUE", "✓"])
def test_an_entity_sentence_needs_only_its_entities_and_one_mark(ner, mark):
    rows = ner.rows()
    assert ner.result(sparse(rows, mark)[::-1]) == ner.result(rows)


def test_a_sentence_without_its_mark_is_no_answer(ner):
    rows = sparse(ner.rows())
    with pytest.raises(InputError, match="write O, or mark its sentence"):
        ner.result([{**row, "tag": "", "done": "FALSE"} for row in rows])
    first = next(row for row in rows if not row["tag"])["item"]
    result = ner.result([{**row, "done": ""} if row["item"] == first else row for row in rows])
    (warning,) = [w for w in result.warnings if w.code == "labels-skipped"]
    assert f"(item {first})" in warning.message
    with pytest.raises(InputError, match="line 2: the column 'done' has 'unsure'"):
        ner.result(sparse(rows, "unsure"))


def test_blanks_in_a_released_sheet_are_no_answers_and_the_message_mentions_o(ner):
    job = replace(ner, gold=seqrisk.read(FIXTURES / "text.conll"))
    rows = csv.DictReader((FIXTURES / "request-1.csv").read_text("utf-8-sig").splitlines())
    with pytest.raises(InputError, match="write O"):
        job.result(sparse(rows))

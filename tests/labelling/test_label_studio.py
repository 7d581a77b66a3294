import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import seqrisk
from seqrisk import Corpus, InputError, labelling
from seqrisk.api.inputs import open_inputs, open_models


def tasks_of(job, **options):
    request = job.sample("tasks.json", **options)
    return request, json.loads((job.folder / "tasks.json").read_text("utf-8"))


def export(job, tasks):
    (job.folder / "export.json").write_text(json.dumps(tasks))
    return job.folder / "export.json"


def submitted(task, values, **more):
    return {**task, "annotations": [{"result": [{"value": value} for value in values], **more}]}


def true_values(item, tags):
    if item.code.single:
        return [{"choices": [tags[item.code.position]]}]
    spans, start = [], 0
    for word, tag in zip(item.words, tags, strict=True):
        if tag.startswith("I-"):
            spans[-1]["end"] = start + len(word)
        elif tag != "O":
            spans.append({"start": start, "end": start + len(word), "labels": [tag.split("-")[-1]]})
        start += len(word) + 1
    return spans


@pytest.mark.parametrize(
    ("task", "unit"), [("pos", "sentence"), ("pos", "token"), ("ner", "sentence")]
)
def test_an_export_gives_what_the_sheet_gives(request, task, unit):
    job = request.getfixturevalue(task)
    asked, tasks = tasks_of(job, unit=unit)
    values = [true_values(item, job.truth(item.words)) for item in asked.items]
    done = list(map(submitted, tasks, values))
    assert job.estimate(export(job, done[::-1])) == job.result(job.rows(unit=unit))

    setup = ElementTree.parse(job.folder / "tasks.setup.xml")
    offered = {element.get("value") for element in setup.getroot()[0]}
    assert offered == ({"LOC"} if task == "ner" else set(job.model.tags))


def test_accepted_predictions_are_the_taggers_tags(ner):
    asked, tasks = tasks_of(ner)
    done = [{**task, "annotations": task["predictions"]} for task in tasks]
    given = labelling.read_labels(
        export(ner, done), open_inputs(open_models(ner.model, {}), ner.gold, {})
    )
    assert given.corpus.tags() == [item.suggested for item in asked.items]


def test_predictions_drafts_and_skipped_tasks_are_no_answers(ner):
    _, tasks = tasks_of(ner)
    skipped = [{**submitted(t, [], was_cancelled=True), "drafts": t["predictions"]} for t in tasks]
    for unanswered in (tasks, skipped):
        with pytest.raises(InputError, match="no item is answered"):
            ner.estimate(export(ner, unanswered))


@pytest.mark.filterwarnings("ignore:.*whole text")
@pytest.mark.parametrize(
    "span",
    [
        {"start": 7, "end": 15, "text": "San José"},
        {"start": 9, "end": 17, "text": "San José"},  # In UTF-16 units.
        {"start": 6, "end": 16, "text": " San José "},
        {"start": 8, "end": 13},
    ],
)
def test_spans_snap_to_words(ner, span):
    job = replace(ner, gold=Corpus.from_sentences([["🙂🙂", "a b", "San", "José", "!"]]))
    _, (task,) = tasks_of(job)
    path = export(job, [submitted(task, [{**span, "labels": ["LOC"]}])])
    given = labelling.read_labels(path, open_inputs(open_models(job.model, {}), job.gold, {}))
    assert given.corpus.tags() == [["O", "O", "B-LOC", "I-LOC", "O"]]


def test_other_exports_and_clashing_spans_are_refused(pos):
    _, tasks = tasks_of(pos)
    with pytest.raises(InputError, match="not JSON-MIN"):
        pos.estimate(export(pos, [task["data"] for task in tasks]))
    clash = [{"start": 0, "end": 1, "labels": [tag]} for tag in ("NOUN", "VERB")]
    with pytest.raises(InputError, match=r"task 1: .* has two labels"):
        pos.estimate(export(pos, [submitted(tasks[0], clash)]))
    (pos.folder / "cut.json").write_text(json.dumps(tasks)[:-20])
    with pytest.raises(seqrisk.InputError, match="JSON is damaged"):
        pos.estimate(pos.folder / "cut.json")


def test_tasks_that_were_found_to_have_no_entities_are_not_overwritten(ner):
    _, tasks = tasks_of(ner)
    export(ner, [submitted(task, []) for task in tasks])
    with pytest.raises(InputError, match="may hold answers"):
        ner.sample("export.json")

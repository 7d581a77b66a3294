"""spaCy components and transformers as students."""

import json
import os
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk import Corpus, InputError
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers import spacy as spacy_tuning
from seqrisk.adaptation.trainers import transformers as tuning
from seqrisk.cli.main import cli
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.adapters import foreign
from seqrisk.taggers.adapters.transformers import TransformersTagger
from tests import toy
from tests.adaptation import test_leaks
from tests.adaptation.languages import sample
from tests.foreign import _ENCODER, names

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")]
NEW = sample(1, 1500).without_tags()
ONLY_THEIRS = {"PRONOUN": "O", "PERSON": "PER"}


def labelled(entities):
    return {"train": sample(0, 800, 0, entities), "dev": sample(0, 300, 1, entities)}


def adapt(model, text, entities=False, **options):
    return seqrisk.adapt(model, text, method="judge", **labelled(entities), **options)


def own_entities(words, tags):
    """The pretrained models have another name for one type, and a type of their own."""
    renamed = [tag.replace("PER", "PERSON") for tag in tags]
    return ["B-PRONOUN" if word == "we" else tag for word, tag in zip(words, renamed, strict=True)]


def error(model, entities, **options):
    result = seqrisk.score(model, sample(1, 300, 1, entities), **options)
    return 1 - result.metrics[result.headline].value


@cache
def pipeline():
    """A tagger, a morphologizer and an entity recogniser, which share one encoder."""
    spacy = pytest.importorskip("spacy")
    from spacy.training import Example, iob_to_biluo

    spacy.util.fix_random_seed(0)
    nlp, examples = spacy.blank("en"), []
    nlp.add_pipe("tok2vec", config={"model": _ENCODER | {"width": 32, "embed_size": 2000}})
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 32, "upstream": "*"}
    for name in "tagger", "morphologizer", "ner":
        nlp.add_pipe(name, config={"model": {"tok2vec": listener}})
    text = sample(0, 400)
    for words, tags, marks in zip(text, text.tags(), sample(0, 400, 0, True).tags(), strict=True):
        gold = {
            "tags": tags,
            "pos": [UNIVERSAL.get(tag, tag) for tag in tags],
            "morphs": ["Number=Plur" if word == "we" else "" for word in words],
            "entities": iob_to_biluo(own_entities(words, marks)),
        }
        examples.append(Example.from_dict(spacy.tokens.Doc(nlp.vocab, words), gold))
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.005
    for batch in spacy.util.minibatch(examples * 3, 30):
        nlp.update(batch, sgd=optimizer)
    return nlp


UNIVERSAL = {"PER": "PROPN", "LOC": "ADV"}
COMPONENTS = {"tagger": {}, "morphologizer": UNIVERSAL, "ner": ONLY_THEIRS}


@pytest.mark.parametrize("name", COMPONENTS)
def test_one_component_improves_and_the_others_stay_as_they_were(name, tmp_path):
    nlp, options = pipeline(), {"component": name, "tag_map": COMPONENTS[name]}
    before = {other: seqrisk.load(nlp, component=other).run(NEW) for other in COMPONENTS}
    better = adapt(nlp, NEW, name == "ner", **options)
    better.save(tmp_path / "new")
    opened = sys.modules["spacy"].load(tmp_path / "new")

    assert error(opened, name == "ner", **options) < 0.7 * error(nlp, name == "ner", **options)
    for other, tagging in before.items():
        assert (seqrisk.load(nlp, component=other).run(NEW).best == tagging.best).all()
        now = seqrisk.load(opened, component=other)
        assert (now.run(NEW).best == tagging.best).all() == (other != name)
        assert now.lineage == (better.lineage if other == name else {})
    assert better.lineage["parent"] == seqrisk.load(nlp, component=name).fingerprint
    we = opened(" ".join(next(words for words in NEW if words[0] == "we")))[0]
    assert (we.ent_type_, str(we.morph)) == ("PRONOUN", "Number=Plur")
    assert opened.get_pipe(name).labels == nlp.get_pipe(name).labels


def test_the_command_writes_a_folder_that_opens_without_seqrisk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipeline().to_disk("old")
    for name, text in {**labelled(False), "new": sample(1, 600)}.items():
        toy.write(Path(f"{name}.conll"), text)
    line = shlex.split(
        "adapt spacy:old new.conll --train train.conll --dev dev.conll --method judge --json -o"
    )
    assert json.loads(CliRunner().invoke(cli, [*line, "out"]).stdout)["expected_gain"] > 0
    script = "import spacy; print(spacy.load('out')('we')[0].tag_)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "X"
    assert "seqrisk" not in Path("out/config.cfg").read_text()
    refused = CliRunner().invoke(cli, [*line, "old"])
    assert (refused.exit_code, "not an empty folder" in refused.stderr) == (2, True)


def test_labels_in_another_convention_have_the_last_word_with_spacy():
    text = sample(1, 200)
    labels = [
        (w, ["VERB", *t[1:]]) for w, t in zip(text, text.tags(), strict=True) if w[0] == "see"
    ]
    better = seqrisk.adapt(pipeline(), text, labels=labels[:15], train=sample(0, 300))
    assert names(better, Corpus.from_sentences([labels[-1][0]]))[0][0] == "VERB"


def test_an_interrupted_save_leaves_nothing(tmp_path, monkeypatch):
    kept = seqrisk.adapt(pipeline(), NEW, **labelled(False))
    assert (kept.report.adapted, "loses on average" in kept.report.reason) == (False, True)

    def interrupt(self, folder):
        (folder / "config.cfg").touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(type(pipeline()), "to_disk", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kept.save(tmp_path / "new")
    assert os.listdir(tmp_path) == []  # noqa: PTH208


@pytest.mark.parametrize("method", ["judge", "auto"], ids=["adapted", "kept"])
def test_a_saved_pipeline_has_no_word_that_it_has_only_read(method, tmp_path):
    text = Corpus.join([NEW.select(slice(600)), test_leaks.TEXT])
    better = seqrisk.adapt(pipeline(), text, method=method, **labelled(False))
    assert better.report.adapted == (method == "judge")
    if better.report.adapted:
        better.nlp.to_disk(tmp_path / "by-spacy")
    tags = names(better, text)
    better.save(tmp_path / "saved")
    assert test_leaks.leaked(tmp_path) == []
    assert names(seqrisk.load(f"spacy:{tmp_path / 'saved'}"), text) == tags


def test_a_torch_model_in_a_pipeline_gets_a_low_rate_that_warms_up():
    torch, thinc = pytest.importorskip("torch"), pytest.importorskip("thinc.api")
    wrapped = thinc.chain(thinc.PyTorchWrapper(torch.nn.Linear(2, 2)), thinc.Softmax())
    optimizer, rates = spacy_tuning._optimizer(wrapped, 100)[0], []
    for _ in range(100):
        rates.append(optimizer.learn_rate)
        optimizer.step_schedules()
    assert (np.argmax(rates), max(rates)) == (10, pytest.approx(5e-5))
    assert max(rates[0], rates[-1]) < 1e-5
    assert spacy_tuning._optimizer(pipeline().get_pipe("ner").model, 100)[0].learn_rate == 1e-3


def test_the_whole_pipeline_cannot_be_trained():
    with pytest.raises(InputError, match="Name a trained one"):
        seqrisk.adapt(pipeline(), NEW, component="ents")


@cache
def transformer():
    """A tiny model that has learned the old domain."""
    torch, library = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    text = sample(0, 400, entities=True)
    known = sorted({word.lower() for word in (*text.vocabulary, *NEW.vocabulary)})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *known]
    subwords = library.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})
    tags = ["O", "B-PERSON", "B-LOC", "B-PRONOUN"]
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = library.BertConfig(
        vocab_size=len(subwords), intermediate_size=32, id2label=dict(enumerate(tags)), **sizes
    )
    model = library.AutoModelForTokenClassification.from_config(config)
    encoded = subwords(list(text), is_split_into_words=True, padding=True, return_tensors="pt")
    labels = torch.full_like(encoded["input_ids"], -100)
    for s, (words, marks) in enumerate(zip(text, text.tags(), strict=True)):
        for w, tag in enumerate(own_entities(words, marks)):
            labels[s, encoded.word_ids(s).index(w)] = tags.index(tag)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(30):
        model(**encoded, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return TransformersTagger(model.eval(), subwords)


@pytest.mark.parametrize("layers", [None, 3])
def test_a_transformer_improves_and_keeps_its_own_labels(layers, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_RATE", 3e-3)  # For a model of this size.
    old, options = transformer(), {"tag_map": ONLY_THEIRS}
    weights = {name: tensor.clone() for name, tensor in old.model.state_dict().items()}
    better = adapt(old, NEW, True, layers=layers, **options)
    better.save(tmp_path / "new")
    opened = sys.modules["transformers"].pipeline("token-classification", str(tmp_path / "new"))

    assert error(opened, True, **options) < 0.7 * error(old, True, **options)
    assert opened("we will .")[0]["entity"] == "B-PRONOUN"
    assert names(seqrisk.load(opened), NEW) == names(better, NEW)
    assert (seqrisk.load(opened).lineage["teacher"], old.lineage) == ("judge", {})
    assert all(tensor.equal(weights[name]) for name, tensor in old.model.state_dict().items())
    moved = [
        name for name, now in opened.model.state_dict().items() if not now.equal(weights[name])
    ]
    assert any(".layer.1." in name for name in moved)
    assert any(".layer.0." in name or "embeddings" in name for name in moved) == bool(layers)


def tiny(family, **sizes):
    """Return an untrained tagger, whose tokenizer has learned the text below."""
    library = pytest.importorskip("transformers")
    subwords = getattr(library, f"{family}Tokenizer")().train_new_from_iterator([RAW] * 9, 300)
    config = getattr(library, f"{family}Config")(
        vocab_size=len(subwords),
        id2label=dict(enumerate(["O", "B-LOC", "I-LOC"])),
        **{"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, **sizes},
    )
    return TransformersTagger(library.AutoModelForTokenClassification.from_config(config), subwords)


RAW = "We left the U.S. today, (alone). Then it rained, and we came back!"


@pytest.mark.parametrize("family", ["Roberta", "XLMRoberta", "Bert"])
def test_a_transformer_learns_from_the_pieces_that_raw_text_gives_it(family):
    tagger, text = tiny(family, num_hidden_layers=1), Corpus.from_texts([RAW])
    is_place = np.array([word == "U.S." for sentence in text for word in sentence])
    found = list(tuning.as_read(tagger, SoftLabels(text, np.eye(3)[is_place.astype(int)])))
    pieces = [piece for words, _ in found for word in words for piece in word]
    assert (len(found), pieces) == (2, tagger.subwords(RAW, add_special_tokens=False)["input_ids"])
    assert found[0][1].argmax(axis=1).tolist()[:8] == [0, 0, 0, 1, 2, 2, 2, 0]


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_only_the_top_layers_of_albert_learn(layers, tmp_path):
    old = tiny("Albert", num_hidden_layers=4, embedding_size=4)
    text = Corpus.from_texts([RAW])
    targets = [SoftLabels(text, np.eye(3)[np.ones(text.n_tokens, int)])]
    student = tuning.TransformersTrainer(old, layers).start(targets, Evidence(old, Text.of(text)))()
    student.model.save_pretrained(tmp_path)
    given = old.subwords(RAW, return_tensors="pt")
    before, after = (
        model.eval()(**given, output_hidden_states=True).hidden_states
        for model in (old.model, type(old.model).from_pretrained(tmp_path))
    )
    has_moved = [not a.equal(b) for a, b in zip(before, after, strict=True)]
    assert has_moved == [False] * (5 - layers) + [True] * layers


def test_fine_tuning_repeats_and_leaves_the_global_generators_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    text = NEW.select(slice(300))
    one, two = (adapt(pipeline(), text) for _ in range(2))
    assert one.fingerprint == two.fingerprint != seqrisk.load(pipeline()).fingerprint
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_a_stored_lineage_of_version_1_is_read_and_a_later_one_refused():
    path = Path(__file__).parents[1] / "fixtures" / "models" / "foreign-lineage-v1.json"
    stored = json.loads(path.read_text())
    assert foreign.lineage_from(stored)["teachers"] == ["judge"]
    with pytest.raises(InputError, match="upgrade"):
        foreign.lineage_from(stored | {"version": 2})

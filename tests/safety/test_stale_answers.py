"""A function that has changed is asked again, and one that has not is never asked twice."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest

import seqrisk
from seqrisk import Corpus, InputError, SeqriskWarning
from seqrisk.taggers.adapters.fingerprint import Fingerprint
from tests import toy

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A function that writes files and returns `my_tagger.tag`, imported anew."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith("my_")]:
            del sys.modules[name]

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        forget()
        invalidate_caches()
        return import_module("my_tagger").tag

    yield write
    forget()


# In each, @ stands for the tag that the function gives.
IN_ONE_FILE = {
    "pattern": "import re\nP = re.compile('@')\ntag = lambda words: [P.pattern]",
    "template": "import string\nT = string.Template('@')\ntag = lambda words: [T.substitute()]",
    "jinja": "import jinja2\nT = jinja2.Template('@')\ntag = lambda words: [T.render()]",
    "path": "import pathlib\nP = pathlib.Path('@')\ntag = lambda words: [P.name]",
    "method": "class T:\n def __call__(self, words): return ['@']\ntag = T()",
    "inherited": "class A:\n t = '@'\nclass B(A):\n def f(self, w): return [self.t]\ntag = B().f",
    "slots": "class T:\n __slots__ = 't'\no = T()\no.t = '@'\ntag = lambda words: [o.t]",
    "enum": "import enum\nE = enum.Enum('E', {'A': '@'})\ntag = lambda words: [E.A.value]",
    "deque": "import collections\nD = collections.deque(['@'])\ntag = lambda words: list(D)",
    "deep": "D = [[[[[[[[['@']]]]]]]]]\ntag = lambda words: D[0][0][0][0][0][0][0][0]",
    "cached": "import functools\nf = functools.cache(lambda: '@')\ntag = lambda words: [f()]",
}
CHANGES = {name: {"my_tagger.py": code} for name, code in IN_ONE_FILE.items()} | {
    "constant": {"my_tagger.py": "import my_c\ntag = lambda w: [my_c.T]", "my_c.py": "T = '@'"},
    "imported late": {
        "my_tagger.py": "def tag(words):\n from my_p import a\n return [a.T]",
        "my_p/__init__.py": "",
        "my_p/a.py": "from .b import T",
        "my_p/b.py": "T = '@'",
    },
    "read at import": {
        "my_tagger.py": "import my_c\ntag = lambda words: [my_c.T]",
        "my_c.py": "import pathlib\nT = pathlib.Path('tag.txt').read_text()",
        "tag.txt": "@",
    },
    "read in a call": {
        "my_tagger.py": "def tag(words):\n with open('tag.txt') as f: return [f.read()]",
        "tag.txt": "@",
    },
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_function_is_asked_again(project, name):
    first, second = ({f: text.replace("@", t) for f, text in CHANGES[name].items()} for t in "AB")
    assert seqrisk.tag(project(first), [["word"]], cache="cache").tags() == [["A"]]
    with pytest.warns(SeqriskWarning, match="holds 1 answers under an earlier fingerprint"):
        assert seqrisk.tag(project(second), [["word"]], cache="cache").tags() == [["B"]]


@pytest.mark.parametrize("name", IN_ONE_FILE)
def test_so_is_one_without_a_file_as_in_a_notebook(name):
    def fingerprint(tag):
        exec(IN_ONE_FILE[name].replace("@", tag), variables := {"__name__": "__main__"})
        return Fingerprint(variables["tag"]).value

    assert fingerprint("A") == fingerprint("A") != fingerprint("B")


LOGGING = "def tag(words):\n with open('calls.log', 'a') as f: f.write('.')\n return ['A']\n"


def test_comments_layout_and_a_log_do_not_count(project, recwarn):
    for code in (
        LOGGING,
        "# A comment.\n\n" + LOGGING.replace("'", '"').replace(" return", "\n return"),
    ):
        seqrisk.tag(project({"my_tagger.py": code}), [["word"]], cache="cache")
    assert Path("calls.log").read_text() == "."
    assert "leaves out what is in calls.log" in str(recwarn.pop(SeqriskWarning).message)


@pytest.mark.filterwarnings("ignore:the fingerprint")
def test_earlier_answers_can_be_adopted(project):
    seqrisk.tag(project({"my_tagger.py": LOGGING}), [["a"], ["b"]], cache="cache")
    with pytest.warns(SeqriskWarning, match="holds 2 answers") as caught:
        seqrisk.tag(project({"my_tagger.py": LOGGING + "X = 1"}), [["c"]], cache="cache")
    line = re.search(r"function(\.fingerprint = \S+)$", str(caught[-1].message))[1]
    seqrisk.tag(project({"my_tagger.py": f"{LOGGING}tag{line}"}), [["a"], ["b"]], cache="cache")
    assert Path("calls.log").read_text() == "..."


def test_an_edit_during_a_run_is_not_taken_for_that_run(project):
    code = "tag = lambda words: ['A']"
    tagger = seqrisk.load(project({"my_tagger.py": code}), cache="cache")
    changed = project({"my_tagger.py": code.replace("A", "B")})
    seqrisk.tag(tagger, [["word"]])
    with pytest.warns(SeqriskWarning, match="earlier fingerprint"):
        assert seqrisk.tag(changed, [["word"]], cache="cache").tags() == [["B"]]


def test_a_saved_estimator_refuses_a_changed_function(project):
    files = {"my_tagger.py": "import my_c\ntag = lambda w: [my_c.T] * len(w)", "my_c.py": "T='DET'"}
    given = {"text": toy.corpus(9), "tags": list(toy.WORDS)}
    seqrisk.estimate(project(files), dev=toy.corpus(30), method="dev", save_estimator="e", **given)
    assert seqrisk.estimate(project(files), estimator="e", **given).method == "dev"
    with pytest.raises(InputError, match="the tagger has changed"):
        seqrisk.estimate(project({"my_c.py": "T='NOUN'"}), estimator="e", **given)


def test_a_client_is_named_as_left_out(tmp_path):
    client, lock = HTTPConnection("localhost"), threading.Lock()  # It never connects.
    with pytest.warns(
        SeqriskWarning, match="leaves out what lies behind its http.HTTPConnection. "
    ):
        seqrisk.load(lambda words: [client, lock], cache=tmp_path)


def test_data_count_and_a_stated_fingerprint_overrides_them():
    def closed_over(lexicon):
        return lambda words: [lexicon[word] for word in words]

    functions = [closed_over({"a": "X"}), closed_over({"a": "Y"}), partial(dict.get, {"a": "X"})]
    assert len({Fingerprint(function).value for function in functions}) == 3
    for function in functions:
        function.fingerprint = "v1"
    assert len({Fingerprint(function).value for function in functions}) == 1


def test_the_fingerprint_is_the_same_in_every_process():
    script = """
import logging, random, re, threading, jinja2
from sklearn.feature_extraction import DictVectorizer, text
from seqrisk.taggers.adapters.fingerprint import Fingerprint
names = set("abcdefgh")
data = [logging.getLogger(), {name: object() for name in names}, {(n, 1): 0 for n in names}]
data += [random.Random(), threading.Lock(), re.compile("a"), jinja2.Template("{{ a }}")]
data += [text.CountVectorizer(stop_words=["aa"]).fit(["aa bb"])]
data += [DictVectorizer().fit([dict.fromkeys(sorted(names), 1)])]
print(Fingerprint(lambda words: [data, names, words[0] in {"x", "y", "z"}]).value)
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | seed)
        for seed in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    )
    assert first == second


def test_a_damaged_answer_is_asked_for_again(tmp_path):
    job = partial(seqrisk.tag, lambda words: ["NOUN"], [["a"]], cache=tmp_path)
    job()
    with closing(sqlite3.connect(tmp_path / "answers-2.sqlite")) as database, database:
        (data,) = database.execute("SELECT data FROM answers").fetchone()
        database.execute("UPDATE answers SET data = ?", [data.replace(b"NOUN", b"VERB")])
    with pytest.warns(SeqriskWarning, match="1 cached answers are damaged"):
        assert job().tags() == [["NOUN"]]


def test_a_stored_cache_still_answers(tmp_path):
    silent = lambda text: 1 / 0  # noqa: E731
    silent.fingerprint = "v1"
    folder = shutil.copytree(FIXTURES / "answers-2", tmp_path / "cache")
    tagged = seqrisk.tag(seqrisk.span_tagger(silent), Corpus.from_texts("in Oslo"), cache=folder)
    assert tagged.tags() == [["O", "B-LOC"]]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a fingerprint covers the bytecode")
def test_what_release_0_2_kept_of_a_function_still_serves(project):
    """That release wrote the cache and the estimator, for this function and text."""
    shutil.copytree(FIXTURES / "safety", ".", dirs_exist_ok=True)
    function = project({"my_tagger.py": Path("my_tagger.txt").read_text()})
    with pytest.warns(SeqriskWarning, match="older kind of fingerprint"):
        seqrisk.estimate(function, [["the", "dog"]], estimator="function.estimator")
    with pytest.warns(SeqriskWarning, match="holds 2 answers under an earlier") as caught:
        seqrisk.tag(function, [["a"]], cache="cache")
    silent = lambda words: 1 / 0  # noqa: E731
    silent.fingerprint = str(caught[0].message).split('"')[1]
    assert seqrisk.tag(silent, [["the", "dog"]], cache="cache").tags() == [["DET", "NOUN"]]


def test_a_project_may_be_moved(project, monkeypatch):
    code = (
        "import pathlib\nP = pathlib.Path(__file__).with_name('t')\ntag = lambda w: P.read_text()"
    )
    found = set()
    for folder in "here", "there":
        monkeypatch.syspath_prepend(Path(folder).absolute())
        found.add(Fingerprint(project({f"{folder}/my_tagger.py": code, f"{folder}/t": "A"})).value)
    assert len(found) == 1

import sys

from tests.programs import run

TAGGER = """
LOG = open("calls.log", "w")

def tag(words):
    print(*words, file=LOG)
    return ["NOUN"] * len(words)
"""


def test_a_file_that_the_users_code_left_open_is_written(tmp_path):
    (tmp_path / "mine.py").write_text(TAGGER)
    (tmp_path / "new.txt").write_text("Dogs bark\n")
    run([sys.executable, "-m", "seqrisk", "tag", "python:mine:tag", "new.txt"], tmp_path)
    assert "Dogs bark" in (tmp_path / "calls.log").read_text()

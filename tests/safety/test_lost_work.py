"""Commands do not write over someone's answers."""

import shutil
from pathlib import Path

from click.testing import CliRunner

from seqrisk.cli.main import cli

RELEASE = Path(__file__).parents[1] / "fixtures" / "release-0.2.0"


def test_convert_does_not_overwrite_a_filled_in_sheet(tmp_path):
    sheet = shutil.copy(RELEASE / "answers.csv", tmp_path)
    run = CliRunner().invoke(cli, ["convert", str(RELEASE / "pos.jsonl"), "-o", sheet])
    assert (run.exit_code, "may hold answers" in run.stderr) == (2, True)
    assert Path(sheet).read_bytes() == (RELEASE / "answers.csv").read_bytes()

"""The MLflow example of docs/production.md."""

import re
from pathlib import Path

import pytest

import seqrisk

PAGE = Path(__file__).parents[2] / "docs" / "production.md"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_mlflow_takes_every_figure_whatever_the_tags_are(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow")
    gold = [(["her", "cat", ",", ":", "."], ["PRP$", "NN", ",", ":", "."])] * 40
    result = seqrisk.score(seqrisk.train(gold), gold)
    [snippet] = re.findall(r"```py\n(import re.*?)```", PAGE.read_text(), re.DOTALL)
    exec(snippet, {"result": result})
    logged = mlflow.last_active_run().data.metrics
    assert len(logged) == len(result.to_flat()) > 10
    assert logged["accuracy.low"] == result.metrics["accuracy"].low
    assert logged["NN:recall"] == logged["PRP_24:recall"] == 1

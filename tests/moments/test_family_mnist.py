import pytest

from benchmarks.mnist import Trial
from seqrisk.datasets.mnist import load_mnist


@pytest.mark.slow
def test_risk_and_adaptation_on_dimmed_digits(shared):
    trial = Trial(load_mnist(shared / "corpora/digits/mnist.npz"), size=10_000, seed=0)
    risks = trial.risks(7)
    assert risks["tensor with refinement"] == pytest.approx(risks["truth"], abs=0.1)
    assert abs(risks["entropy"] - risks["truth"]) > 0.3
    for curves in trial.adaptation(7).values():
        assert curves["seed"] - curves["ours"] > 0.8 * (curves["seed"] - curves["oracle"])

"""How an estimate describes itself, with the caveat that no unlabelled data can lift."""

from seqrisk.moments.decomposition import MomentFit


def summarise(headline: str, fit: MomentFit, gap: float) -> str:
    """Return the headline, the diagnostics of its fit, and what it takes for granted."""
    return (
        f"{headline}\n"
        f"separation {fit.separation:.2g}, rarest class {fit.pi_min:.2g}, "
        f"misfit {fit.misfit:.2g}, matching gap {gap:.2g}"
        f"{'' if fit.converged else ', not converged'}\n"
        "This may be optimistic: the classes were named in the model's favour, so a model that "
        "swaps classes or is worse than chance does worse than this."
    )

"""A model that was adapted to guessed tags flatters itself, and whichever judge guessed them."""

from seqrisk.estimation.result import Caveat
from seqrisk.taggers.protocol import Tagger


def student_caveats(tagger: Tagger, method: str) -> list[Caveat]:
    """Return `own-teacher` if the way that the tagger was adapted biases this method."""
    teacher = tagger.lineage.get("teacher")
    if method == "judge" and teacher == "judge":
        cause = "by the judge and shares its mistakes"
    elif method in ("atc", "confidence") and teacher not in (None, "moments"):  # Unbiased counts.
        cause = "to tags that a model gave it, which inflates its confidence"
    else:
        return []
    message = (
        f"This model was adapted {cause}, so the estimate is too high. Draw a few labels with "
        "`seqrisk sample`, and estimate with those."
    )
    return [Caveat("own-teacher", message, "unreliable")]

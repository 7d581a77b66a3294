"""The labels that a model learns, and those kept back to certify what it gained."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from seqrisk.adaptation.report import Gain
from seqrisk.estimation.method import Evidence
from seqrisk.io.sources import FileOptions, Source
from seqrisk.labelling import Graded, Labels, Learned, Rounds, hold_out, read_labels
from seqrisk.taggers.protocol import Tagger

_LEVEL = 0.9


@dataclass(frozen=True, slots=True, eq=False)
class Supervision:
    """All the labels that were given, and the part of them to learn."""

    given: Labels
    learned: Labels
    record: Mapping[str, Any]  # For the new model's lineage.

    @classmethod
    def of(
        cls, source: Source, share: float | None, evidence: Evidence, options: FileOptions
    ) -> "Supervision":
        """Read the labels, and hold out this share of them, if any."""
        given = read_labels(source, evidence, options)
        lineage = evidence.tagger.lineage
        if share is None:
            return cls(given, given, given.record(lineage))
        learned, held = hold_out(given, share, Learned.of(lineage), evidence.text, evidence.seed)
        return cls(given, learned, learned.record(lineage, held))

    def gain(self, new: Tagger, evidence: Evidence) -> Gain | None:
        """Compare the new model with the evidence's, in the same tags, if labels were held out."""
        if self.learned is self.given:
            return None
        rounds = Rounds.of(self.given, [Learned.of({"labels": self.record})], evidence.text)
        before = Graded.of(evidence, rounds)
        after = Graded.of(replace(evidence, tagger=new), rounds)
        lead = after.lead_over(before, _LEVEL)
        about = before.metric_names[0], _LEVEL, rounds.sampled_tokens, before.caveats()
        return Gain(lead.value, lead.low, lead.high, *about)

"""What the formula reads: measured quantities, and how far each has moved from dev."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from msgspec import Struct

from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.metrics import Counts
from seqrisk.judge.rates import RATES
from seqrisk.judge.shift import Profile
from seqrisk.judge.statistics import MODELS, Statistics

Values: TypeAlias = Mapping[str, float]

_EDGE = 1e-4
_PRIOR_ERRORS = 10  # Added to dev's real and expected errors, or a flawless dev would hide all.
_PRIOR_CASES = 5  # The like for a rate. The new one is also drawn towards dev's by so many.
_MOST_MOVE = 1.5  # In log odds.
_PEER_INDEPENDENCE = 0.4
_USUAL_TAGS = 17  # As in Universal Dependencies.


class Facts(Struct, frozen=True):
    """What is known of a tagger and its judge, whatever the new text."""

    train: bool = False  # The judge had a training text.
    encoder: bool = False
    layers: bool = False  # The tagger's own served as the encoder, and share its mistakes.
    judges: bool = False
    learned: bool = False  # The tagger was found to have learned the labelled text.
    twin: bool = False  # So one like it learned a part of that text, and the rest served as dev.
    student: bool = False  # By its lineage, the judge taught it.
    tuned: bool = False  # By its lineage, it has learned labels that the judge lacks.
    runs: bool = False  # It is a model that we run, and no function or stored output.


class OnDev(Struct, frozen=True):
    """What was measured on dev."""

    score: Mapping[str, float]
    variances: Mapping[str, float]  # Of the score.
    counted: tuple[float, ...]  # `Counts` against the labels.
    expected: list[tuple[float, ...]]  # `Counts` under each of `MODELS`.
    losses: list[float]  # Per token, under the judge and the pool; none without probabilities.
    rates: Mapping[str, tuple[float, float]]  # Cases, and wrong ones.
    independence: float  # P(the tagger is right | the judge is wrong), over that if it is right.


@dataclass(frozen=True, slots=True, eq=False)
class Calibration:
    facts: Facts
    weights: tuple[float, ...]  # Of judge and tagger in their pool.
    profile: Profile | None  # Of dev, or else of train.
    clear: Ints  # `ClearCases.by_tag` on dev.
    dev: OnDev | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Signals:
    """All that an estimate and its intervals are computed from."""

    # For accuracy, f1, balance and log_loss: its `start` on dev, and how far the expectation has
    # moved under the `judge`, then under the `pool`, and then under the `tagger`. Its `flattery` is
    # how far the judge expected too much on dev. All are `link`ed.
    moves: Mapping[str, Values]
    shared: Values
    expected: Counts  # Under the pool.
    copies: tuple[float, float]  # The design effects of tokens and of entities.
    dev_variances: Values  # Of each linked score.

    @classmethod
    def of(cls, total: Statistics, known: Calibration) -> "Signals":
        dev, new = known.dev, total.profile
        expected = [total.counts(model) for model in MODELS]
        names = ["accuracy", *["f1", "balance"] * bool(expected[0].predicted or expected[0].gold)]
        moves = {name: _moves(name, expected, dev) for name in names}
        if math.isfinite(total.losses[0]):
            moves["log_loss"] = _loss_moves(total.losses / new.tokens, dev)
        shared = {
            "constant": 1.0,
            **{name: float(getattr(known.facts, name)) for name in Facts.__struct_fields__},
            "probabilities": float(total.scored > 0),
            "labelled": float(known.profile is not None),
            "tags": max(0.0, math.log(total.tags.shape[1] / _USUAL_TAGS)),
            "unlearned": float(not known.facts.learned),
            "distance": (distance := new.distance(known.profile) if known.profile else 0.0),
            "far": distance**0.5,
            "unknown": new.unknown / new.tokens if known.profile else 0.0,
        }
        rates = dict(zip(RATES, total.rates.tolist(), strict=True))
        if dev:
            shared |= {name: _rate(now, dev.rates.get(name, (0, 0))) for name, now in rates.items()}
            shared["density"] = _density(expected[0], Counts(*dev.counted))
            shared["independence"] = dev.independence
            shared["erratic"] = dev.independence**8  # Near 1 only if hard cases are no harder.
            shared["outsider"] = float(not is_peer(known.facts, dev.independence))
            shared["weight"] = known.weights[1] / max(sum(known.weights), _EDGE)
        else:  # All that a rate can be set against is the judge's own.
            shared["novel"] = _rate(rates["novel"], rates["ease"])
            shared["balance"] = _levelled(moves.get("balance", {}).get("judge", 0.0))
        tokens, entities = (
            total.repeats.design_effect(of_entities) + total.inflation / new.tokens
            for of_entities in (False, True)
        )
        return cls(
            moves, shared, expected[1], (tokens, entities), _linked_variances(dev) if dev else {}
        )

    @property
    def has_dev(self) -> bool:
        return bool(self.dev_variances)

    def serving(self, quantity: str) -> str:
        """Return the quantity, or accuracy if it was not measured, as F1 is without entities."""
        return quantity if quantity in self.moves else "accuracy"

    def inputs(self, quantity: str) -> Values:
        """Return the values that a quantity's terms are made of."""
        moves = self.moves[quantity]
        levelled = {name: _levelled(moves[name]) for name in (*MODELS, "flattery") if self.has_dev}
        return {**self.shared, **moves, **levelled}


def is_peer(facts: Facts, independence: float) -> bool:
    """Tell whether the tagger does like one that learned the judge's text, and no other."""
    return facts.train and independence < _PEER_INDEPENDENCE


def link(quantity: str, value: float) -> float:
    """Return the log odds of a share, or the log of the loss or of the balance."""
    if quantity in ("log_loss", "balance"):
        return math.log(max(value, _EDGE))
    share = min(max(value, _EDGE), 1 - _EDGE)
    return math.log(share / (1 - share))


def quantity(name: str, counts: Counts) -> float:
    """Return a metric, or the balance: precision over recall."""
    if name == "balance":
        above = (counts.right + 1) * (counts.gold + 1)
        return float(above / (counts.predicted + 1) / (counts.found + 1))
    return float(getattr(counts, name))


def _moves(name: str, expected: list[Counts], dev: OnDev | None) -> Values:
    start, flattery, moved = 0.0, 0.0, [link(name, quantity(name, counts)) for counts in expected]
    if dev:
        counted = Counts(*dev.counted)
        shrunk = 1.0 if name == "balance" else _shrinkage(name, counted)
        before = (counted, *(Counts(*row) for row in dev.expected))
        start, *usual = (link(name, shrunk * quantity(name, counts)) for counts in before)
        moved = [now - then for now, then in zip(moved, usual, strict=True)]
        flattery = usual[0] - start
    judge, pool, tagger = moved
    further = {"pool": pool - judge, "tagger": tagger - pool, "flattery": flattery}
    return {"start": start, "judge": judge, **further}


def _loss_moves(losses: Floats, dev: OnDev | None) -> Values:
    start, (judge, pool) = 0.0, (link("log_loss", loss) for loss in losses)
    if dev and dev.losses and "log_loss" in dev.score:
        start, *usual = (link("log_loss", loss) for loss in (dev.score["log_loss"], *dev.losses))
        judge, pool = judge - usual[0], pool - usual[1]
    return {"start": start, "judge": judge, "pool": pool - judge, "tagger": 0.0, "flattery": 0.0}


def _rate(now: Sequence[float], before: Sequence[float]) -> float:
    """Return the change in the log odds of being right, given all cases and the wrong ones."""
    if not (cases := before[0]):
        return 0.0
    kept = cases / (cases + 2 * _PRIOR_CASES)  # Both rates move as far towards a half.
    usual, new = (kept * (w / max(n, 1) - 0.5) + 0.5 for n, w in (before, now))
    share = (now[0] * new + _PRIOR_CASES) / (now[0] + _PRIOR_CASES / usual)
    return _levelled(link("rate", usual) - link("rate", share))


def _density(now: Counts, before: Counts) -> float:
    """Return the change in the log of the entities that the tagger finds per token."""
    if not before.predicted:
        return 0.0
    usual = before.predicted * now.tokens / before.tokens
    return _levelled(math.log((now.predicted + _PRIOR_CASES) / (usual + _PRIOR_CASES)))


def _levelled(move: float) -> float:
    """The judge sees a great fall for itself, so a correction that kept pace would overshoot."""
    return _MOST_MOVE * math.tanh(move / _MOST_MOVE)


def _shrinkage(metric: str, counted: Counts) -> float:
    trials = counted.trials(metric)
    return float(trials / (trials + _PRIOR_ERRORS))


def _linked_variances(dev: OnDev) -> dict[str, float]:
    found = {}
    for metric, variance in dev.variances.items():
        slope = score = dev.score[metric]
        if metric != "log_loss":
            variance *= score < 1  # The delta method fails at the edge.
            score *= _shrinkage(metric, Counts(*dev.counted))
            slope = score * (1 - score)
        found[metric] = variance / max(slope, _EDGE) ** 2
    return found

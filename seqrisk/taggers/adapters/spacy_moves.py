"""Probabilities for the entities of spaCy's greedy recogniser.

It makes one BILUO move per token, and is trained by a softmax over the valid moves. An entity's
probability is therefore the product of its moves'. (A beam search over such a model adds
unnormalised scores, and often loses the very entities that the pipeline predicts.)
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from seqrisk._base.types import Floats
from seqrisk.taggers.protocol import Span

_NEGLIGIBLE = 1e-3


def recognise(ner: Any, docs: Sequence[Any]) -> list[dict[Span, float]]:
    """Set the entities as `ner.pipe` does, and return each doc's candidates with probabilities."""
    states, network = ner.moves.init_batch(docs), ner.model.predict(docs)
    scores: list[list[Any]] = [[] for _ in docs]
    live = list(range(len(docs)))
    while live := [i for i in live if not states[i].is_final()]:
        stepping = [states[i] for i in live]
        rows = np.ascontiguousarray(ner.model.ops.to_numpy(network.predict(stepping)))
        for i, row in zip(live, rows.astype(float), strict=True):
            scores[i].append(row)
        ner.transition_states(stepping, rows)
    network.clear_memory()
    ner.set_annotations(docs, states)
    moves = {ner.moves.get_class_name(i): i for i in range(ner.moves.n_moves)}
    return [
        candidates(np.array(rows), moves, [t.ent_type_ if t.ent_iob_ == "I" else "" for t in doc])
        for rows, doc in zip(scores, docs, strict=True)
    ]


def candidates(scores: Floats, moves: dict[str, int], within: Sequence[str]) -> dict[Span, float]:
    """Return the probabilities of one sentence's predicted entities, and of their near rivals.

    Scores are known only along the greedy path. So a rival runs on or stops with the same odds as
    the predicted entity that it overlaps, and otherwise stops after one more token.

    Args:
        scores: (T, moves) logits at each token, given the greedy moves before it.
        moves: the column of each move, such as `O` or `B-PERSON`.
        within: (T,) the type of the predicted entity that runs on into each token, or "".
    """
    openers = ["O", *(move for move in moves if move[:2] in ("B-", "U-") and move[2:])]
    logits = scores[:, [moves[move] for move in openers]]
    logits[-1, [move[0] == "B" for move in openers]] = -np.inf
    opening = softmax(logits, axis=1)
    found: dict[Span, float] = {}
    running: dict[tuple[int, str], float] = {}  # By first token and type.
    for t, type in enumerate(within):
        free, goes_on = 1 - sum(running.values()), 0.0
        if type and t + 1 < len(within):
            goes_on = float(expit(scores[t, moves[f"I-{type}"]] - scores[t, moves[f"L-{type}"]]))
        found |= {(start, t + 1, x): p * (1 - goes_on) for (start, x), p in running.items()}
        running = {key: p * goes_on for key, p in running.items() if goes_on}
        for m in np.flatnonzero(opening[t, 1:] > _NEGLIGIBLE) + 1 if not type else ():
            probability, (prefix, _, x) = free * float(opening[t, m]), openers[m].partition("-")
            if prefix == "U":
                found[t, t + 1, x] = probability
            else:
                running[t, x] = probability
    return {span: p for span, p in found.items() if p > _NEGLIGIBLE}

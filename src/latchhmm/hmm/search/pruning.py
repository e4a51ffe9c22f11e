"""Making a trained run crisp and small: whatever does not pay for itself goes.

A leak on a filler symbol is harmless at the training length and fatal at a hundred times that,
so moves that the data does not need must be exactly zero.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from latchhmm.hmm.em.baum_welch import OverrelaxedEM
from latchhmm.hmm.em.reshaping import compacted
from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.description import VISITED, entropy, output_cost
from latchhmm.hmm.search.problem import Candidate


class _Edit(NamedTuple):
    """New values for some rows of one run's moves."""

    where: np.ndarray  # (inputs, rows) bool
    moves: np.ndarray  # broadcasts to (inputs, rows, width)


def pruned(winner: Candidate) -> Candidate:
    """The shortest description that is within a few edits of `winner`."""
    problem = winner.view.problem
    most_work = problem.work + tuning.WORK_PER_PRUNING
    candidate = _focused(winner)
    candidate = _tidied(candidate if candidate.is_certain else _rounded(candidate))
    while problem.work < most_work and candidate.structure.components:
        edited = _best_edit(candidate)
        if edited.length > candidate.length - 1e-2:
            break
        candidate = _tidied(edited)
    return _generalised(candidate)


def crisp(candidate: Candidate) -> Candidate:
    """Every row takes its likeliest move."""
    moves = np.eye(candidate.structure.width)[candidate.run.moves.argmax(axis=3)]
    return candidate.view.best(replace(candidate.run, moves=moves), 1)


def _focused(candidate: Candidate) -> Candidate:
    """Keep only the inputs and contexts that matter. What follows then runs on far less data."""
    for _ in range(4):
        view = candidate.view
        narrower = view.problem.view(_useful_inputs(candidate), _useful_contexts(candidate))
        if narrower.inputs.size + narrower.contexts.size == view.inputs.size + view.contexts.size:
            break
        # Rows that were reached through the dropped inputs must be learnt again from elsewhere.
        run = narrower.adopt(candidate.run, view)
        if candidate.is_certain and (kept := narrower.best(run, 0)).is_certain:
            return kept
        reopened = narrower.starts.around(run, 8)
        reopened.moves[0], reopened.emit[0] = run.moves[0], run.emit[0]
        em = OverrelaxedEM(reopened, narrower.e_step)
        for _ in range(12):
            em.update()
            if (em.gains < 0.1).all():
                break
        candidate = narrower.best(em.runs.take([np.argmax(em.scores)]), 0)
    return candidate


def _useful_inputs(candidate: Candidate) -> np.ndarray:
    """Those that cost more likelihood, when made to do nothing, than it takes to name one."""
    view, run, staying = candidate.view, candidate.run, candidate.structure.staying
    moved = (candidate.counts.moves[0] * (1 - staying)).sum(axis=2)
    visits = candidate.counts.moves[0].sum(axis=2)
    decisiveness = (moved**2 / (visits + 1)).sum(axis=1)
    tested = np.argsort(-decisiveness, kind="stable")[: tuning.MOST_TESTED_INPUTS]
    tested = tested[moved[tested].sum(axis=1) > 0.3]
    if not len(tested):
        return view.inputs[:0]
    silenced = run.take(np.zeros(len(tested), np.int64))
    silenced.moves[np.arange(len(tested)), tested] = staying
    losses = candidate.counts.log_likelihood - view.e_step(silenced).log_likelihood
    return np.sort(view.inputs[tested[losses > math.log(view.problem.steps.n_inputs) + 2]])


def _useful_contexts(candidate: Candidate) -> np.ndarray:
    """Those whose outputs are cheaper to describe given the state than without it."""
    view, counts = candidate.view, candidate.counts.emit
    if len(view.contexts) < 2:
        return view.contexts
    given_state = output_cost(counts)[0] + entropy(counts[0], axis=1).sum(axis=1)
    saved = view.problem.stateless[view.contexts] - given_state
    # Counts from posteriors overstate what the state knows, so being strict here loses little.
    return view.contexts[(saved > 0) | (saved == saved.max())]


def _rounded(candidate: Candidate) -> Candidate:
    """The best of several ways to cut rare moves and round likely ones, all rows at once."""
    moves, counts = candidate.run.moves[0], candidate.counts.moves[0]
    staying = candidate.structure.staying
    likeliest = np.eye(moves.shape[2])[moves.argmax(axis=2)]
    variants = []
    for least_count, least_share, sure in tuning.ROUNDINGS:
        kept = (counts >= least_count) & (moves >= least_share)
        variant = moves * kept + staying * (moves * ~kept).sum(axis=2, keepdims=True)
        # The prior for staying hides a certain move in a row that is seldom reached.
        shares = counts.max(axis=2) / np.maximum(counts.sum(axis=2), 1e-300)
        certain = (shares >= sure) & (kept * likeliest).any(axis=2)
        variants.append(np.where(certain[..., None], likeliest, variant))
    return candidate.view.best(_with_moves(candidate, variants), 3)


def _best_edit(candidate: Candidate) -> Candidate:
    """Try edits one by one, then the good ones together."""
    view = candidate.view
    moves = candidate.run.moves[0]
    affordable = 8 * max(1, tuning.WORK_PER_EDIT_ROUND // (3 * view.cost(candidate.structure, 8)))
    edits = list(islice(_edits(candidate), min(affordable, tuning.MOST_EDITS)))
    if not edits:
        return candidate
    singles = [_applied(moves, edit) for edit in edits]
    n_updates = 1 if candidate.is_crisp else 3
    lengths = view.refit(_with_moves(candidate, singles), n_updates)[2]
    good = [i for i in np.argsort(lengths, kind="stable") if lengths[i] < candidate.length]
    if not good:
        return candidate
    together = [moves]
    touched = np.zeros(moves.shape[:2], bool)
    for i in good:
        if not (touched & edits[i].where).any():
            touched |= edits[i].where
            together.append(_applied(together[-1], edits[i]))
    picks = np.unique(np.geomspace(1, len(together) - 1, 8).round().astype(int))
    return view.best(_with_moves(candidate, [together[i] for i in picks]), n_updates + 2)


def _edits(candidate: Candidate) -> Iterator[_Edit]:
    """From the boldest to the finest, since a costly problem gets only the first few."""
    structure = candidate.structure
    moves = candidate.run.moves[0]
    counts = candidate.counts.moves[0]
    rows = structure.rows
    staying = structure.staying
    one_hot = np.eye(structure.width)
    visited = counts.sum(axis=2) >= VISITED
    active = visited & (moves != staying).any(axis=2)
    moved = (counts * (1 - staying)).sum(axis=2)
    inputs = np.arange(len(moves))[:, None]
    for i, size in enumerate(structure.sizes):
        own = active & (rows.component == i)
        yield _Edit(own, staying)
        for kept, lost in _closest_values(candidate, i, size):
            merged = moves.copy()
            merged[..., kept] += merged[..., lost]
            merged[..., lost] = 0
            yield _Edit(own & (moves[..., lost] > 0), merged)
    for x in np.argsort(moved.sum(axis=1), kind="stable"):
        yield _Edit(active & (inputs == x), staying)
    for x, i in np.ndindex(len(moves), len(structure.sizes)):
        rule = (inputs == x) & (rows.component == i)
        if (rule & active).any():
            value = (counts[rule] * (1 - staying[rule[x]])).sum(axis=0).argmax()
            if (moves[rule & visited][:, value] < 1).any():
                yield _Edit(rule, one_hot[value])
            if 1 < (rule & active).sum() < active[x].sum():
                yield _Edit(rule & active, staying)
    for x, row in sorted(zip(*np.nonzero(active), strict=True), key=lambda cell: moved[cell]):
        cell = (inputs == x) & (np.arange(len(staying)) == row)
        yield _Edit(cell, staying)
        away = moves[x, row] * (1 - staying[row])
        if away.max() < 1:
            yield _Edit(cell, one_hot[away.argmax()])
        if (away > 0).sum() > 1:
            trimmed = moves[x, row] * (away != away[away > 0].min())
            if trimmed.any():
                yield _Edit(cell, trimmed / trimmed.sum())


def _closest_values(candidate: Candidate, component: int, size: int) -> list[tuple[int, int]]:
    """Pairs of a component's values that are worth merging, judged by their outputs."""
    holds = np.eye(size)[candidate.structure.values[:, component]]
    outputs = (candidate.counts.emit[0] @ holds).reshape(-1, size) + 1e-3
    profiles = np.sqrt(outputs / outputs.sum(axis=0))
    overlap = profiles.T @ profiles
    pairs = sorted(combinations(range(1, size), 2), key=lambda pair: -overlap[pair])[: 2 * size]
    if size <= 4:  # With so few values, either of a pair may be the one to keep.
        pairs += [(lost, kept) for kept, lost in pairs]
    return pairs


def _applied(moves: np.ndarray, edit: _Edit) -> np.ndarray:
    return np.where(edit.where[..., None], edit.moves, moves)


def _with_moves(candidate: Candidate, variants: list[np.ndarray]) -> ParameterBatch:
    emit = np.repeat(candidate.run.emit, len(variants), axis=0)
    return ParameterBatch(candidate.structure, np.stack(variants), emit)


def _tidied(candidate: Candidate) -> Candidate:
    """Without the rows, inputs, values and components that no longer do anything."""
    view, staying = candidate.view, candidate.structure.staying
    visited = candidate.counts.moves.sum(axis=3, keepdims=True) >= VISITED
    run = replace(candidate.run, moves=np.where(visited, candidate.run.moves, staying))
    run = compacted(run, candidate.counts.moves)
    acts = (run.moves[0] != run.structure.staying).any(axis=(1, 2))
    if not acts.any():
        return view.problem.no_latch()
    narrower = view.problem.view(view.inputs[acts], _useful_contexts(candidate))
    return narrower.best(narrower.adopt(run, view), 1)


def _generalised(candidate: Candidate) -> Candidate:
    """Extend a rule that holds in every state seen to the states that were not.

    The start is left out. Every sequence passes through it, so an input that is never seen there
    waits for another, and a move for it would only lengthen the block's words.
    """
    moves = candidate.run.moves.copy()
    rows = candidate.structure.rows
    visited = candidate.counts.moves[0].sum(axis=2) >= VISITED
    for x, i in np.ndindex(moves.shape[1], len(candidate.structure.sizes)):
        seen = moves[0, x, visited[x] & (rows.component == i)]
        if len(seen) > 1 and seen[0, 1:].max() == 1 and (seen == seen[0]).all():
            own = (rows.component == i) & (visited[x] | (rows.state != 0))
            rewriting = candidate.structure.rewriting
            was_rewritten = (visited[x] & own & rewriting & (seen[0, rows.stay] == 0)).any()
            moves[0, x, own & (was_rewritten | ~rewriting)] = seen[0]
    return replace(candidate, run=replace(candidate.run, moves=moves))

"""Fitting many independent components to outputs at any step, for approximate inference.

Crisp latches are grown first. Their moves are then reopened and trained as probabilities, which
is kept only if it pays: for a trigger that sometimes fails, say, or a latch that is rewritten.
"""

import math
from dataclasses import replace

import numpy as np

from latchhmm.control import STOPS, Control
from latchhmm.errors import InputError
from latchhmm.hmm import limits
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em.starts import Starts, random_starts
from latchhmm.hmm.fitting.approximate_em import ApproximateEM, TrainedWeights
from latchhmm.hmm.fitting.one_block import Fit, Plan
from latchhmm.hmm.inference.approximate import additive
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.hmm.races.greedy import GreedySearch, RaceLimits, greedy_searches, run_best
from latchhmm.hmm.races.latches import Group, Race
from latchhmm.hmm.search import memory
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.search.tuning import MOST_AUTO_VALUES
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Structure

_PLAIN_LATCHES = 8  # when the number is left open, and nothing searches for it
_MOST_AUTO_LATCHES = 512


def fit_approximate(steps: Steps, plan: Plan, rng: np.random.Generator, control: Control) -> Fit:
    shapes = plan.shapes
    steps = steps.merged()
    _check_fits(shapes, steps)
    if plan.is_plain:
        model = _fresh(steps, plan, rng)
        return _finished(model, TrainedWeights.open(model), steps, plan, control, 0)
    search = _grown(steps, shapes, control)
    model, ties = _as_model(search, steps, shapes)
    n_updates = search.n_updates
    if not control.stopped and not search.is_perfect:
        model, ties, n_loosening = _loosened(model, ties, steps, shapes, rng, control)
        n_updates += n_loosening
    return _finished(model, ties, steps, plan, control, n_updates)


def resume_approximate(model: SequenceModel, steps: Steps, plan: Plan, control: Control) -> Fit:
    """The alphabets of `steps` begin with the model's own. New inputs move nothing."""
    contexts = np.minimum(np.arange(steps.n_contexts), len(model.input_symbols))
    wider = 0, steps.n_outputs - len(model.output_symbols)
    bias = np.pad(additive(model).bias[contexts], [(0, 0), wider], "minimum")
    weights = np.pad(additive(model).weights[contexts], [(0, 0), (0, 0), wider])
    model = _model(steps, model.blocks, bias, weights)
    return _finished(model, TrainedWeights.open(model), steps.merged(), plan, control, 0)


def _finished(
    model: SequenceModel,
    ties: TrainedWeights,
    steps: Steps,
    plan: Plan,
    control: Control,
    n_updates: int,
) -> Fit:
    trainer = ApproximateEM(model, ties, steps, control)
    history, converged = trainer.run(plan.max_iter, plan.tol)
    model = trainer.model
    return Fit(model.blocks, model.output, history, converged, n_updates + len(history))


def _check_fits(shapes: Shapes, steps: Steps) -> None:
    structure = Structure((Component("free", shapes.n_values or 3),))
    outputs = steps.n_contexts * steps.n_outputs * structure.n_states
    cells = limits.table_cells(structure, steps.n_inputs) + outputs
    most = min(limits.TABLE_CELLS, memory.memory_bytes() // 128) // cells
    if (shapes.n_latches or 1) + shapes.n_free > most or structure.width > limits.VALUES:
        advice = f"n_latches + n_free up to {most:,}" if most else "fewer values or symbols"
        raise InputError(
            f"that shape is too large for memory, with {steps.n_inputs:,} input symbols and "
            f"{steps.n_outputs:,} output symbols. What would fit: {advice}"
        )


def _model(
    steps: Steps, blocks: tuple[Block, ...], bias: np.ndarray, weights: np.ndarray
) -> SequenceModel:
    """With codes for symbols."""
    symbols = tuple(range(steps.n_inputs)), tuple(range(steps.n_outputs))
    return SequenceModel(*symbols, blocks, AdditiveOutput(bias, weights))


def _base_rates(steps: Steps) -> np.ndarray:
    """(contexts, outputs) logits. A context that has no outputs takes those of all."""
    counts = steps.output_counts
    counts = np.where(counts.any(axis=1, keepdims=True), counts, counts.sum(axis=0)) + 0.1
    return np.log(counts / counts.sum(axis=1, keepdims=True))


def _fresh(steps: Steps, plan: Plan, rng: np.random.Generator) -> SequenceModel:
    shapes = plan.shapes
    blocks = []
    size = shapes.n_values or 3
    starts = Starts(steps, rng)
    for kind, n in (shapes.kind, shapes.n_latches or _PLAIN_LATCHES), ("free", shapes.n_free):
        if n:
            one = Structure.of(Component(kind, size))
            runs = random_starts(one, steps, n, rng) if plan.random_starts else starts.mixed(one, n)
            blocks += [Block(one, np.arange(steps.n_inputs), moves) for moves in runs.moves]
    shape = steps.n_contexts, len(blocks) * size, steps.n_outputs
    weights = rng.normal(0, 0.5 / math.sqrt(len(blocks)), shape)
    weights[~steps.output_counts.any(axis=1)] = 0
    return _model(steps, tuple(blocks), _base_rates(steps), weights)


def _grown(steps: Steps, shapes: Shapes, control: Control) -> GreedySearch:
    most = shapes.n_latches or shapes.max_latches or _MOST_AUTO_LATCHES
    n_values = shapes.n_values or MOST_AUTO_VALUES
    searches = greedy_searches(steps, RaceLimits(most, n_values, may_rewrite=shapes.kind == "soft"))
    try:
        run_best(searches, control)
    except STOPS as cause:
        control.stop(cause)
    return min(searches, key=lambda search: search.length)


def _as_model(
    search: GreedySearch, steps: Steps, shapes: Shapes
) -> tuple[SequenceModel, TrainedWeights]:
    races = search.races
    blocks = [_block(race, shapes) for race in races]
    spare = [Component(shapes.kind, shapes.n_values or 2)] * ((shapes.n_latches or 0) - len(races))
    for component in spare + [Component("free", shapes.n_values or 3)] * shapes.n_free:
        structure = Structure.of(component)
        blocks.append(Block(structure, np.zeros(0, np.int64), structure.staying[None][:0]))
    first = np.cumsum([0, *(block.structure.n_states for block in blocks)])
    bias = _base_rates(steps)
    weights = np.zeros((steps.n_contexts, first[-1], steps.n_outputs))
    ties = TrainedWeights(
        np.arange(steps.n_contexts), np.zeros((steps.n_contexts, len(blocks)), bool)
    )
    for group, fit in search.fits.items():
        contexts = group.contexts
        if len(contexts) > 1:  # Shared weights serve the contexts that were never seen, too.
            contexts = np.union1d(contexts, np.flatnonzero(~steps.output_counts.any(axis=1)))
        biases, *of_races = (_logits(part, group, steps.n_outputs) for part in group.parts(fit))
        is_absent = ~np.isin(np.arange(steps.n_outputs), group.classes)
        bias[contexts] = biases[0] - np.where(is_absent, math.log(1 + 10 * group.weights.sum()), 0)
        bias[group.own_bias] += biases[1:]
        ties.leader[contexts] = contexts[0]
        for race, logits in zip(fit.races, of_races, strict=True):
            b = races.index(race)
            weights[contexts, first[b] + 1 : first[b] + race.n_values] = logits
            ties.is_weighed[contexts, b] = True
    return _model(steps, tuple(blocks), bias, weights), ties


def _logits(coefficients: np.ndarray, group: Group, n_outputs: int) -> np.ndarray:
    """(features, outputs), centred on the group's classes and zero for the others."""
    own = np.zeros((len(coefficients), len(group.classes)))
    own[:, -coefficients.shape[1] :] = coefficients
    logits = np.zeros((len(own), n_outputs))
    logits[:, group.classes] = own - own.mean(axis=1, keepdims=True)
    return logits


def _block(race: Race, shapes: Shapes) -> Block:
    structure = Structure.of(Component(shapes.kind, shapes.n_values or race.n_values))
    inputs = np.array(sorted(race.moves))
    moves = np.tile(structure.staying, (len(inputs), 1, 1))
    written = np.eye(structure.width)[[race.moves[x] for x in inputs], None]
    if race.is_rewritten:
        moves[:] = written
    else:
        moves[:, :1] = written  # Only the uncommitted value moves.
    return Block(structure, inputs, moves)


def _loosened(
    crisp: SequenceModel,
    ties: TrainedWeights,
    steps: Steps,
    shapes: Shapes,
    rng: np.random.Generator,
    control: Control,
) -> tuple[SequenceModel, TrainedWeights, int]:
    """The best of the crisp model, its trained reopening, and that rounded again."""
    per_parameter = 0.5 * math.log(1 + steps.weights.sum()) + 1
    baseline = ApproximateEM(crisp, ties, steps, control).objective
    blocks = list(map(_reopened, crisp.blocks))
    weights = additive(crisp).weights.copy()
    wider = TrainedWeights(ties.leader, ties.is_weighed.copy())
    varies = (steps.output_counts > 0).sum(axis=1) > 1
    for b in range(len(blocks) - shapes.n_free, len(blocks)):
        structure = blocks[b].structure
        states = slice(*crisp.first_state[b : b + 2])
        moves = Starts(steps, rng).mixed(structure, 4).moves[-1]
        blocks[b] = Block(structure, np.arange(steps.n_inputs), moves)
        wider.is_weighed[:, b] = np.isin(ties.leader, ties.leader[varies])
        noise = rng.normal(0, 0.5, weights[:, states].shape)[ties.leader]
        weights[:, states] = noise * wider.is_weighed[:, b, None, None]
    loose = _model(steps, tuple(blocks), additive(crisp).bias, weights)
    if loose.is_crisp:
        return crisp, ties, 0
    trainer = ApproximateEM(loose, wider, steps, control)
    history, _ = trainer.run(100 if shapes.n_free else 30, 1e-4)
    best = crisp, ties
    best_score = baseline
    n_new = len(np.unique(ties.leader[varies])) * shapes.n_free * (steps.n_outputs - 1)
    for least in 0.5, 0.1, 0.01:
        model = replace(
            trainer.model, blocks=tuple(_rounded(b, least) for b in trainer.model.blocks)
        )
        n_open = sum(np.count_nonzero(b.moves) - b.moves[..., 0].size for b in model.blocks)
        n_changed = sum(map(_n_changed_rows, crisp.blocks, model.blocks))
        score = ApproximateEM(model, wider, steps, control).objective
        score -= per_parameter * (n_open + n_changed + n_new)
        if score > best_score + 1:
            best = model, wider
            best_score = score
    return *best, len(history)


def _reopened(block: Block) -> Block:
    """Each of the block's inputs may fail to act, or, in a soft latch, act at any time."""
    staying = block.structure.staying
    acting = block.moves[:, :1] + 0.02 * block.structure.rows.allowed
    chance_to_act = np.full((len(staying), 1), 0.4)
    chance_to_act[0] = 0.8  # while it is uncommitted
    moves = chance_to_act * (acting - staying) + staying
    return replace(block, moves=moves / moves.sum(axis=2, keepdims=True))


def _rounded(block: Block, least: float) -> Block:
    """Without the moves that are less likely than `least`, or the inputs left with none."""
    moves = block.moves * (block.moves >= np.minimum(least, block.moves.max(axis=2, keepdims=True)))
    moves /= moves.sum(axis=2, keepdims=True)
    return replace(block, moves=moves).trimmed()


def _n_changed_rows(before: Block, after: Block) -> int:
    n_inputs = 1 + max(before.inputs.max(initial=0), after.inputs.max(initial=0))
    likeliest = (block.moves_for(n_inputs).argmax(axis=2) for block in (before, after))
    return int(np.not_equal(*likeliest).sum())

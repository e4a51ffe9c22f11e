"""The best single exact block for labelled cases."""

import math

import numpy as np

from latchhmm.control import Control, should_stop
from latchhmm.data.events import Events
from latchhmm.data.moments import Examples
from latchhmm.data.symbols import Symbol
from latchhmm.forecast.refit import in_memory, refit
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em import reshaping
from latchhmm.hmm.inference.filtering import state_probabilities
from latchhmm.hmm.model import TableOutput
from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.description import entropy
from latchhmm.hmm.search.local_search import Effort
from latchhmm.hmm.search.problem import Candidate
from latchhmm.hmm.search.search import Search
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.search.tree import Tree, thinned
from latchhmm.hmm.steps import Steps
from latchhmm.latches.model import RuleModel

Alphabets = tuple[tuple[Symbol, ...], tuple[Symbol, ...]]

_BESIDE_RULES = Effort(
    max_work=tuning.WORK_BESIDE_RULES, tries_races=False, is_plain=True, n_steps=tuning.SHARP_STEPS
)
_ALONE = Effort(max_work=tuning.WORK_ALONE, tries_races=False)


def best_block(
    steps: Steps,
    alphabets: Alphabets,
    shapes: Shapes,
    hints: np.ndarray,
    is_only_hope: bool,
    rng: np.random.Generator,
    control: Control,
    rival: float = math.inf,
) -> RuleModel | None:
    """A model of one block with a calibrated table, or None if no latch pays for itself.

    `hints` are inputs that may matter, the most important first. Unless it `is_only_hope`, the
    block is crisp, and is not looked for at all where the label has no sharp rule, or where the
    `rival`, the nats that another model loses on `steps`, is far better than the tree promises.
    """
    if not steps.n_inputs or np.count_nonzero(steps.output_counts) < 2 or should_stop(control):
        return None
    sample = thinned(steps, rng)
    hints = np.asarray(hints, np.int64)
    tree = Tree(sample, hints, np.zeros(len(sample)))
    counts = steps.output_counts[0]
    is_beaten = tree.loss_on(counts) > rival + tuning.RIVAL_SHARE * entropy(counts)
    if not is_only_hope and (is_beaten or not tree.is_sharp):
        return None
    search = Search(steps, shapes, _ALONE if is_only_hope else _BESIDE_RULES, rng, control)
    with search.until_stopped():
        failures = 0
        while tree.saved and failures <= _retries(tree):
            before = search.best
            failures = 0 if _improved(search, tree.inputs) else failures + 1
            if search.best is not before:
                states = state_probabilities(_model(search.best, alphabets, shapes), sample)
                tree = Tree(sample, hints, states.argmax(axis=1))
        # The tree misses an input that decides only a few cases.
        faint = hints[: tuning.MOST_HINTS]
        if search.best.unexplained < tuning.NEARLY_CERTAIN * entropy(counts):
            faint = np.union1d(faint, tree.suspects)
        unused = np.setdiff1d(faint, search.best.view.inputs)
        if len(unused) and not search.best.is_certain:
            _improved(search, unused)
        is_settled = search.best.structure.components and search.best.is_crisp and not tree.saved
        if is_only_hope and not is_settled:
            search.explore()
        search.harden()
    if not search.best.structure.components:
        return None
    cases = Events(alphabets[0], steps.inputs, steps.offsets)
    examples = Examples.of_cases(cases, steps.labels, alphabets[1], steps.weights)
    return refit(_model(search.best, alphabets, shapes), in_memory(examples), tie=True)


def _improved(search: Search, leads: np.ndarray) -> bool:
    """Search on the leads and the best model's own inputs."""
    old = search.best.view
    enough = search.best.length - 1
    view = search.problem.view(np.union1d(old.inputs, leads), old.contexts)
    search.extend(view)
    search.restart(view, enough)
    return search.best.length < enough


def _retries(tree: Tree) -> int:
    """Starts are random, so a rule that is plainly there deserves more of them."""
    return tuning.RETRIES if tree.is_sharp and tree.saved > tuning.CLEAR_SAVING else 0


def _model(candidate: Candidate, alphabets: Alphabets, shapes: Shapes) -> RuleModel:
    """In the shape that was asked for."""
    home = shapes.holding(candidate.structure)
    assert home is not None
    run = reshaping.padded(candidate.run, home)
    block = Block(home, candidate.view.inputs, run.moves[0])
    return RuleModel(*alphabets, (block,), TableOutput(run.emit[0].transpose(0, 2, 1)))

"""Classifiers that were made up and not fitted, and what the batch code makes of them."""

from types import SimpleNamespace

import numpy as np

from latchhmm import model_file
from latchhmm.data.events import encode
from latchhmm.data.moments import Moments
from latchhmm.hmm.blocks import Block, Gate
from latchhmm.hmm.outputs import AdditiveOutput, TableOutput
from latchhmm.hmm.structure import Structure
from latchhmm.latches import prediction
from latchhmm.latches.model import RuleModel
from tests.hmm.inference.examples import random_structure

KINDS = ("no blocks", "crisp table", "random table", "additive", "many states")


def classifier(model, schema=None, early=False):
    reading = None if schema is None else schema.to_json()
    return SimpleNamespace(model_=model, reading_=reading, evidence_=None, early=early)


def save(path, fitted):
    settings = {"early": fitted.early}
    model_file.write(
        path, model_file.Saved("LatchClassifier", settings, fitted.model_, {}, fitted.reading_)
    )
    return str(path)


def in_batch(model, sequences):
    return prediction.predict(model, Moments.at_end(encode(sequences)))


def a_then_b(symbols=("A", "B", "C")):
    """The class "bad" has probability 0.1, and 0.9 once the second symbol follows the first."""
    latch, sets = Structure.latches(2), np.array([[[0.0, 1.0]]])
    blocks = Block(latch, np.array([0]), sets), Block(latch, np.array([1]), sets, (Gate(0, 1),))
    weights = np.zeros((1, 4, 2))
    weights[0, 3, 1] = np.log(81)
    return RuleModel(
        symbols, ("fine", "bad"), blocks, AdditiveOutput(np.log([[0.9, 0.1]]), weights)
    )


def random_model(rng, symbols, kind="additive"):
    def block(crisp, gates=(), structure=None):
        structure = structure or random_structure(rng)
        inputs = np.flatnonzero(rng.random(len(symbols)) < 0.7)
        moves = rng.random((len(inputs), *structure.staying.shape)) * structure.rows.allowed
        if crisp:
            return Block(structure, inputs, np.eye(structure.width)[moves.argmax(axis=2)], gates)
        return Block(structure, inputs, moves / moves.sum(axis=2, keepdims=True))

    if "table" in kind:
        only = block(kind == "crisp table")
        table = rng.dirichlet(np.ones(3), (1, only.structure.n_states))
        return RuleModel(tuple(symbols), ("x", "y", "z"), (only,), TableOutput(table))
    blocks = [block(True, structure=Structure.latches(300))] if kind == "many states" else []
    for _ in range(10 * (kind == "additive")):
        crisp = [b for b, earlier in enumerate(blocks) if earlier.is_crisp]
        read = rng.permutation(crisp)[: rng.integers(3)].tolist()
        gates = tuple(Gate(b, int(rng.choice([0, *blocks[b].successors[:, 0]]))) for b in read)
        blocks.append(block(rng.random() < 0.6, gates))
    weights = rng.normal(size=(1, sum(b.structure.n_states for b in blocks), 3)) / 2
    output = AdditiveOutput(rng.normal(size=(1, 3)), weights)
    return RuleModel(tuple(symbols), ("x", "y", "z"), tuple(blocks), output)

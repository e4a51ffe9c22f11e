"""The paper's five systems, and the two ways in which an HMM is trained here."""

import time
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.estimators.hmms.hmm import IOFHMM, IOHMM, MIOFHMM
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em.baum_welch import Prior, baum_welch
from latchhmm.hmm.em.starts import random_starts
from latchhmm.hmm.inference import filtering
from latchhmm.hmm.inference.expectation import ParameterBatch, expected_counts
from latchhmm.hmm.inference.simd.lanes import choose_layout
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Structure
from latchhmm.paper import lstm
from latchhmm.paper.tasks import TaskData

Training = Literal["published", "defaults", "raw"]
"""The last is our defaults on the real inputs that the LSTM reads, with no bins."""

MOST_UPDATES = 300
MOST_EPOCHS = 10_000
NO_PRIOR = Prior(stay=0, output=0, crispness=0)


class System(NamedTuple):
    """The M in a name stands for latches, and the F for several components."""

    name: Literal["MIOFHMM", "MIOHMM", "IOFHMM", "IOHMM", "LSTM"]
    n_components: int
    n_values: int = 0  # of each component, counting U

    @property
    def has_latches(self) -> bool:
        return self.name.startswith("M")

    @property
    def size(self) -> str:
        if self.name == "LSTM":
            return f"{self.n_components} cells"
        return f"{self.n_components}x{self.n_values}"


LSTM = System("LSTM", lstm.N_CELLS)


class Learner(NamedTuple):
    """A system after training."""

    answer: Callable[[TaskData], np.ndarray]  # the code of each sequence's last output
    updates: int  # epochs, for the LSTM
    seconds: float  # of one core, without the time spent on validation

    def error(self, sample: TaskData) -> float:
        return float((self.answer(sample) != sample.answers).mean())


def train(
    system: System,
    training: Training,
    data: TaskData,
    validation: TaskData,
    rng: np.random.Generator,
) -> Learner:
    if system == LSTM:
        return _online(data, validation, rng)
    if training == "published":
        return _plain_baum_welch(system, data, validation, rng)
    return (_with_defaults if training == "defaults" else _on_reals)(system, data, rng)


def _plain_baum_welch(
    system: System, data: TaskData, validation: TaskData, rng: np.random.Generator
) -> Learner:
    """One random start and no prior, until the validation set is right."""
    component = Component("latch" if system.has_latches else "free", system.n_values)
    structure = Structure.of(*[component] * system.n_components)
    parts = validation.first(16), validation  # A few sequences mostly settle the question.
    started = time.process_time()
    steps = Steps.paired(data.inputs, data.outputs).merged()
    layout = choose_layout(structure, 1, len(steps.inputs), np.float64)

    def is_right(run: ParameterBatch) -> bool:
        nonlocal started
        paused = time.process_time()
        model = _model(run, data)
        right = all((_answers(model, part) == part.answers).all() for part in parts)
        started += time.process_time() - paused
        return right

    trained = baum_welch(
        random_starts(structure, steps, 1, rng),
        lambda run: expected_counts(run, steps, layout)[0],
        MOST_UPDATES,
        tol=0,
        prior=NO_PRIOR,
        stop=is_right,
    )
    seconds = time.process_time() - started
    return Learner(partial(_answers, _model(trained.runs, data)), len(trained.history), seconds)


def _with_defaults(system: System, data: TaskData, rng: np.random.Generator) -> Learner:
    """The public class, told only the paper's size. It never sees the validation set."""
    seed = int(rng.integers(2**31))
    estimator: MIOFHMM | IOFHMM | IOHMM
    if system.has_latches:
        estimator = MIOFHMM(system.n_components, system.n_values, n_jobs=1, random_state=seed)
    elif system.name == "IOFHMM":
        estimator = IOFHMM(system.n_components, system.n_values, n_jobs=1, random_state=seed)
    else:
        estimator = IOHMM(system.n_values, n_jobs=1, random_state=seed)
    started = time.process_time()
    estimator.fit(data.inputs, data.outputs)
    seconds = time.process_time() - started
    return Learner(partial(_answers, estimator.model_), estimator.n_updates_, seconds)


def _on_reals(system: System, data: TaskData, rng: np.random.Generator) -> Learner:
    """The value and the marker are covariates of the latch's moves."""
    seed, started = int(rng.integers(2**31)), time.process_time()
    model = MIOFHMM(system.n_components, system.n_values, n_jobs=1, random_state=seed)
    model.fit(None, data.outputs, transition_covariates=data.real_sequences)

    def answer(sample: TaskData) -> np.ndarray:
        outputs = model.predict(None, transition_covariates=sample.real_sequences)
        return np.array([sample.outputs.symbols.index(each[-1]) for each in outputs])

    return Learner(answer, model.n_updates_, time.process_time() - started)


def _online(data: TaskData, validation: TaskData, rng: np.random.Generator) -> Learner:
    """Epochs of the LSTM, each in a new order, until the validation set is right."""
    n_bins, weights = len(data.outputs.symbols), lstm.initial_weights(rng)
    targets = (data.answers + 0.5) / n_bins

    def outputs(sample: TaskData, first: int = 0, stop: int | None = None) -> np.ndarray:
        assert sample.reals is not None
        return lstm.last_outputs(weights, sample.reals, sample.inputs.offsets[first:stop])

    def bins(values: np.ndarray) -> np.ndarray:
        return np.floor(values * n_bins).clip(0, n_bins - 1)

    epochs, seconds, hardest = 0, 0.0, 0
    while epochs < MOST_EPOCHS:
        order, started = rng.permutation(len(data)), time.process_time()
        lstm.train_epoch(weights, data.reals, data.inputs.offsets, targets, order)
        epochs, seconds = epochs + 1, seconds + time.process_time() - started
        # The sequence that was furthest out last time nearly always settles the question.
        if bins(outputs(validation, hardest, hardest + 2))[0] == validation.answers[hardest]:
            values = outputs(validation)
            wrong = bins(values) != validation.answers
            if not wrong.any():
                break
            hardest = int((wrong * np.abs(values * n_bins - 0.5 - validation.answers)).argmax())
    return Learner(lambda sample: bins(outputs(sample)), epochs, seconds)


def _model(run: ParameterBatch, data: TaskData) -> SequenceModel:
    block = Block(run.structure, np.arange(len(data.inputs.symbols)), run.moves[0])
    output = TableOutput(run.emit[0].transpose(0, 2, 1))
    return SequenceModel(data.inputs.symbols, data.outputs.symbols, (block,), output)


def _answers(model: SequenceModel, sample: TaskData) -> np.ndarray:
    # A fitted model knows only the symbols that occurred in training.
    codes = np.array([sample.outputs.symbols.index(symbol) for symbol in model.output_symbols])
    return codes[filtering.predict(model, _questions(model, sample)).argmax(axis=1)]


def _questions(model: SequenceModel, sample: TaskData) -> Steps:
    """Steps that ask for the last output alone, from the inputs alone."""
    asked = np.full_like(sample.outputs.codes, ABSENT)
    asked[sample.last_steps] = 0
    outputs = Events(model.output_symbols, asked, sample.outputs.offsets)
    return Steps.paired(sample.inputs.recode(model.input_symbols), outputs)

"""The input-output hidden Markov models: one engine, with three kinds of state."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from latchhmm.data.events import ABSENT, Events, encode
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.estimators import settings
from latchhmm.estimators.base import occurring, warn
from latchhmm.estimators.sequential import SequenceModel, outputs_for
from latchhmm.inference.steps import Steps
from latchhmm.inference.workers import Workers
from latchhmm.learning.control import Control, Progress
from latchhmm.learning.stepwise.independent import fit_approximate, resume_approximate
from latchhmm.learning.stepwise.one_block import Fit, Plan, fit_exact, resume_exact
from latchhmm.learning.structure import memory
from latchhmm.learning.structure.shapes import Shapes
from latchhmm.model import dense
from latchhmm.model.outputs import TableOutput
from latchhmm.model.parameters import Model
from latchhmm.stored import Count, Finite, Record, checked


class _Training(Record):
    history: list[Finite]
    converged: bool
    n_updates: Count


class _HMM(SequenceModel):
    _SIZE_NAMES: ClassVar[tuple[str, str]]  # the settings for how many components, and how large

    init: Any
    n_restarts: int
    max_iter: int
    tol: float
    max_time: float | None

    def fit(self, X: Any, Y: Any, *, progress: Progress | None = None) -> Self:
        """Maximise p(Y | X). `Y[i][t]` is the output at step t of `X[i]`, or None.

        `progress` is called with the name of the stage and the fraction that is done.
        """
        self._check_settings()
        origin = None if isinstance(self.init, str) else self._origin()
        return self._train(X, Y, origin, self.max_time, progress)

    def _train(
        self,
        X: Any,
        Y: Any,
        origin: Model | None,
        max_time: float | None,
        progress: Progress | None,
    ) -> Self:
        rng = settings.generator(self.random_state)
        inputs, outputs = _training_data(X, Y, origin)
        is_random = origin is None and self.init == "random"
        plan = Plan(self._shapes(), self.n_restarts, self.max_iter, self.tol, is_random)
        with Workers(self.n_jobs) as workers:
            control = Control(workers, max_time, progress or Control.progress)
            fit = self._fit(Steps.paired(inputs, outputs), origin, plan, rng, control)
        self._adopt(Model(inputs.symbols, outputs.symbols, fit.blocks, fit.output))
        self.history_, self.converged_, self.n_updates_ = fit.history, fit.converged, fit.n_updates
        if control.stopped:
            warn(f"the fit stopped early because {control.stopped}; it keeps its best model so far")
        elif not dense.components(self.model_):
            warn("no earlier input was found to bear on the outputs, so the model has no latch")
        return self

    @abstractmethod
    def _shapes(self) -> Shapes: ...

    def _fit(
        self,
        steps: Steps,
        origin: Model | None,
        plan: Plan,
        rng: np.random.Generator,
        control: Control,
    ) -> Fit:
        if origin is not None:
            return resume_exact(origin, steps, plan, rng, control)
        memory.check_fits(plan.shapes, steps, plan.n_restarts, *self._SIZE_NAMES)
        return fit_exact(steps, plan, rng, control)

    def _origin(self) -> Model:
        """The model given as `init`. Its shape stands, unless a setting contradicts it."""
        model, defaults = self.init._fitted(), type(self)()
        for name, its in self.init._fitted_settings().items():
            own = getattr(self, name, None)
            if own not in (getattr(defaults, name, None), its):
                raise InputError(f"{name} is {own!r}, but the model given as init has {its!r}")
        return model

    def _fitted_settings(self) -> dict[str, Any]:
        """The settings that describe the fitted shape."""
        kinds = [kind for kind, _ in dense.components(self.model_)]
        width = max((block.structure.width for block in self.model_.blocks), default=1)
        return {
            "n_latches": self.model_.n_latches,
            "n_factors": len(kinds),
            "n_states": width,
            "n_values": width,
            "n_free": kinds.count("free"),
            "soft": "soft" in kinds,
            "inference": "exact" if isinstance(self.model_.output, TableOutput) else "approximate",
        }

    def _check_settings(self) -> None:
        is_named = isinstance(self.init, str) and self.init in ("sticky", "random")
        if not is_named and not (
            isinstance(self.init, type(self)) and hasattr(self.init, "model_")
        ):
            raise InputError(
                f"init must be 'sticky', 'random' or a fitted {type(self).__name__}, "
                f"not {self.init!r:.60}"
            )
        settings.check_whole("n_restarts", self.n_restarts, 1)
        settings.check_whole("max_iter", self.max_iter, 1)
        settings.check_number("tol", self.tol)
        settings.check_number("max_time", self.max_time, None)
        settings.check_jobs(self.n_jobs)
        settings.check_seed(self.random_state)

    def _training_record(self) -> dict[str, Any]:
        history = self.history_.tolist()
        return {"history": history, "converged": self.converged_, "n_updates": self.n_updates_}

    def _restore(self, training: dict[str, Any]) -> None:
        model = self.model_
        if model.output.n_contexts != len(model.input_symbols) + 1 or not model.input_symbols:
            raise InputError("its output must have a context for each input")
        if any(block.gates for block in model.blocks):
            raise InputError(f"the blocks of {type(self).__name__} have no gates")
        record: _Training = checked(training, _Training, "training")
        self.history_ = np.array(record.history)
        self.converged_, self.n_updates_ = record.converged, record.n_updates

    def __sklearn_clone__(self) -> Self:
        """A model given as `init` must stay fitted."""
        return super().__sklearn_clone__().set_params(init=self.init)


class MIOFHMM(_HMM):
    """Hochreiter and Mozer's memory-based input-output factorial HMM. One latch is their MIOHMM.

    A latch starts uncommitted, at value 0. An input may commit it to another value, for good.

    Parameters
    ----------
    n_latches, n_values : the number of latches, and of each one's values counting 0. "auto"
        picks the shape with the shortest description of the data.
    n_free : ordinary components beside the latches, which may change at any step.
    soft : whether a latch may be rewritten, where the data pays for that.
    inference : "exact" couples the latches, at a cost exponential in their number.
        "approximate" keeps them independent and adds their effects, at a linear cost.
    init : "sticky", the paper's "random", or a fitted model to continue from.
    n_restarts : starts that are trained side by side.
    max_iter : the most updates of any one run.
    tol : the relative gain at which the final run stops. With `tol=0`, `n_restarts=1` or
        `max_iter` below 20, the fit is plain Baum-Welch, with no search and no pruning.
    max_time : seconds after which the fit keeps its best model so far, as it does on Ctrl-C.
    n_jobs : threads; -1 is every core. The model does not depend on it.
    random_state : a seed, or a NumPy generator.

    Attributes
    ----------
    history_ : log-likelihood plus log-prior after each update of the final run.
    converged_ : whether that run met `tol` before `max_iter`.
    n_updates_ : the updates of the whole fit. Starts that run side by side count once.
    n_latches_, n_parameters_, input_symbols_, output_symbols_
    """

    _SIZE_NAMES = "n_latches", "n_values"

    def __init__(
        self,
        n_latches: int | str = "auto",
        n_values: int | str = "auto",
        *,
        n_free: int = 0,
        soft: bool = False,
        inference: str = "exact",
        init: Any = "sticky",
        n_restarts: int = 16,
        max_iter: int = 100,
        tol: float = 1e-6,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_latches, self.n_values = n_latches, n_values
        self.n_free, self.soft, self.inference = n_free, soft, inference
        self.init, self.n_restarts, self.max_iter, self.tol = init, n_restarts, max_iter, tol
        self.max_time, self.n_jobs, self.random_state = max_time, n_jobs, random_state

    @property
    def n_latches_(self) -> int:
        return self._fitted().n_latches

    def _fit(
        self,
        steps: Steps,
        origin: Model | None,
        plan: Plan,
        rng: np.random.Generator,
        control: Control,
    ) -> Fit:
        if origin is not None and not isinstance(origin.output, TableOutput):
            return resume_approximate(origin, steps, plan, control)
        if self.inference == "approximate":
            return fit_approximate(steps, plan, rng, control)
        return super()._fit(steps, origin, plan, rng, control)

    def _shapes(self) -> Shapes:
        return Shapes.of(self.n_latches, self.n_values, self.soft, self.n_free)

    def _check_settings(self) -> None:
        settings.check_whole("n_latches", self.n_latches, 1, "auto")
        settings.check_whole("n_values", self.n_values, 2, "auto")
        settings.check_whole("n_free", self.n_free, 0)
        settings.check_flag("soft", self.soft)
        settings.check_choice("inference", self.inference, "exact", "approximate")
        super()._check_settings()


class IOFHMM(_HMM):
    """An input-output factorial HMM: `n_factors` components of `n_values` values, all arcs open.

    The other parameters, the attributes and the methods are those of `MIOFHMM`.
    """

    _SIZE_NAMES = "n_factors", "n_values"

    def __init__(
        self,
        n_factors: int = 2,
        n_values: int = 3,
        *,
        init: Any = "sticky",
        n_restarts: int = 16,
        max_iter: int = 100,
        tol: float = 1e-6,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_factors, self.n_values = n_factors, n_values
        self.init, self.n_restarts, self.max_iter, self.tol = init, n_restarts, max_iter, tol
        self.max_time, self.n_jobs, self.random_state = max_time, n_jobs, random_state

    def _shapes(self) -> Shapes:
        return Shapes(0, int(self.n_values), n_free=int(self.n_factors))

    def _check_settings(self) -> None:
        settings.check_whole("n_factors", self.n_factors, 1)
        settings.check_whole("n_values", self.n_values, 2)
        super()._check_settings()


class IOHMM(_HMM):
    """Bengio and Frasconi's input-output HMM: one component of `n_states` values, all arcs open.

    The other parameters, the attributes and the methods are those of `MIOFHMM`.
    """

    _SIZE_NAMES = "", "n_states"

    def __init__(
        self,
        n_states: int = 5,
        *,
        init: Any = "sticky",
        n_restarts: int = 16,
        max_iter: int = 100,
        tol: float = 1e-6,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_states = n_states
        self.init, self.n_restarts, self.max_iter, self.tol = init, n_restarts, max_iter, tol
        self.max_time, self.n_jobs, self.random_state = max_time, n_jobs, random_state

    @classmethod
    def from_dense(
        cls, start: Any, trans: Any, emit: Any, input_symbols: Any, output_symbols: Any
    ) -> Self:
        """The model with these parameters, in the form that `to_dense` returns."""
        model = dense.from_dense(start, trans, emit, input_symbols, output_symbols)
        estimator = cls(model.blocks[0].structure.n_states)
        estimator._adopt(model)
        estimator.history_, estimator.converged_, estimator.n_updates_ = np.zeros(0), False, 0
        return estimator

    def _shapes(self) -> Shapes:
        return Shapes(0, int(self.n_states), n_free=1)

    def _check_settings(self) -> None:
        settings.check_whole("n_states", self.n_states, 1)
        super()._check_settings()


def _training_data(X: Any, Y: Any, origin: Model | None) -> tuple[Events, Events]:
    inputs = encode(X)
    outputs = outputs_for(inputs, Y)
    if not len(inputs):
        raise InputError("X is empty: there are no sequences to learn from")
    if (outputs.codes == ABSENT).all():
        raise InputError("Y has no outputs to learn from")
    known = ((), ()) if origin is None else (origin.input_symbols, origin.output_symbols)
    return _over(known[0], inputs), _over(known[1], outputs)


def _over(known: tuple[Symbol, ...], sequences: Events) -> Events:
    """The sequences over the alphabet of the known symbols, and then the others that occur."""
    return sequences.recode(tuple(dict.fromkeys([*known, *occurring(sequences)])))

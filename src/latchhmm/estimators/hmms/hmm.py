"""The input-output hidden Markov models: one engine, with three kinds of state."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from latchhmm.data import arguments
from latchhmm.estimators.hmms.base import SequenceEstimator
from latchhmm.hmm import entering
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.settings import several
from latchhmm.hmm.training import TrainedHMM


class MIOFHMM(SequenceEstimator):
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
    emission : "categorical", "gaussian", "multivariate_gaussian", "poisson", "negative_binomial",
        "gamma" or "von_mises", or a tuple of them for several outputs.
    learn_start : whether the first step's state has a distribution of its own, on which that
        step's input has no effect. `X=None` implies it. "stationary" takes it from the moves.
    lags : how many earlier outputs are covariates. The first so many are given, and not scored.
    shared : what all states have in common: "variance", "mean", "intercept", "slopes", "lags" or
        a covariate's name, or a tuple of them.
    additive : whether the mean is a sum over the components. The states then share a variance.
    allowed : (values, values) booleans: the moves that a component can make, from row to column.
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
    n_latches_, n_states_, n_parameters_, input_symbols_, output_symbols_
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
        emission: str | Sequence[str] = "categorical",
        learn_start: bool | str = False,
        lags: int = 0,
        shared: str | Sequence[str] | None = None,
        additive: bool = False,
        allowed: Any = None,
        init: Any = "sticky",
        n_restarts: int = 16,
        max_iter: int = 100,
        tol: float = 1e-6,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_latches = n_latches
        self.n_values = n_values
        self.n_free = n_free
        self.soft = soft
        self.inference = inference
        self.emission = emission
        self.learn_start = learn_start
        self.lags = lags
        self.shared = shared
        self.additive = additive
        self.allowed = allowed
        self.init = init
        self.n_restarts = n_restarts
        self.max_iter = max_iter
        self.tol = tol
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def n_latches_(self) -> int:
        return self._fitted().n_latches

    def _shapes(self) -> Shapes:
        return Shapes.of(self.n_latches, self.n_values, self.soft, self.n_free)

    def _check_settings(self) -> None:
        arguments.check_whole("n_latches", self.n_latches, 1, "auto")
        arguments.check_whole("n_values", self.n_values, 2, "auto")
        arguments.check_whole("n_free", self.n_free, 0)
        arguments.check_flag("soft", self.soft)
        arguments.check_choice("inference", self.inference, "exact", "approximate")
        super()._check_settings()


class IOFHMM(SequenceEstimator):
    """An input-output factorial HMM: `n_factors` components of `n_values` values, all arcs open.

    The other parameters, the attributes and the methods are those of `MIOFHMM`.
    """

    _SIZE_NAMES = "n_factors", "n_values"

    def __init__(
        self,
        n_factors: int = 2,
        n_values: int = 3,
        *,
        emission: str | Sequence[str] = "categorical",
        learn_start: bool | str = False,
        lags: int = 0,
        shared: str | Sequence[str] | None = None,
        additive: bool = False,
        allowed: Any = None,
        init: Any = "sticky",
        n_restarts: int = 16,
        max_iter: int = 100,
        tol: float = 1e-6,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_factors = n_factors
        self.n_values = n_values
        self.emission = emission
        self.learn_start = learn_start
        self.lags = lags
        self.shared = shared
        self.additive = additive
        self.allowed = allowed
        self.init = init
        self.n_restarts = n_restarts
        self.max_iter = max_iter
        self.tol = tol
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _shapes(self) -> Shapes:
        return Shapes.of(0, self.n_values, False, self.n_factors)

    def _check_settings(self) -> None:
        arguments.check_whole("n_factors", self.n_factors, 1)
        arguments.check_whole("n_values", self.n_values, 2)
        super()._check_settings()


class IOHMM(SequenceEstimator):
    """Bengio and Frasconi's input-output HMM: one component of `n_states` values, all arcs open.

    With `X=None` it is the ordinary HMM. `n_states="auto"` picks the number with the lowest BIC.
    The other parameters, the attributes and the methods are those of `MIOFHMM`.
    """

    _SIZE_NAMES = "", "n_states"

    def __init__(
        self,
        n_states: int | str = 5,
        *,
        emission: str | Sequence[str] = "categorical",
        learn_start: bool | str = False,
        lags: int = 0,
        shared: str | Sequence[str] | None = None,
        allowed: Any = None,
        init: Any = "sticky",
        n_restarts: int = 16,
        max_iter: int = 100,
        tol: float = 1e-6,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_states = n_states
        self.emission = emission
        self.learn_start = learn_start
        self.lags = lags
        self.shared = shared
        self.allowed = allowed
        self.init = init
        self.n_restarts = n_restarts
        self.max_iter = max_iter
        self.tol = tol
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def from_parameters(
        cls,
        start: Any,
        transitions: Any,
        probabilities: Any = None,
        symbols: Any = None,
        *,
        emission: str | Sequence[str] = "categorical",
        **parameters: Any,
    ) -> Self:
        """The ordinary HMM, ready to query or to be the `init` of a fit. A zero stays zero.

        `start[s]` is for the first step, and `transitions[s, s']` for each later one. For symbols,
        give `probabilities[s, y]`, and name the `symbols` unless they are 0, 1, and so on. For
        numbers, give each state's parameters by name, as in `emission="gaussian", mean=[0, 4],
        sd=[1, 2]`. For several emissions, give a dict for each: `outputs=[{...}, {...}]`.
        """
        estimator = cls(emission=emission)
        estimator._check_settings()
        given = {"probabilities": probabilities, "symbols": symbols, **parameters}
        given = {name: value for name, value in given.items() if value is not None}
        model = entering.from_parameters(start, transitions, several(emission), given)
        return estimator._entered(model)

    @classmethod
    def from_dense(
        cls,
        start: Any,
        trans: Any,
        emit: Any,
        input_symbols: Any,
        output_symbols: Any,
        *,
        learn_start: bool | None = None,
    ) -> Self:
        """The model of symbols with these parameters, in the form that `to_dense` returns.

        `learn_start` says whether `start` is the first step's state. By default it is if there
        are no inputs, or if `start` is the very array that `to_dense` gave for a learnt start.
        """
        model = entering.from_dense(start, trans, emit, input_symbols, output_symbols, learn_start)
        return cls()._entered(model)

    def _entered(self, model: SequenceModel) -> Self:
        self.n_states = model.n_features
        return self._keep(TrainedHMM(model, np.zeros(0), False, 0, None))

    def _shapes(self) -> Shapes:
        return Shapes.of(0, self.n_states, False, 1)

    def _check_settings(self) -> None:
        arguments.check_whole("n_states", self.n_states, 1, "auto")
        super()._check_settings()

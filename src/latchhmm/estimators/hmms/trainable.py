"""What the three HMM classes share: their settings, their `fit`, and what they keep of it."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from latchhmm.control import Control, Progress
from latchhmm.data import arguments
from latchhmm.errors import InputError, warn
from latchhmm.estimators.hmms import coding
from latchhmm.estimators.hmms.describing import Describing
from latchhmm.estimators.hmms.hmm_fit import Training
from latchhmm.estimators.hmms.observing import Arguments
from latchhmm.hmm import dense, estimates
from latchhmm.hmm.em.standard_errors import are_due, standard_errors
from latchhmm.hmm.emissions import EMISSIONS
from latchhmm.hmm.fitting.one_block import Plan
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.regression import has_regressions, regressions_of
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.stored import Count, Finite, Record, checked
from latchhmm.workers import Workers


class _Record(Record):
    history: list[Finite]
    converged: bool
    n_updates: Count
    standard_errors: list[Finite | None] | None = None


class Trainable(Describing):
    _SIZE_NAMES: ClassVar[tuple[str, str]]  # the settings for how many components, and how large

    inference = "exact"
    emission: Any
    learn_start: bool
    init: Any
    n_restarts: int
    max_iter: int
    tol: float
    max_time: float | None

    def fit(
        self,
        X: Any,
        Y: Any,
        *,
        transition_covariates: Any = None,
        emission_covariates: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Maximise p(Y | X). `Y[i][t]` is the output at step t of `X[i]`, or None.

        `X=None` means no inputs. Covariates are (steps, columns) for each sequence, and act on
        their own step. `progress` is called with the stage and the fraction that is done.
        """
        self._check_settings()
        origin = None if isinstance(self.init, str) else self._origin()
        kinds = self._kinds() if origin is None else self.init._fitted_settings()["emission"]
        given = Arguments.of(kinds, X, Y, transition_covariates, emission_covariates)
        return self._train(given, origin, self.max_time, progress)

    @abstractmethod
    def _shapes(self) -> Shapes: ...

    def _train(
        self,
        given: Arguments,
        origin: SequenceModel | None,
        max_time: float | None,
        progress: Progress | None,
    ) -> Self:
        given = coding.for_training(given, origin)
        rng = arguments.generator(self.random_state)
        is_random = origin is None and self.init == "random"
        plan = Plan(self._shapes(), self.n_restarts, self.max_iter, self.tol, is_random)
        form = self._kinds(), bool(self.learn_start), self.inference != "exact", self._SIZE_NAMES
        with Workers(self.n_jobs) as workers:
            control = Control(workers, max_time, progress or Control.progress)
            training = Training(given, *form, rng, control)
            fit = training.fit(plan) if origin is None else training.resume(origin, plan)
            self._adopt(model := training.model(fit))
            is_finished = fit.converged or not (plan.is_plain or control.stopped)
            is_worked_out = is_finished and are_due(model, training.data)
            self._errors = standard_errors(model, training.data, workers) if is_worked_out else None
        self.history_, self.converged_, self.n_updates_ = fit.history, fit.converged, fit.n_updates
        if control.stopped:
            warn(f"the fit stopped early because {control.stopped}; it keeps its best model so far")
        elif not dense.components(model):
            warn("no earlier input was found to bear on the outputs, so the model has no latch")
        return self

    def _kinds(self) -> tuple[str, ...]:
        return tuple(self.emission) if isinstance(self.emission, tuple | list) else (self.emission,)

    def _origin(self) -> SequenceModel:
        """The model given as `init`. Its shape stands, unless a setting contradicts it."""
        model, defaults = self.init._fitted(), type(self)()
        for name, its in self.init._fitted_settings().items():
            own, usual = (
                each._kinds() if name == "emission" else getattr(each, name, None)
                for each in (self, defaults)
            )
            if own not in (usual, its, "auto"):
                raise InputError(f"{name} is {own!r}, but the model given as init has {its!r}")
        return model

    def _fitted_settings(self) -> dict[str, Any]:
        """The settings that describe the fitted shape."""
        model = self.model_
        kinds = [kind for kind, _ in dense.components(model)]
        width = max((block.structure.width for block in model.blocks), default=1)
        return {
            "n_latches": model.n_latches,
            "n_factors": len(kinds),
            "n_states": width,
            "n_values": width,
            "n_free": kinds.count("free"),
            "soft": "soft" in kinds,
            "inference": "exact" if model.output.is_exact else "approximate",
            "emission": tuple(part.kind for part in self._emissions()),
            "learn_start": has_regressions(model) and regressions_of(model)[0].learn_start,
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
        for kind in self._kinds() or [self.emission]:
            arguments.check_choice("emission", kind, *EMISSIONS)
        arguments.check_flag("learn_start", self.learn_start)
        arguments.check_whole("n_restarts", self.n_restarts, 1)
        arguments.check_whole("max_iter", self.max_iter, 1)
        arguments.check_number("tol", self.tol)
        arguments.check_number("max_time", self.max_time, None)
        arguments.check_jobs(self.n_jobs)
        arguments.check_seed(self.random_state)

    def _training_record(self) -> dict[str, Any]:
        history = self.history_.tolist()
        record = {"history": history, "converged": self.converged_, "n_updates": self.n_updates_}
        if self._errors is not None:
            record["standard_errors"] = [
                None if math.isnan(e) else e for e in self._errors.tolist()
            ]
        return record

    def _restore(self, training: dict[str, Any]) -> None:
        model = self.model_
        if not isinstance(model, SequenceModel):
            raise InputError("its output must have a context for each input")
        record: _Record = checked(training, _Record, "training")
        self.history_ = np.array(record.history)
        self.converged_, self.n_updates_ = record.converged, record.n_updates
        if (errors := record.standard_errors) is not None:
            if not model.output.is_exact or len(errors) != estimates.n_estimates(model):
                raise InputError("training.standard_errors must have one for each estimate")
            self._errors = np.array(errors, float)

    def __sklearn_clone__(self) -> Self:
        """A model given as `init` must stay fitted."""
        return super().__sklearn_clone__().set_params(init=self.init)

"""From an HMM's settings and data to its model: which learner serves, and in which shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latchhmm.control import Control
from latchhmm.data.events import Events
from latchhmm.errors import InputError, warn
from latchhmm.hmm import coding, dense, estimates
from latchhmm.hmm.em.standard_errors import are_due, standard_errors
from latchhmm.hmm.fitting.independent import fit_approximate, resume_approximate
from latchhmm.hmm.fitting.one_block import Fit, Plan, fit_exact, resume_exact
from latchhmm.hmm.fitting.regressions import fit_from_search, fit_regressions
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS, Observations
from latchhmm.hmm.regression import RegressionOutput, Transitions, has_regressions
from latchhmm.hmm.search import memory
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.settings import Settings
from latchhmm.hmm.steps import Steps

# What "auto" may try where it chooses by BIC, and how many larger shapes may fail to lower that.
_AUTO_STATES = range(1, 33)
_AUTO_LATCHES = range(1, 4)
_AUTO_VALUES = range(2, 6)
_PATIENCE = 2


class Learnt(NamedTuple):
    model: SequenceModel
    history: np.ndarray
    converged: bool
    n_updates: int
    errors: np.ndarray | None  # the standard errors, where they are cheap


def train(
    settings: Settings,
    data: Observations,
    origin: SequenceModel | None,
    rng: np.random.Generator,
    control: Control,
) -> Learnt:
    """Maximise p(outputs | inputs), afresh or from the model `origin`."""
    data = coding.for_training(data, origin)
    training, plan = _Training(settings, data, rng, control), settings.plan
    fit = training.fit(plan) if origin is None else training.resume(origin, plan)
    model = training.model(fit)
    errors = None
    is_finished = fit.converged or not (plan.is_plain or control.stopped)
    if is_finished and are_due(model, data):
        errors = standard_errors(model, data, control.workers)
    if control.stopped:
        warn(f"the fit stopped early because {control.stopped}; it keeps its best model so far")
    elif not dense.components(model):
        warn("no earlier input was found to bear on the outputs, so the model has no latch")
    return Learnt(model, fit.history, fit.converged, fit.n_updates, errors)


@dataclass(frozen=True, eq=False)
class _Training:
    settings: Settings
    data: Observations
    rng: np.random.Generator
    control: Control

    def fit(self, plan: Plan) -> Fit:
        has_covariates = self.data.transition_covariates.size or self.data.emission_covariates.size
        if self.settings.kinds == ("categorical",) and not (has_covariates or self._learns_start):
            # The paper's model, whose search finds the number and the sizes of latches.
            if plan.shapes.n_latches == 0:
                return self._lowest_bic(self._tables, plan)
            return self._tables(plan)
        if self.settings.is_approximate:
            raise InputError(
                'inference="approximate" is for symbols in and one symbol out. Use exact inference '
                "with other emissions, covariates or a learnt start"
            )
        return self._searched(plan) or self._lowest_bic(self._regressions, plan)

    def resume(self, origin: SequenceModel, plan: Plan) -> Fit:
        if has_regressions(origin):
            parts = coding.widened(origin, self.data)
            return fit_regressions(*parts, self.data, plan, None, self.control)
        if origin.output.is_exact:
            return resume_exact(origin, self._steps, plan, self.rng, self.control)
        return resume_approximate(origin, self._steps, plan, self.control)

    def model(self, fit: Fit) -> SequenceModel:
        (first, *_) = fit.output.emissions(self.data.labels.symbols[0])
        return SequenceModel(self.data.labels.inputs, first.forecast_names, fit.blocks, fit.output)

    @property
    def _learns_start(self) -> bool:
        return self.settings.learn_start or self.data.labels.inputs == NO_INPUTS

    @cached_property
    def _steps(self) -> Steps:
        data = self.data
        inputs = Events(data.labels.inputs, data.inputs, data.offsets)
        return Steps.paired(inputs, Events(data.labels.symbols[0], data.outputs[0], data.offsets))

    def _tables(self, plan: Plan) -> Fit:
        if self.settings.is_approximate:
            return fit_approximate(self._steps, plan, self.rng, self.control)
        memory.check_fits(plan.shapes, self._steps, plan.n_restarts, *self.settings.size_names)
        return fit_exact(self._steps, plan, self.rng, self.control)

    def _regressions(self, plan: Plan) -> Fit:
        n_inputs, structure = self._check_fits(plan), plan.shapes.first
        covariates = coding.transition_covariates(self.data)
        transitions = Transitions.of(structure, n_inputs, covariates, self._learns_start)
        output = self._output.blank(structure.n_states)
        return fit_regressions(transitions, output, self.data, plan, self.rng, self.control)

    def _searched(self, plan: Plan) -> Fit | None:
        """Where symbols alone set the latches, the search finds what random starts would miss."""
        is_driven = not (self._learns_start or self.data.transition_covariates.size)
        if plan.shapes.n_latches == 0 or plan.is_plain or not is_driven:
            return None
        n_inputs = self._check_fits(plan)
        return fit_from_search(n_inputs, self._output, self.data, plan, self.rng, self.control)

    @cached_property
    def _output(self) -> RegressionOutput:
        return coding.new_output(self.data, self.settings.kinds)

    def _check_fits(self, plan: Plan) -> int:
        """Returns the number of inputs."""
        steps = Steps.unanswered(self.data, len(self.data.labels.inputs))
        memory.check_fits(plan.shapes, steps, plan.n_restarts, *self.settings.size_names)
        return steps.n_inputs

    def _lowest_bic(self, learn: Callable[[Plan], Fit], plan: Plan) -> Fit:
        if plan.shapes.is_fixed:
            return learn(plan)
        fits, bics, per_parameter = [], [], math.log(self.data.has_output.sum())
        for shapes in _ladder(plan.shapes):
            fits.append(learn(replace(plan, shapes=shapes)))
            model = self.model(fits[-1])
            score = Exact(model, self.data, self.control.workers).log_likelihoods().sum()
            bics.append(estimates.n_parameters(model) * per_parameter - 2 * score)
            if self.control.stopped or len(bics) - np.argmin(bics) > _PATIENCE:
                break
        return fits[np.argmin(bics)]._replace(n_updates=sum(fit.n_updates for fit in fits))


def _ladder(shapes: Shapes) -> list[Shapes]:
    """Each way to fill in the open sizes, the fewest states first."""
    counts = _AUTO_LATCHES if shapes.n_latches is None else [shapes.n_latches]
    sizes = _AUTO_STATES if shapes.n_latches == 0 else _AUTO_VALUES
    filled = [
        replace(shapes, n_latches=count, n_values=size)
        for count in counts
        for size in ([shapes.n_values] if shapes.n_values else sizes)
    ]
    return sorted(filled, key=lambda each: each.first.n_states)

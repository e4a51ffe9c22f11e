"""From an HMM's settings and data to its model: which learner serves, and in which shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latchhmm.control import Control
from latchhmm.data.events import ABSENT, Events
from latchhmm.errors import InputError, warn
from latchhmm.hmm import coding, dense, estimates, forms
from latchhmm.hmm.em.standard_errors import are_due, standard_errors
from latchhmm.hmm.fitting.independent import fit_approximate, resume_approximate
from latchhmm.hmm.fitting.one_block import Fit, Plan, fit_exact, resume_exact
from latchhmm.hmm.fitting.regressions import (
    fit_from_search,
    fit_in_new_form,
    fit_regressions,
)
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS, Observations
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.regression import RegressionOutput, has_regressions
from latchhmm.hmm.search import memory
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.settings import Settings
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.transitions import Transitions

# What "auto" may try where it chooses by BIC, and how many larger shapes may fail to lower that.
_AUTO_STATES = range(1, 33)
_AUTO_LATCHES = range(1, 4)
_AUTO_VALUES = range(2, 6)
_PATIENCE = 2


class TrainedHMM(NamedTuple):
    model: SequenceModel
    history: np.ndarray
    converged: bool
    n_updates: int
    errors: np.ndarray | None  # the standard errors, where they are cheap


def train(
    settings: Settings, given: Observations, rng: np.random.Generator, control: Control
) -> TrainedHMM:
    """Maximise p(outputs | inputs), afresh or from `settings.origin`."""
    data = forms.lagged(coding.for_training(given, settings.origin), settings)
    training, plan = _Training(settings, data, rng, control), settings.plan
    if settings.origin is None:
        fit = training.fit(plan)
    else:
        fit = training.resume(settings.origin, given, plan)
    model = training.model(fit)
    errors = None
    is_finished = fit.converged or not (plan.is_plain or control.stopped)
    if is_finished and are_due(model, data):
        errors = standard_errors(model, data, control.workers)
    if control.stopped:
        warn(f"the fit stopped early because {control.stopped}; it keeps its best model so far")
    elif not dense.components(model):
        warn("no earlier input was found to bear on the outputs, so the model has no latch")
    elif plan.shapes.n_latches is None and dense.n_joint_states(model) == 1:
        warn("no lasting change was found in the outputs, so the model has no latch")
    if fit.degeneracy:
        warn(fit.degeneracy.kept)
    for caveat in fit.caveats:
        warn(caveat)
    return TrainedHMM(model, fit.history, fit.converged, fit.n_updates, errors)


@dataclass(frozen=True, eq=False)
class _Training:
    settings: Settings
    data: Observations
    rng: np.random.Generator
    control: Control

    def fit(self, plan: Plan) -> Fit:
        if self._is_of_tables:
            # The paper's model, whose search finds the number and the sizes of latches.
            if plan.shapes.n_latches == 0:
                return self._lowest_bic(self._tables, plan)
            return self._tables(plan)
        self._check_exact()
        return self._searched(plan) or self._lowest_bic(self._regressions, plan)

    def resume(self, origin: SequenceModel, given: Observations, plan: Plan) -> Fit:
        """`given` is the data as it came."""
        as_before = coding.without_additions(given, origin)
        has_additions = as_before.labels.inputs != given.labels.inputs or any(
            getattr(as_before, name).shape != getattr(given, name).shape
            for name in ("transition_covariates", "emission_covariates")
        )
        if has_regressions(origin) and self.settings.keeps_form and not has_additions:
            transitions, output = forms.widened(origin, self.data)
            self._check_known_states(transitions)
            return fit_regressions(transitions, output, self.data, plan, None, self.control)
        if not self._is_of_tables:
            return self._in_new_form(origin, coding.for_model(as_before, origin)[0], plan)
        if origin.output.is_exact:
            return resume_exact(origin, self._steps, plan, self.rng, self.control)
        return resume_approximate(origin, self._steps, plan, self.control)

    def model(self, fit: Fit) -> SequenceModel:
        (first, *_) = fit.output.emissions(self.data.labels.symbols[0])
        return SequenceModel(self.data.labels.inputs, first.forecast_names, fit.blocks, fit.output)

    @property
    def _is_driven(self) -> bool:
        """Whether the inputs' symbols alone decide the moves, from a start at 0."""
        settings, data = self.settings, self.data
        has_start = settings.start or data.labels.inputs == NO_INPUTS
        is_constrained = settings.allowed is not None or data.possible_states is not None
        return not (has_start or is_constrained or data.transition_covariates.size)

    @property
    def _is_of_tables(self) -> bool:
        settings = self.settings
        is_plain = not (
            settings.shared or settings.is_additive or self.data.emission_covariates.size
        )
        return settings.kinds == ("categorical",) and is_plain and self._is_driven

    def _check_exact(self) -> None:
        if self.settings.is_approximate:
            raise InputError(
                'inference="approximate" is for symbols in and one symbol out, with no other '
                "setting of the outputs or the moves. Use exact inference"
            )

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
        self._check_fits(plan)
        blank = self._blank(plan.shapes.first)
        return fit_regressions(*blank, self.data, plan, self.rng, self.control)

    def _in_new_form(self, origin: SequenceModel, in_its_codes: Observations, plan: Plan) -> Fit:
        self._check_exact()
        structure = origin.blocks[0].structure
        if len(set(structure.sizes)) != 1:
            raise InputError("to take another form, init needs latches that are all of one size")
        (gamma,) = Exact(origin, in_its_codes, self.control.workers).posteriors()
        return fit_in_new_form(
            origin, gamma, *self._blank(structure), self.data, plan, self.control
        )

    def _searched(self, plan: Plan) -> Fit | None:
        """Where symbols alone set the latches, the search finds what random starts would miss."""
        if plan.shapes.n_latches == 0 or plan.is_plain or not self._is_driven:
            return None
        n_inputs = self._check_fits(plan)
        # This refuses ties that make no sense, before the work.
        self._output.blank(plan.shapes.first)
        return fit_from_search(n_inputs, self._output, self.data, plan, self.rng, self.control)

    def _blank(self, structure: Structure) -> tuple[Transitions, RegressionOutput]:
        transitions = forms.new_transitions(self.data, self.settings, structure)
        self._check_known_states(transitions)
        return transitions, self._output.blank(structure)

    @cached_property
    def _output(self) -> RegressionOutput:
        return forms.new_output(self.data, self.settings)

    def _check_known_states(self, transitions: Transitions) -> None:
        if self.data.possible_states is None:
            return
        no_outputs = np.full_like(self.data.inputs, ABSENT)
        table = np.ones((len(self.data.labels.inputs) + 1, transitions.structure.n_states, 1))
        moves_alone = SequenceModel(
            self.data.labels.inputs, (0,), (transitions.block(),), TableOutput(table)
        )
        scores = Exact(moves_alone, replace(self.data, outputs=(no_outputs,))).log_likelihoods()
        if len(impossible := np.flatnonzero(~(scores > -np.inf))):
            raise InputError(
                f"known_states[{impossible[0]}] is impossible: it needs a move that is not "
                "allowed, or a latch to change once it is set"
            )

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
            if self.control.stopped or len(fits) - _best(fits, bics) > _PATIENCE:
                break
        chosen, lowest = fits[_best(fits, bics)], fits[np.argmin(bics)]
        if lowest is not chosen and lowest.degeneracy:
            caveats = dict.fromkeys([*chosen.caveats, lowest.degeneracy.passed_over])
            chosen = chosen._replace(caveats=tuple(caveats))
        return chosen._replace(n_updates=sum(fit.n_updates for fit in fits))


def _best(fits: list[Fit], bics: list[float]) -> int:
    """A degenerate fit's BIC counts only if every fit of several states is degenerate."""
    proper = [i for i, fit in enumerate(fits) if not fit.degeneracy]
    if not any(fits[i].blocks[0].structure.n_states > 1 for i in proper):
        return int(np.argmin(bics))
    return min(proper, key=bics.__getitem__)


def _ladder(shapes: Shapes) -> list[Shapes]:
    """Each way to fill in the open sizes, the fewest states first."""
    counts = _AUTO_LATCHES if shapes.n_latches is None else [shapes.n_latches]
    sizes = _AUTO_STATES if shapes.n_latches == 0 else _AUTO_VALUES
    filled = [
        replace(shapes, n_latches=count, n_values=size)
        for count in counts
        for size in ([shapes.n_values] if shapes.n_values else sizes)
    ]
    if shapes.n_latches is None and not shapes.n_free:
        filled.append(Shapes.of(0, 1, False, 1))  # one state, for data that calls for no latch
    return sorted(filled, key=lambda each: each.first.n_states)

"""Starts of an HMM of regressions that are trained side by side, and which of them wins."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latchhmm.control import Control, should_stop
from latchhmm.errors import InputError
from latchhmm.hmm.em import labelling, regrouping
from latchhmm.hmm.em.degeneracy import Collapse, degeneracy
from latchhmm.hmm.em.regression_em import RegressionEM, joined
from latchhmm.hmm.em.regression_starts import regression_starts, with_states
from latchhmm.hmm.em.squarem import Ascent, race
from latchhmm.hmm.fitting.one_block import Plan
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.regression import RegressionOutput, regression_model
from latchhmm.hmm.structure import Component, Structure
from latchhmm.hmm.transitions import Transitions, by_component

_MOST_ROUNDS = 3  # of fresh starts, and of regrouping, while the best run is degenerate
_RELABELLED = 1 / 4  # of the starts
_MOST_REGROUPINGS = 5
_UNSEEN_MOVE = 0.1  # the count of a move that a fit did not make, in a start that comes from it
# Runs end at the same optimum if their scores differ by less than this many nats, and this share.
_SAME_SCORE, _SAME_SHARE = 0.05, 2e-5


@dataclass(eq=False)
class Contest:
    """The likeliest run wins, unless it is degenerate. Without `rng`, the one start is given."""

    transitions: Transitions
    output: RegressionOutput
    data: Observations
    plan: Plan
    rng: np.random.Generator | None
    control: Control
    n_updates: int = 0

    @cached_property
    def problem(self) -> RegressionEM:
        n_runs = 1 if self.rng is None else self.plan.n_restarts
        return RegressionEM(self.transitions, self.output, self.data, n_runs, self.control.workers)

    @property
    def _is_searched(self) -> bool:
        return self.rng is not None and not self.plan.is_plain

    @property
    def _has_named_states(self) -> bool:
        """Whether renaming the states could change the likelihood."""
        structure = self.transitions.structure
        is_constrained = self.transitions.possible is not None or len(structure.sizes) > 1
        return is_constrained or structure.n_latches > 0 or self.data.possible_states is not None

    @property
    def _may_rename(self) -> bool:
        """Whether a start may be made by giving the states of a fit other names."""
        structure = self.transitions.structure
        # The values of such a latch differ in what sets them, which posteriors do not show.
        has_trigger = structure.n_latches > 0 and self.transitions.n_features > 1
        is_fixed = has_trigger or self.data.possible_states is not None
        return not is_fixed and structure.n_states <= labelling.MOST_STATES

    @property
    def _may_regroup(self) -> bool:
        structure = self.transitions.structure
        has_numbers = any(not part.symbols for part in self.output.parts)
        has_three = len(structure.sizes) == 1 and structure.n_states >= 3
        return has_numbers and has_three and (self._may_rename or not self._has_named_states)

    def winner(self) -> tuple[Ascent, Collapse | None, tuple[str, ...]]:
        """With what is degenerate about it, and what else the user should know."""
        refused: list[tuple[Ascent, Collapse]] = []
        n_regrouped = 0
        for _ in range(_MOST_ROUNDS if self._is_searched else 1):
            runs = self._raced([Ascent(theta) for theta in self._starts()])
            while runs:
                best = self._raced(runs)[0]
                if self._is_searched and n_regrouped < _MOST_ROUNDS and _is_alone(best, runs):
                    runs = [*self._regrouped(best), *runs]
                    best, n_regrouped = self._raced(runs)[0], n_regrouped + 1
                flaw = degeneracy(self.model(best), self.data) if self.plan.tol else None
                if flaw is None:
                    return best, None, self._caveats(best, runs, refused)
                refused.append((best, flaw))
                if self.control.stopped:
                    return best, flaw, ()
                runs = [run for run in runs if not _is_same(run, best)]
        return *max(refused, key=lambda pair: pair[0].score), ()

    def model(self, run: Ascent) -> SequenceModel:
        transitions, parts = self.problem.parts(run.theta[None])
        is_named_by_user = transitions.possible is not None or self.data.possible_states is not None
        if self.rng is not None and not is_named_by_user:
            transitions, parts = labelling.in_order(transitions, parts)
        inputs = tuple(range(transitions.n_inputs))
        return regression_model(inputs, transitions, replace(self.output, parts=parts))

    def _raced(self, runs: list[Ascent]) -> list[Ascent]:
        """The likeliest first."""
        plan, control, is_fresh = self.plan, self.control, not runs[0].scores

        def stop(n_updates: int) -> bool:
            control.progress(f"Baum-Welch, {self.transitions.structure}", n_updates / plan.max_iter)
            return should_stop(control)

        n_rounds = race(self.problem.update, runs, plan.max_iter, plan.tol, stop)
        self.n_updates += n_rounds - 1 if is_fresh else n_rounds  # The first scores the starts.
        runs = sorted(runs, key=lambda run: -run.score)
        if is_fresh and runs[0].score == -math.inf:
            raise InputError("the model to start from holds some of the outputs to be impossible")
        return runs

    def _caveats(
        self, best: Ascent, runs: list[Ascent], refused: list[tuple[Ascent, Collapse]]
    ) -> tuple[str, ...]:
        caveats = [flaw.passed_over for run, flaw in refused if run.score > best.score][:1]
        if not self._is_searched or self.control.stopped:
            return tuple(caveats)
        if not best.converged and best.gain > _SAME_SCORE:
            caveats.append(
                f"the likelihood was still rising after max_iter={self.plan.max_iter} updates. "
                "Raise max_iter, or go on with this model as init"
            )
        elif _is_alone(best, runs):
            caveats.append(
                f"only one of the {self.plan.n_restarts} starts reached this fit, so a better one "
                "may exist. Try more n_restarts"
            )
        return tuple(caveats)

    def _starts(self) -> np.ndarray:
        transitions, output, plan = self.transitions, self.output, self.plan
        if self.rng is None:
            return joined([part.theta for part in (transitions, *output.parts)], 1)
        starts = regression_starts(
            transitions, output, self.data, plan.n_restarts, plan.random_starts, self.rng
        )
        needs_names = self._has_named_states and self._may_rename
        needs_names &= transitions.structure.n_states > 2  # Random starts try both orders of two.
        if self._is_searched and needs_names and not plan.random_starts:
            relabelled = self._relabelled(math.ceil(_RELABELLED * plan.n_restarts))
            starts[-len(relabelled) :] = relabelled
        return starts

    def _relabelled(self, n: int) -> np.ndarray:
        """Starts from the best fits of an HMM with as many states and no constraint on them."""
        form, data, n_states = self.transitions, self.data, self.transitions.structure.n_states
        free = Structure.of(Component("free", n_states))
        has_one_spread = any(
            part.ties.has_one_spread and part.n_spreads for part in self.output.parts
        )
        output = replace(
            self.output, shared=("variance",) if has_one_spread else (), is_additive=False
        )
        contest = replace(self, transitions=form.for_structure(free), output=output.blank(free))
        runs = contest._raced([Ascent(theta) for theta in contest._starts()])
        runs = [*contest._regrouped(runs[0]), *runs]
        self.n_updates, numbers = contest.n_updates, regrouping.numbers_of(data)
        found = [contest._posteriors(run) for run in runs[:n]]
        if n > 1 and numbers.size:
            found.insert(1, regrouping.without_duplicates(numbers, found[0]))
        return np.array([self._start_from(gamma) for gamma in found[:n]])

    def _regrouped(self, best: Ascent) -> list[Ascent]:
        """Better runs, the best first, if merging and splitting states leads to any."""
        allowed, better = self.transitions.allowed, [best]
        while self._may_regroup and len(better) <= _MOST_REGROUPINGS and not self.control.stopped:
            ways = regrouping.merged_and_split(
                self.data,
                self._posteriors(better[0]),
                self.plan.n_restarts // 2,
                None if allowed is None else allowed[0],
            )
            leader = self._raced([*(Ascent(self._start_from(way)) for way in ways), better[0]])[0]
            if _is_same(leader, better[0]):
                break
            better.insert(0, leader)
        return better[:-1]

    def _posteriors(self, run: Ascent) -> np.ndarray:
        return Exact(self.model(run), self.data, self.control.workers).posteriors()[0]

    def _start_from(self, gamma: np.ndarray) -> np.ndarray:
        """The start that is closest to these (steps, states) posteriors, under their best names."""
        assert self.rng is not None
        form, flows = self.transitions, regrouping.flows_of(gamma, self.data)
        if self._has_named_states:
            means = None
            if self.output.is_additive:
                means = regrouping.state_means(regrouping.numbers_of(self.data), gamma)
            order = labelling.best_order(form, flows, means, self.rng)
            gamma, flows = gamma[:, order], flows[np.ix_(order, order)]
        counts = by_component(form.structure, flows) + _UNSEEN_MOVE
        moves = np.broadcast_to(counts, (form.n_inputs, *counts.shape))
        transitions, output = with_states(form, self.output, self.data, moves, gamma)
        return joined([part.theta for part in (transitions, *output.parts)], 1)[0]


def _is_alone(best: Ascent, runs: list[Ascent]) -> bool:
    return sum(_is_same(run, best) for run in runs) == 1


def _is_same(run: Ascent, other: Ascent) -> bool:
    margin = _SAME_SCORE + _SAME_SHARE * abs(other.score)
    return run is other or abs(run.score - other.score) < margin

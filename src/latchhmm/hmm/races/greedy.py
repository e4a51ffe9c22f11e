"""A greedy search for independent crisp latches that explain outputs at any step.

Each group of contexts in turn takes the edit that most shortens the description: a new latch, a
new input for one of its latches, or weights on another group's latch. Derivatives of the loss
shortlist the edits, and a refit decides. Then whatever has ceased to pay is removed.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from latchhmm.control import Control, one_blas_thread
from latchhmm.hmm.races.latches import FirstOccurrences, Group, Race, Regression
from latchhmm.hmm.steps import Steps

_SHORTLIST = 2  # edits of each kind that are refitted; derivatives seldom rank the best lower
_DAMPING = 1.0  # Added to a weight's curvature, so that a handful of outputs earns little.
_MOST_PASSES = 6  # of growing and removing, in case they undo one another
_SHORTLISTING_WORK = 10_000_000  # entries read to rank pairs or rewrites: tens of milliseconds
_SURELY_CONSTANT = 20  # outputs, all alike; a context with fewer may vary after all
_FORESIGHT = 12  # rounds, for which a search is expected to keep its pace


class RaceLimits(NamedTuple):
    n_latches: int
    n_values: int
    may_rewrite: bool


class _RaceEdit(NamedTuple):
    """Put `new` in the place of `old`. Either may be None."""

    old: Race | None
    new: Race | None
    everywhere: bool = False  # rather than in one group


class GreedySearch:
    def __init__(self, firsts: FirstOccurrences, groups: list[Group], limits: RaceLimits) -> None:
        self.firsts, self.limits = firsts, limits
        self.fits = {group: group.regress(()) for group in groups}
        self.n_updates = 0
        self._per_input = math.log(firsts.steps.n_inputs) + 1

    @property
    def races(self) -> list[Race]:
        return list(self._users({}))

    @property
    def length(self) -> float:
        return sum(fit.length for fit in self.fits.values()) + self._cost({})

    @property
    def is_perfect(self) -> bool:
        """Whether what is unexplained could not pay for one more input."""
        return sum(fit.loss for fit in self.fits.values()) < self._per_input * len(self.fits)

    def rounds(self, control: Control) -> Iterator[float]:
        """The nats saved by each round of edits. `fits` is sound whenever this stops."""
        for _ in range(_MOST_PASSES):
            growing = list(self.fits)
            while growing:
                before = self.length
                share = 1 - len(growing) / len(self.fits)
                control.progress(f"growing, {len(self.races)} latches", 0.8 * share)
                growing = [group for group in growing if self._grow(group, control)]
                if growing:
                    yield before - self.length
            removed = [
                self._take_best(group, self._removals(race, group), control)
                for group in self.fits
                for race in self.fits[group].races
            ]
            if not any(removed):
                return

    def _grow(self, group: Group, control: Control) -> bool:
        if self.fits[group].loss < self._per_input:
            return False
        kinds = self._additions, self._rewrites, self._pairs
        return any(self._take_best(group, kind(group), control) for kind in kinds)

    def _take_best(self, group: Group, edits: Iterator[_RaceEdit], control: Control) -> bool:
        best = {}
        best_change = -0.05
        cost = self._cost({})
        for edit in edits:
            control.check()
            refits = self._refits(group, edit)
            change = sum(fit.length - self.fits[g].length for g, fit in refits.items())
            change += self._cost(refits) - cost
            if change < best_change:
                best, best_change = refits, change
        self.fits.update(best)
        return bool(best)

    def _refits(self, group: Group, edit: _RaceEdit) -> dict[Group, Regression]:
        self.n_updates += 1
        users = [g for g, fit in self.fits.items() if edit.old in fit.races]
        refits = {}
        for g in users if edit.everywhere else [group]:
            kept = [race for race in self.fits[g].races if race is not edit.old]
            refits[g] = g.regress((*kept, edit.new) if edit.new else tuple(kept), self.fits[g])
        return refits

    def _users(self, refits: dict[Group, Regression]) -> dict[Race, None]:
        return {race: None for fit in (self.fits | refits).values() for race in fit.races}

    def _cost(self, refits: dict[Group, Regression]) -> float:
        """Of naming each latch's inputs. Of two ways to say one thing, fewer latches is shorter."""
        return sum(1 + self._per_input * race.n_choices for race in self._users(refits))

    def _additions(self, group: Group) -> Iterator[_RaceEdit]:
        fit = self.fits[group]
        races = self.races
        derivatives = group.derivatives(fit)
        total = derivatives.sum(axis=0)
        sums = group.sums_after(derivatives, [None, *fit.races])
        gains = _gains(sums, total)
        for i, race in enumerate(fit.races, 1):
            gains[i, list(race.moves)] = 0
        others = [race for race in races if race not in fit.races]
        by_value = (_sums_by(group.values(race), race.n_values, derivatives) for race in others)
        link_gains = np.array([_gains(each[1:], total).sum() for each in by_value])
        if len(races) >= self.limits.n_latches:
            gains[0] = 0
        least = max(group.per_weight, gains.max(), link_gains.max(initial=0)) / 2
        for x in _best(gains[0], least):
            yield _RaceEdit(None, self.firsts.race({x: 1}))
        for cell in _best(gains[1:].ravel(), least):
            i, x = divmod(cell, gains.shape[1])
            race, weights = fit.races[i], group.parts(fit)[i + 1]
            likeliest = 1 + int(np.argmin(weights @ sums[i + 1, x, : weights.shape[1]]))
            for value in sorted({likeliest, min(race.n_values, self.limits.n_values - 1)}):
                yield _RaceEdit(race, self._edited(race, race.moves | {x: value}), everywhere=True)
        for i in _best(link_gains, least):
            yield _RaceEdit(None, others[i])

    def _pairs(self, group: Group) -> Iterator[_RaceEdit]:
        """Where two inputs both occur in every sequence, only their order can tell anything."""
        if len(self.races) >= self.limits.n_latches or self.limits.n_values < 3:
            return
        firsts = self.firsts
        derivatives = group.derivatives(self.fits[group])
        losers = firsts.commonest(_SHORTLISTING_WORK // max(len(firsts.step), 1) + 1)
        sums = group.sums_after(derivatives, [firsts.race({x: 1}) for x in losers])
        gains = _gains(sums, derivatives.sum(axis=0))
        for cell in _best(gains.ravel(), group.per_weight + self._per_input):
            loser, winner = divmod(cell, gains.shape[1])
            yield _RaceEdit(None, firsts.race({losers[loser]: 1, winner: 2}))

    def _rewrites(self, group: Group) -> Iterator[_RaceEdit]:
        """A latch that is rewritten, by its own inputs and perhaps by one more."""
        fit = self.fits[group]
        firsts = self.firsts
        if not self.limits.may_rewrite or not fit.races:
            return
        derivatives = group.derivatives(fit)
        trials = []
        gains = []
        n_inputs = _SHORTLISTING_WORK // (len(firsts.steps.inputs) * len(fit.races)) + 1
        for race, x in product(fit.races, firsts.commonest(n_inputs)):
            value = race.moves.get(x, race.n_values % self.limits.n_values)
            new = firsts.race(race.moves | {x: value}, rewritten=True)
            sums = _sums_by(group.values(new), new.n_values, derivatives)
            trials.append((race, new.moves))
            gains.append(_gains(sums[1:], derivatives.sum(axis=0)).sum())
        for i in _best(np.array(gains), group.per_weight):
            yield _RaceEdit(
                trials[i][0], firsts.race(trials[i][1], rewritten=True), everywhere=True
            )

    def _edited(self, race: Race, moves: dict[int, int]) -> Race:
        return self.firsts.race(moves, rewritten=race.is_rewritten)

    def _removals(self, race: Race, group: Group) -> Iterator[_RaceEdit]:
        yield _RaceEdit(race, None)
        is_first_user = group is next(g for g, fit in self.fits.items() if race in fit.races)
        if not is_first_user:  # Edits that apply everywhere are tried once.
            return
        if race.is_rewritten and all(race.moves.values()):
            yield _RaceEdit(race, self.firsts.race(race.moves), everywhere=True)
        if len(race.moves) > 1:
            for x in race.moves:
                fewer = {other: value for other, value in race.moves.items() if other != x}
                yield _RaceEdit(race, self._edited(race, fewer), everywhere=True)


def greedy_searches(steps: Steps, limits: RaceLimits) -> list[GreedySearch]:
    """Two ways to describe the outputs: the same weights in all contexts, or weights for each."""
    firsts = FirstOccurrences(steps)
    counts = steps.output_counts
    varies = np.count_nonzero(counts, axis=1) > 1
    totals = counts.sum(axis=1)
    groupings = [np.flatnonzero(varies)[:, None]]
    pooled = np.flatnonzero(varies | ((totals > 0) & (totals < _SURELY_CONSTANT)))
    if len(pooled) > 1 and np.count_nonzero(counts[pooled].sum(axis=0)) > 1:
        groupings.insert(0, pooled[None])
    return [
        GreedySearch(firsts, [Group(firsts, one) for one in each], limits) for each in groupings
    ]


def run_best(searches: list[GreedySearch], control: Control) -> None:
    """Advance whichever promises the shortest description, until none can catch the leader."""
    rounds = {search: search.rounds(control) for search in searches}
    pace = dict.fromkeys(searches, math.inf)  # the nats that its last round saved; 0 once it ends
    with one_blas_thread():
        while not any(search.is_perfect and not pace[search] for search in searches):
            hopeful = min(searches, key=lambda search: search.length - _FORESIGHT * pace[search])
            if not pace[hopeful]:
                return
            pace[hopeful] = next(rounds[hopeful], 0.0)


def _gains(sums: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The nats saved by one Newton step on a weight that covers the summed outputs. Last axes
    hold first derivatives, then second ones. The bias may move too."""
    first, second = np.split(sums, 2, axis=-1)
    own_share = 1 - second / (total[len(total) // 2 :] + _DAMPING)
    return (first**2 / (second * own_share + _DAMPING)).sum(axis=-1) / 2


def _best(gains: np.ndarray, least: float) -> list[int]:
    order = np.argsort(-gains, kind="stable")[:_SHORTLIST]
    return order[gains[order] > least].tolist()


def _sums_by(values: np.ndarray, n_values: int, columns: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(values, column, n_values) for column in columns.T])

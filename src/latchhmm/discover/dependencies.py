"""Long-term dependencies: an earlier event that bears on which event comes next, given the last
few. That is the paper's definition, with the next input as the output.

For each event that a choice follows, latches are screened by the Mantel-Haenszel statistic within
strata of the last few events. The best then faces the test that a forecast's findings face.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from latchhmm.discover.invariants.order import NotNext
from latchhmm.discover.mining.occurrences import LEAST_CASES, Occurrences
from latchhmm.discover.mining.proposal import MOST_BROKEN, Proposal
from latchhmm.forecast.evidence.contrast import Contrast, Null, Sampling, Units, dense
from latchhmm.forecast.evidence.significance import LEVEL
from latchhmm.latches.language.names import Names
from latchhmm.latches.registers import Codes
from latchhmm.stored import Count, Finite
from latchhmm.words import percent

CONTEXT = 3
"""The last events, whose say in the next one is no long-term dependency."""

_MOST_STEPS, _FEWEST_STEPS = 20_000, 2000  # of one choice, in a log that has more
_MOST_CELLS = 30_000_000  # steps times earlier events, over all choices
_MOST_OF_A_CHOICE = 3
_MOST_TRIES = 6
_LEAST_EFFECT = 0.1  # on the share of the next event, within strata
_LEAST_SURPLUS = 5  # steps beyond those expected
_CLEARLY_BETTER = 1.2  # the factor by which a longer latch must raise the statistic
_ANYWAY = 0.8  # of the cases that have not had an event yet, those that have it later
_END = -1


class Dependency(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """After `at` comes `next` in a `share` of the `steps` at which one of `earlier` has occurred,
    with no `since` after it, and `otherwise` in that share of the `other_steps`."""

    earlier: Codes
    at: Count
    next: Count
    share: Finite
    steps: Count
    otherwise: Finite
    other_steps: Count
    gap: Count  # the median number of events between the earlier one and the next
    z: Finite
    since: Codes = ()
    is_parallel: bool = False  # whether it only tells how far some other work has got

    @property
    def crosses_gap(self) -> bool:
        return self.gap >= CONTEXT and not self.is_parallel

    @property
    def strength(self) -> float:
        """How sure it is, times how much it decides."""
        return abs(self.z * (self.share - self.otherwise))

    def condition(self, names: Names) -> str:
        if not self.since:
            return f"{names.one_of(self.earlier)} came earlier"
        which = "previous" if self.since == (self.at,) else "last"
        return f"{names.one_of(self.earlier)} came since the {which} {names.any_of(self.since)}"

    def text(self, names: Names) -> str:
        return (
            f"After {names.event(self.at)} comes {names.event(self.next)} in "
            f"{percent(self.share)} of {self.steps:,} if {self.condition(names)}, "
            f"and otherwise in {percent(self.otherwise)} of {self.other_steps:,}"
        )


class _Candidate(NamedTuple):
    earlier: Codes
    since: Codes = ()


class _Screened(NamedTuple):
    candidate: _Candidate
    z: np.ndarray  # (options,) 0 where the effect is too small to matter

    @property
    def strength(self) -> float:
        return float(abs(self.z).max())


def find_dependencies(seen: Occurrences, units: np.ndarray | None = None) -> list[Dependency]:
    """The most telling first. `units` is equal for the cases of one group."""
    share = _MOST_CELLS // max(len(seen.common), 1) ** 2
    most_steps = min(max(share, _FEWEST_STEPS), _MOST_STEPS)
    options = {at: _steps_and_options(seen, at, most_steps) for at in seen.common}
    choices = {at: found for at, found in options.items() if found is not None}
    # Each latch has an event, and may have a second one that also sets it or that clears it.
    n_latches = len(seen.common) * (2 * len(seen.common) + 1)
    n_tests = n_latches * sum(len(options) for *_, options in choices.values())
    found = [
        dependency
        for at, parts in choices.items()
        for dependency in _Choice(seen, at, *parts, units).dependencies(LEVEL / n_tests)
    ]
    return sorted(found, key=lambda one: (one.is_parallel, not one.crosses_gap, -one.strength))


def _steps_and_options(
    seen: Occurrences, at: int, most_steps: int
) -> tuple[np.ndarray, np.ndarray, Codes] | None:
    """The steps of `at`, what came next, and the events that often do, if there is a choice."""
    events, steps = seen.events, seen.steps[at]
    if len(steps) > most_steps:
        steps = np.sort(np.random.default_rng(at).choice(steps, most_steps, replace=False))
    case = seen.owners[steps]
    is_last = steps + 1 == events.offsets[case + 1]
    following = np.where(is_last, _END, events.codes[np.minimum(steps + 1, len(events.codes) - 1)])
    kept = (seen.positions[steps] >= CONTEXT) & (~is_last | seen.is_finished[case])
    steps, following = steps[kept], following[kept]
    codes, counts = np.unique(following, return_counts=True)
    is_option = (codes != _END) & (np.minimum(counts, len(steps) - counts) >= LEAST_CASES / 2)
    return (steps, following, tuple(codes[is_option].tolist())) if is_option.any() else None


class _Choice:
    """The steps of one event, and what came next."""

    def __init__(
        self,
        seen: Occurrences,
        at: int,
        steps: np.ndarray,
        following: np.ndarray,
        options: Codes,
        units: np.ndarray | None,
    ) -> None:
        self.seen, self.at, self.steps, self.options = seen, at, steps, options
        self.chosen = following == np.array(options)[:, None]  # (options, steps)
        latest = np.array([seen.latest_of(own, steps) for own in seen.steps.values()], np.int32)
        is_usable = (latest >= 0).sum(axis=1) >= _LEAST_SURPLUS
        is_usable[seen.common.index(at)] = True
        self.codes, self.latest = np.array(seen.common)[is_usable].tolist(), latest[is_usable]
        self.cases = dense(seen.owners[steps])
        self.units = () if units is None else (Units(dense(units[seen.owners[steps]])),)
        self.positions = seen.positions[steps]
        self.strata = np.zeros(len(steps), np.int64)
        for back in range(1, CONTEXT):
            self.strata = _crossed(self.strata, seen.events.codes[steps - back])

    def dependencies(self, level: float) -> Iterator[Dependency]:
        """Each is significant given those before it."""
        n_found, passed_over, by_stage = 0, set[Codes](), False
        for _ in range(_MOST_TRIES):
            strata = _crossed(self.strata, self.positions) if by_stage else self.strata
            best = self._best(strata, passed_over, level)
            if best is None:
                return
            holds = self._holds(best.candidate)
            # "Comes if" reads better than "fails to come if", where both say as much.
            is_rise = best.z.max() > 0.8 * best.strength
            option = int(best.z.argmax() if is_rise else best.z.argmin())
            contrast = self._test(holds, option, self.strata)
            found = self._dependency(best.candidate, holds, option, contrast)
            shows_plainly = np.sign(contrast.z) * (found.share - found.otherwise) >= _LEAST_EFFECT
            if contrast.p_value > level or not shows_plainly:
                passed_over.add(best.candidate.earlier[:1])
            elif self._is_only_stage(holds, option, level):
                passed_over.add(best.candidate.earlier[:1])
                by_stage = True  # Or the next best would be another sign of the stage.
            else:
                yield found
                n_found += 1
                if n_found == _MOST_OF_A_CHOICE:
                    return
                self.strata = _crossed(self.strata, holds)

    def _latest_of(self, codes: Codes) -> np.ndarray:
        """(steps,): the place of the latest earlier one, or -1."""
        return self.latest[[self.codes.index(code) for code in codes]].max(axis=0, initial=-1)

    def _holds(self, candidate: _Candidate) -> np.ndarray:
        return self._latest_of(candidate.earlier) > self._latest_of(candidate.since)

    def _best(self, groups: np.ndarray, passed_over: set[Codes], level: float) -> _Screened | None:
        """A latch of one event, which the choice itself may clear. Then a second event, if one
        that clears it or that also sets it is clearly better."""
        strata = _Strata(groups, self.chosen)
        singles = [(code,) for code in self.codes]
        is_open = np.array([one not in passed_over for one in singles])[:, None]

        def screen(candidates: list[_Candidate], holds: np.ndarray) -> _Screened:
            z = strata.z(holds) * is_open
            # Of latches that say as much, one that makes something happen is easier to read.
            merits = np.maximum(z.max(axis=1), -0.95 * z.min(axis=1))
            best = int(np.argmax(merits >= 0.999 * merits.max()))  # Rounding settles no tie.
            return _Screened(candidates[best], z[best])

        plain = screen([_Candidate(one) for one in singles], self.latest >= 0)
        in_round = self.latest > self._latest_of((self.at,))
        best = _better(plain, screen([_Candidate(one, (self.at,)) for one in singles], in_round))
        if Contrast(1.5 * best.strength).p_value > level:
            return None
        earlier, since = best.candidate
        set_at, cleared_at = self._latest_of(earlier), self._latest_of(since)
        cleared = screen([_Candidate(earlier, one) for one in singles], set_at > self.latest)
        either = np.maximum(set_at, self.latest) > cleared_at
        wider = screen([_Candidate(earlier + one, since) for one in singles], either)
        best = _better(best, max(cleared, wider, key=lambda one: one.strength))
        return None if Contrast(1.1 * best.strength).p_value > level else best

    def _test(self, holds: np.ndarray, option: int, strata: np.ndarray) -> Contrast:
        sampling = Sampling(strata, np.ones(len(strata)), self.cases, self.units)
        return Null(self.chosen[option], sampling).test(holds)

    def _is_only_stage(self, holds: np.ndarray, option: int, level: float) -> bool:
        """Any event is likelier to have occurred late in a case, which is also when cases end. So
        a latch must still tell at equal positions, unless the position adds nothing to it."""
        if self._test(holds, option, _crossed(self.strata, self.positions)).p_value <= level:
            return False
        sampling = Sampling(_crossed(self.strata, holds), np.ones(len(holds)))
        null = Null(self.chosen[option], sampling)
        cuts = np.unique(np.quantile(self.positions, [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]))
        stages = [self.positions >= cut for cut in cuts] + [self.positions > cut for cut in cuts]
        return min(null.test(stage).p_value for stage in stages) <= LEVEL / len(stages)

    def _dependency(
        self, candidate: _Candidate, holds: np.ndarray, option: int, contrast: Contrast
    ) -> Dependency:
        chosen, following = self.chosen[option], self.options[option]
        set_at = self._latest_of(candidate.earlier)
        return Dependency(
            candidate.earlier,
            self.at,
            following,
            float(chosen[holds].mean()),
            int(holds.sum()),
            float(chosen[~holds].mean()),
            int((~holds).sum()),
            int(np.median((self.steps - set_at)[holds])),
            contrast.z,
            candidate.since,
            self._is_parallel(candidate, holds, option),
        )

    def _is_parallel(self, candidate: _Candidate, holds: np.ndarray, option: int) -> bool:
        """Whether the latch only tells what has been done yet, of things that get done anyway."""
        following = self.options[option]
        if following in candidate.earlier:  # Doing it again, if it was done before, is a habit.
            chosen = self.chosen[option]
            return bool(chosen[holds].mean() < chosen[~holds].mean())
        if following in candidate.since:
            return self._comes_later((following,), holds & ~self.chosen[option]) > 0.5
        return not candidate.since and self._comes_later(candidate.earlier, ~holds) > _ANYWAY

    def _comes_later(self, codes: Codes, rows: np.ndarray) -> float:
        """The share of some steps that one of the events follows, sooner or later."""
        seen = self.seen
        case = seen.owners[self.steps]
        rows = rows & seen.is_finished[case]
        last = seen.last[:, [seen.common.index(code) for code in codes]].max(axis=1)
        return float(np.sum(last[case[rows]] > self.positions[rows]) / max(rows.sum(), 1))


class _Strata:
    """The steps of a choice in groups, leaving out those in which it always goes one way."""

    def __init__(self, strata: np.ndarray, chosen: np.ndarray) -> None:
        sizes = np.bincount(strata)
        shares = np.array([np.bincount(strata, row) for row in chosen]) / sizes
        varies = np.count_nonzero((shares > 0) & (shares < 1), axis=0) > 0
        order = np.argsort(strata, kind="stable")
        self.order, self.sizes = order[varies[strata[order]]], sizes[varies]
        self.errors = (chosen - shares[:, strata])[:, self.order].T.astype(np.float32)
        self.variances = (shares * (1 - shares) * sizes / np.maximum(sizes - 1, 1))[:, varies].T

    def z(self, holds: np.ndarray) -> np.ndarray:
        """(latches, options) from (latches, steps): 0 where the effect is too small to matter."""
        holds, sizes = np.take(holds, self.order, axis=1).astype(np.float32), self.sizes
        n_holding = np.add.reduceat(holds, np.cumsum(sizes) - sizes, axis=1)
        spread = n_holding * (sizes - n_holding) / sizes
        surplus = holds @ self.errors
        least = np.maximum(_LEAST_EFFECT * spread.sum(axis=1, keepdims=True), _LEAST_SURPLUS)
        return np.where(abs(surplus) >= least, surplus / np.sqrt(spread @ self.variances + 1), 0.0)


def _better(simple: _Screened, longer: _Screened) -> _Screened:
    return longer if longer.strength > _CLEARLY_BETTER * simple.strength else simple


def _crossed(strata: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return dense(strata * (int(keys.max()) + 1) + keys)


def as_invariants(seen: Occurrences, dependencies: list[Dependency]) -> Iterator[Proposal]:
    """Where an earlier event all but settles a choice, to go the other way is unusual."""
    for one in dependencies:
        if one.since:
            continue
        steps = seen.steps[one.at]
        steps = steps[steps + 1 < seen.events.offsets[seen.owners[steps] + 1]]
        has_occurred = np.any([seen.latest_of(seen.steps[c], steps) >= 0 for c in one.earlier], 0)
        options = np.bincount(seen.events.codes[steps + 1]) >= MOST_BROKEN * len(steps)
        for own, after, until in (has_occurred, one.earlier, ()), (~has_occurred, (), one.earlier):
            n = len(np.unique(seen.owners[steps[own]]))
            chosen = np.bincount(seen.events.codes[steps[own] + 1], minlength=len(options))
            for code in np.flatnonzero(options & (chosen[: len(options)] < MOST_BROKEN * n)):
                events = (int(code),)
                yield Proposal(
                    NotNext(at=one.at, events=events, after=after, until=until, cases=n), n
                )

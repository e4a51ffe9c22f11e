"""The one definition of an alert.

An alert begins when the forecast for a class is *up*: at the threshold, and above what its stage
alone would give. It is an episode, so it is raised once however the forecast then wavers.

- Where outcomes recur, it says that one will come within the horizon. It is over when the forecast
  is down and that claim is settled: an outcome has come, or a horizon has passed since the forecast
  was last up. The next episode is a new alert.
- Any other case has one episode at most. That is suspended while the odds are under half of the
  threshold's, and is over when the case ends.
"""

import math
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.question import Question
from latchhmm.forecast.alerting.rows import CaseRows
from latchhmm.jit import inlined

# An episode is a state and, while it is FADING, the time at which it will be over.
QUIET, STANDING, FADING, SETTLED, SUSPENDED = range(5)
RAISED, RESOLVED, RESUMED = range(3)
"""What can happen to one. Only the first is an alert."""

DEFAULT_THRESHOLD = 0.5
_SLACK = 1e-6  # far more than running sums are rounded by
_ROUNDING = 1e-12  # Probabilities this close are equal: running sums round unlike `predict`'s.


class Policy(NamedTuple):
    """A *watch* is one class at one threshold. Durations are in seconds, or infinite."""

    classes: np.ndarray  # (watches,)
    thresholds: np.ndarray  # (watches,)
    places: np.ndarray  # (watches,) where its episode begins among a case's episodes
    bars: np.ndarray  # (watches,) log-odds below which the forecast is surely not up
    at_start: np.ndarray  # (classes,) what a forecast must exceed besides
    is_additive: bool
    recurs: bool
    horizon: float
    burst: float  # Nothing is judged for this long after an outcome.
    tells_ends: bool = False  # whether what follows an alert is reported too
    keeps_state: bool = False  # whether a case's latches go on moving once it has said all
    # When a case is judged, if only once:
    point: float = math.inf  # its progress
    at_age: float = math.inf  # the age that counts as progress
    # When a case ends:
    silence: float = math.inf  # after a longer one,
    window: float = math.inf  # and at this age
    is_stream: bool = False  # whether a new case starts after an ending
    closing_code: int = ABSENT  # an input that is taken last, and judged
    max_cases: int = 2**53

    @property
    def has_point(self) -> bool:
        return self.point < math.inf

    @classmethod
    def of(
        cls, rows: CaseRows, question: Question, positive: np.ndarray, thresholds: np.ndarray
    ) -> "Policy":
        """Every class of `positive` at every threshold, for cases that end by their marks alone."""
        level, classes = np.indices((len(thresholds), len(positive))).reshape(2, -1)
        classes = np.asarray(positive, np.int64)[classes]
        at_start, is_additive = rows.forecast_at_start(), not rows.model.output.is_exact
        bars = np.full(len(classes), -math.inf)
        if is_additive:
            least = np.maximum(at_start[classes], thresholds[level]) * (1 - _SLACK)
            with np.errstate(divide="ignore"):
                bars = np.log(least / (1 - least))
        return cls(
            classes,
            thresholds[level],
            2 * (level * len(at_start) + classes),
            bars,
            at_start,
            is_additive,
            recurs=question.judged == "stream" or (question.recurs and question.has_stage),
            horizon=float(question.horizon or math.inf),
            burst=float(question.burst),
            point=1.0 if question.judged == "point" else math.inf,
            at_age=float(question.at_age or math.inf),
        )


class Changes(NamedTuple):
    """What one judgement did to a case's episodes. Each array has room for two for each watch."""

    watches: np.ndarray
    kinds: np.ndarray


@inlined
def judge(
    policy: Policy, episodes: np.ndarray, now: float, scores: np.ndarray, changes: Changes
) -> int:
    """Move a case's episodes on, given its `scores`. Returns the number of `changes`."""
    n_classes, count = len(policy.at_start), 0
    forecast, typical = scores[:n_classes], scores[n_classes:]
    if policy.is_additive:
        _softmax(forecast)
        _softmax(typical)
    for w in range(len(policy.classes)):
        y, at, threshold = policy.classes[w], policy.places[w], policy.thresholds[w]
        is_up = forecast[y] >= threshold * (1 - _ROUNDING)
        if len(typical):
            is_up &= forecast[y] > max(policy.at_start[y], typical[y]) * (1 + _ROUNDING)
        state = episodes[at]
        has_faded = state == FADING and now >= episodes[at + 1]
        if has_faded or (state == SETTLED and not is_up):
            state = QUIET
            count = _tell(policy, changes, count, w, RESOLVED)
        if is_up:
            if state == QUIET:
                count = _tell(policy, changes, count, w, RAISED)
            elif state == SUSPENDED:
                count = _tell(policy, changes, count, w, RESUMED)
            if state != SETTLED:
                state = STANDING
        elif state == STANDING and policy.recurs:
            state = FADING
            episodes[at + 1] = now + policy.horizon
        elif state == STANDING and policy.tells_ends and forecast[y] < threshold / (2 - threshold):
            state = SUSPENDED
            count = _tell(policy, changes, count, w, RESOLVED)
        episodes[at] = state
    return count


@inlined
def settle(policy: Policy, episodes: np.ndarray, now: float) -> None:
    """An outcome has come, and its case goes on."""
    for at in policy.places:
        if episodes[at] == FADING and now >= episodes[at + 1] and not policy.tells_ends:
            episodes[at] = QUIET  # It was over already, and nobody had to be told.
        elif policy.recurs and episodes[at] != QUIET:
            episodes[at] = SETTLED


@inlined
def close(policy: Policy, episodes: np.ndarray, changes: Changes, count: int) -> int:
    """The case has ended. Adds to the `count` of `changes`, and returns it."""
    for w in range(len(policy.classes)):
        state = episodes[policy.places[w]]
        if state != QUIET and state != SUSPENDED:
            count = _tell(policy, changes, count, w, RESOLVED)
    return count


@inlined
def has_said_all(policy: Policy, episodes: np.ndarray) -> bool:
    """Whether nothing more can be reported of a case, so that its scores need not be kept up."""
    if policy.recurs or policy.tells_ends:
        return False
    is_spent = True
    for at in policy.places:
        is_spent &= episodes[at] != QUIET
    return is_spent


@inlined
def may_change(policy: Policy, episodes: np.ndarray, scores: np.ndarray, rise: np.ndarray) -> bool:
    """False if each class's log-odds could `rise`, or fall, and every episode stay as it is."""
    for w in range(len(policy.classes)):
        y, state = policy.classes[w], episodes[policy.places[w]]
        if state != QUIET:
            if not (policy.recurs or policy.tells_ends):
                continue
            if state != SUSPENDED and (state != FADING or policy.tells_ends):
                return True
        rival = -math.inf
        for other in range(len(policy.at_start)):
            if other != y:
                rival = max(rival, scores[other])
        if scores[y] - rival + rise[y] >= policy.bars[w]:
            return True
    return False


@inlined
def next_fading(policy: Policy, episodes: np.ndarray) -> float:
    """When the first fading episode will be over, if that is to be reported."""
    first = math.inf
    if policy.tells_ends:
        for at in policy.places:
            if episodes[at] == FADING:
                first = min(first, episodes[at + 1])
    return first


@inlined
def _tell(policy: Policy, changes: Changes, count: int, watch: int, kind: int) -> int:
    if kind != RAISED and not policy.tells_ends:
        return count
    changes.watches[count] = watch
    changes.kinds[count] = kind
    return count + 1


@inlined
def _softmax(scores: np.ndarray) -> None:
    top, total = -math.inf, 0.0
    for y in range(len(scores)):
        top = max(top, scores[y])
    for y in range(len(scores)):
        scores[y] = 1.0 if scores[y] == top else math.exp(scores[y] - top)
        total += scores[y]
    for y in range(len(scores)):
        scores[y] /= total

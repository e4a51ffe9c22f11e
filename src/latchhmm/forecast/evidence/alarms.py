"""What acting on a probability would bring: for each threshold, the alarms and what they catch."""

from typing import NamedTuple, Self, TypedDict

import numpy as np

from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.quality import whole_if_possible
from latchhmm.forecast.evidence.rates import Size, median, mixed

THRESHOLDS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
_DAY = 86_400


class AlarmFigures(TypedDict):
    threshold: Size
    flagged: Size  # cases, or in a stream alarms
    right: Size
    caught: Size  # of the outcomes
    outcomes: Size
    lead_seconds: Size | None  # the median
    false_per_day: Size | None  # in a stream


class Alarms(NamedTuple):
    """As `watch` raises them: once in a case, and in a stream again once the probability has
    fallen below the threshold or the horizon has passed."""

    counts: np.ndarray  # (thresholds, 4): flagged, right, caught, outcomes
    leads: list[float | None]
    times: np.ndarray  # of a stream's moments, each as its group + i seconds

    @classmethod
    def of(cls, cohort: Cohort, probabilities: np.ndarray, positive: list[int]) -> Self:
        examples, weights = cohort.examples, cohort.copies
        risk = probabilities[:, positive].max(axis=1)
        is_right = np.take(positive, probabilities[:, positive].argmax(axis=1)) == examples.targets
        times, horizon, outcome = np.zeros(0), cohort.question.horizon or np.inf, cohort.subjects
        if cohort.is_stream:
            assert cohort.moments.now is not None
            assert examples.outcome_id is not None
            times, outcome = cohort.moments.now, examples.outcome_id

        def firsts(rows: np.ndarray) -> np.ndarray:
            return rows[np.unique(outcome[rows], return_index=True)[1]]

        outcomes = firsts(np.flatnonzero(np.isin(examples.targets, positive)))
        counts, leads = [], []
        for threshold in THRESHOLDS:
            above = risk >= threshold
            raised = cohort.onsets(above)
            caught = raised[is_right[raised]]
            if cohort.is_stream:
                rows = np.flatnonzero(above)
                start = raised[np.searchsorted(raised, rows, "right") - 1]
                repeats = (times[rows] - times[start]) // horizon
                raised = rows[(rows == start) | (np.diff(repeats, prepend=0) > 0)]
                caught = firsts(rows[is_right[rows]])
            parts = raised, raised[is_right[raised]], caught, outcomes
            counts.append([weights[part].sum() for part in parts])
            left = examples.seconds_left
            leads.append(None if left is None else median(left[caught]))
        return cls(np.array(counts), leads, np.unique(examples.groups[: len(times)] + 1j * times))

    def __add__(self, other: "Alarms") -> "Alarms":  # type: ignore[override]
        weighted = (zip(one.leads, one.counts[:, 2].tolist(), strict=True) for one in (self, other))
        leads = list(map(mixed, *weighted))
        times = np.union1d(self.times, other.times)
        return Alarms(self.counts + other.counts, leads, times)

    def to_json(self) -> list[AlarmFigures]:
        gaps = np.diff(self.times)
        days = float(gaps.imag[gaps.real <= 1].sum()) / _DAY
        rows = (map(whole_if_possible, row) for row in self.counts.tolist())
        return [
            AlarmFigures(
                threshold=threshold,
                flagged=flagged,
                right=right,
                caught=caught,
                outcomes=outcomes,
                lead_seconds=lead,
                false_per_day=max(flagged - right, 0) / days if days else None,
            )
            for threshold, (flagged, right, caught, outcomes), lead in zip(
                THRESHOLDS, rows, self.leads, strict=True
            )
        ]

"""What `watch` would print at each threshold: the alerts, which are right, and what they catch."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, NotRequired, Self, TypedDict

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.histories import Histories, Outcomes, Period, elapsed, position_in_time
from latchhmm.data.moments import Examples
from latchhmm.forecast.alerting.episodes import DEFAULT_THRESHOLD, Policy
from latchhmm.forecast.alerting.replay import replay
from latchhmm.forecast.alerting.rows import CaseRows
from latchhmm.forecast.evidence.quality import whole_if_possible
from latchhmm.forecast.evidence.rates import Size
from latchhmm.latches.language.quantities import rough_duration
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import predict
from latchhmm.words import counted, percent

THRESHOLDS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
_DAY = 86_400
_SLICES = 4096  # of a log's period, to tell how much of it is counted
_UNKNOWN = -2  # in place of a class


class AtEnd(TypedDict):
    """The whole cases that `predict` puts at the threshold. `watch` judges their beginnings too."""

    flagged: Size
    right: Size


class AlarmFigures(TypedDict):
    threshold: Size
    flagged: Size  # alerts
    right: Size
    undecided: NotRequired[Size]  # those that the log ends too soon to judge
    caught: Size  # of the outcomes
    outcomes: Size
    lead_seconds: Size | None  # the median
    false_per_day: Size | None  # in a stream, if it is longer than the horizon
    at_end: NotRequired[AtEnd]


class Alarms(NamedTuple):
    """An alert is right if what it names comes within the horizon, and an outcome is caught if it
    had such an alert. They add up over shards."""

    counts: np.ndarray  # (thresholds, 5): flagged, right, undecided, caught, outcomes
    leads: list[np.ndarray]  # for each threshold, of each outcome that was caught
    counted: np.ndarray  # (slices,) the days of each that count towards the rate of false ones
    at_end: np.ndarray | None  # (thresholds, 2)

    @classmethod
    def of(
        cls,
        model: RuleModel,
        typical: np.ndarray | None,
        examples: Examples,
        positive: list[int],
        is_part: bool,
    ) -> Self | None:
        """On the whole log that `examples` come from or, if they are just a part of it, on their
        own cases or stretches of time. `typical` is the mean of each feature in training."""
        question = examples.question
        if not examples.classes or (examples.histories is None and question.is_forecast):
            return None
        rows = CaseRows(model, question, typical, len(THRESHOLDS))
        policy = Policy.of(rows, question, np.array(positive), np.array(THRESHOLDS))
        truth = _Truth(model, examples, is_part)
        raised = replay(rows, policy, truth.histories, truth.subjects)
        classes, thresholds = policy.classes[raised.watch], policy.thresholds[raised.watch]
        came = truth.class_after(raised.subject, raised.seconds)
        weights = truth.weights[raised.subject] * truth.is_counted(raised.seconds)

        counts, leads = np.zeros((len(THRESHOLDS), 5)), []
        for row, threshold in zip(counts, THRESHOLDS, strict=True):
            is_own = thresholds == threshold
            for column, kind in enumerate([is_own, came == classes, came == _UNKNOWN]):
                row[column] = weights[is_own & kind].sum()
            of_classes = [np.zeros(0)]
            for y in positive:
                alerts = np.flatnonzero(is_own & (classes == y))
                if truth.has_incidents(y):
                    found = truth.incidents(y, raised.subject[alerts], raised.seconds[alerts])
                else:
                    found = truth.cases(y, raised.subject[alerts[came[alerts] == y]])
                row[3:] += found.n_caught, found.n_outcomes
                of_classes.append(found.leads)
            leads.append(np.concatenate(of_classes))
        at_end = _at_end(model, examples, positive) if question.judged == "end" else None
        return cls(counts, leads, truth.days(), at_end)

    def __add__(self, other: "Alarms") -> "Alarms":  # type: ignore[override]
        leads = [np.concatenate(pair) for pair in zip(self.leads, other.leads, strict=True)]
        counted = np.maximum(self.counted, other.counted)
        at_end = None if self.at_end is None else self.at_end + other.at_end
        return Alarms(self.counts + other.counts, leads, counted, at_end)

    def to_json(self) -> list[AlarmFigures]:
        days, rows = float(self.counted.sum()), []
        for threshold, counts, leads in zip(THRESHOLDS, self.counts, self.leads, strict=True):
            flagged, right, undecided, caught, outcomes = map(whole_if_possible, counts.tolist())
            rows.append(
                AlarmFigures(
                    threshold=threshold,
                    flagged=flagged,
                    right=right,
                    undecided=undecided,
                    caught=caught,
                    outcomes=outcomes,
                    lead_seconds=round(float(np.median(leads)), 3) if len(leads) else None,
                    false_per_day=max(flagged - right - undecided, 0) / days if days else None,
                )
            )
        if self.at_end is not None:
            for row, counts in zip(rows, self.at_end, strict=True):
                flagged, right = map(whole_if_possible, counts.tolist())
                row["at_end"] = AtEnd(flagged=flagged, right=right)
        return rows


def _at_end(model: RuleModel, examples: Examples, positive: list[int]) -> np.ndarray:
    chances = predict(model, examples.moments)[:, positive]
    is_right = np.take(positive, chances.argmax(axis=1)) == examples.targets
    is_flagged = chances.max(axis=1) >= np.array(THRESHOLDS)[:, None]
    return np.stack([is_flagged, is_flagged & is_right], axis=1) @ examples.weights


class _Catch(NamedTuple):
    n_caught: float
    n_outcomes: float
    leads: np.ndarray


class _Truth:
    """What came of a log's cases or streams, which are its subjects. Classes are the model's."""

    def __init__(self, model: RuleModel, examples: Examples, is_part: bool) -> None:
        self._examples, self._question = examples, examples.question
        self._horizon = examples.question.horizon or np.inf
        self._is_stream = examples.question.judged == "stream"
        self.histories = histories = examples.histories or _as_histories(examples)
        has_times = histories.events.times is not None
        self._recurs = self._is_stream or (self._question.recurs and has_times)
        history = examples.moments.case if examples.history is None else examples.history
        self._subject_of = histories.subject[history]  # of each example
        n_subjects = int(histories.subject.max(initial=-1)) + 1
        self.subjects = np.unique(histories.subject)
        self._stretches = None
        if is_part and self._is_stream:
            assert examples.moments.now is not None
            self._stretches = np.unique(self._stretch(examples.moments.now))
        elif is_part:
            self.subjects = np.unique(self._subject_of)
        self.weights = np.ones(n_subjects)
        if not self._question.is_forecast:
            self.weights[self._subject_of] = examples.weights
        position = {name: y for y, name in enumerate(model.output_symbols)}
        self._class_of = np.array([position.get(name, ABSENT) for name in histories.names])
        outcomes = histories.outcomes
        self._outcomes = outcomes.take(outcomes.starts_incident(self._question.burst))

    def is_counted(self, seconds: np.ndarray) -> np.ndarray:
        if self._stretches is None:
            return np.ones(len(seconds), bool)
        return np.isin(self._stretch(seconds), self._stretches)

    def days(self) -> np.ndarray:
        """(slices,): of the time in which a false alarm would be known as such."""
        first, as_of = self.histories.period[:2]
        if not (self._is_stream and as_of - self._horizon > first):
            return np.zeros(_SLICES)
        length = (as_of - self._horizon - first) / _SLICES
        return self.is_counted(first + length * (np.arange(_SLICES) + 0.5)) * length / _DAY

    def class_after(self, subject: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """The right answer at each of some moments, or _UNKNOWN."""
        if not self._question.is_forecast:
            labels = np.full(len(self.weights), _UNKNOWN)
            labels[self._subject_of] = self._examples.targets
            return labels[subject]
        outcomes, period = self._outcomes, self.histories.period
        if self._recurs:
            following, left, _ = outcomes.around(subject, seconds)
            comes = np.isfinite(left) & (left <= self._horizon)
        else:
            following = np.searchsorted(outcomes.subject, subject)
            left = elapsed(seconds, np.append(outcomes.seconds, np.nan)[following])
            comes = np.append(outcomes.subject, ABSENT)[following] == subject
            comes &= ~(left > self._horizon)
        is_known = comes | period.is_complete | (elapsed(seconds, period.as_of) >= self._horizon)
        if not self._is_stream:
            is_known |= ~np.isinf(self.histories.closed[subject])
        kinds = np.where(comes, np.append(outcomes.kind, 0)[following], 0)
        return np.where(is_known, self._class_of[kinds], _UNKNOWN)

    def has_incidents(self, y: int) -> bool:
        """Whether the class is an outcome that has a time, rather than a label or "no outcome"."""
        is_timed = self._question.is_forecast and self.histories.events.times is not None
        return is_timed and y != self._class_of[0]

    def incidents(self, y: int, subject: np.ndarray, seconds: np.ndarray) -> _Catch:
        """How the outcomes of class `y` were caught by its alerts. The lead is the latest one's."""
        outcomes = self._outcomes
        is_own = (self._class_of[outcomes.kind] == y) & np.isin(outcomes.subject, self.subjects)
        if self._question.judged == "point":  # Only those within the horizon of the point
            is_own &= np.isin(outcomes.subject, self._subject_of[self._examples.targets == y])
        outcomes = outcomes.take(is_own & self.is_counted(outcomes.seconds))
        side: Literal["left", "right"] = "left" if self._recurs else "right"
        latest = position_in_time(subject, seconds, outcomes.subject, outcomes.seconds, side) - 1
        leads = elapsed(np.append(seconds, np.nan)[latest], outcomes.seconds)
        is_caught = np.append(subject, ABSENT)[latest] == outcomes.subject
        is_caught &= leads <= self._horizon
        return _Catch(int(is_caught.sum()), len(leads), leads[is_caught])

    def cases(self, y: int, rightly_flagged: np.ndarray) -> _Catch:
        """How the subjects that at some moment had class `y` were caught."""
        having = np.unique(self._subject_of[self._examples.targets == y])
        caught = np.intersect1d(having, rightly_flagged)
        return _Catch(self.weights[caught].sum(), self.weights[having].sum(), np.zeros(0))

    def _stretch(self, seconds: np.ndarray) -> np.ndarray:
        return self.histories.period.stretches(self._question, seconds)


def _as_histories(examples: Examples) -> Histories:
    """Of cases that came as sequences, with no log. None of them is known to have ended."""
    events, n_cases = examples.events, len(examples.events)
    period = Period()
    if events.times is not None and len(events.times):
        period = Period(float(events.times.min()), float(events.times.max()))
    zeros, never = np.zeros(n_cases, np.int64), np.full(n_cases, np.inf)
    return Histories(events, zeros, np.arange(n_cases), never, Outcomes.none(), ("",), period)


def is_replayed(row: AlarmFigures) -> bool:
    """Model files before version 3 kept counts that were not those of `watch`."""
    return "undecided" in row


def alarm_sentences(rows: list[AlarmFigures]) -> Iterator[str]:
    """At `watch`'s own threshold and, where that misses most, at the one with the best F1 score."""
    rows = [row for row in rows if row["outcomes"] and is_replayed(row)]
    for row in rows:
        if row["threshold"] == DEFAULT_THRESHOLD:
            yield _sentence(row)
            best = max(rows, key=_f1)
            if 2 * row["caught"] < row["outcomes"] and _f1(best) > _f1(row):
                yield _sentence(best)


def _n_false(row: AlarmFigures) -> float:
    return max(row["flagged"] - row["right"] - row.get("undecided", 0), 0)


def _f1(row: AlarmFigures) -> float:
    return 2 * row["caught"] / (row["caught"] + row["outcomes"] + _n_false(row))


def _sentence(row: AlarmFigures) -> str:
    start, incidents = f"At a threshold of {row['threshold']:g}", round(row["outcomes"])
    if not row["flagged"] and not row["caught"]:
        return f"{start}: no alert, and {counted(incidents, 'incident')} missed."
    text = f"{start}: {counted(round(row['flagged']), 'alert')}, {round(_n_false(row)):,} false"
    if row.get("undecided"):
        text += f" and {round(row['undecided']):,} too recent to judge"
    text += (
        f"; {percent(row['caught'] / row['outcomes'])} of {counted(incidents, 'incident')} caught"
    )
    if row["lead_seconds"] is not None:
        text += f", with a median lead time of {rough_duration(row['lead_seconds'])}"
    if rate := row["false_per_day"]:
        number = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        text += f", and {number} false {'alarm' if number == '1' else 'alarms'} a day"
    return f"{text}."

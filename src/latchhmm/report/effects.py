"""What the model makes of each of its top drivers, against the value, count or time."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from latchhmm.forecast.evidence.holding import holding
from latchhmm.forecast.explain.drivers import Topic, drivers, parts_of, topics_of
from latchhmm.forecast.explain.findings import Finding
from latchhmm.latches.language.latch_wording import latch_noun
from latchhmm.latches.language.quantities import rough_amount
from latchhmm.latches.latch import Latch
from latchhmm.latches.latching import Latches
from latchhmm.latches.learner.thresholds import round_durations, round_numbers
from latchhmm.latches.triggers import Event
from latchhmm.report.categories import Category, category, name_of
from latchhmm.report.profiles import count_ticks, short_amount
from latchhmm.report.study import Study

_MOST_DRAWN = 6
_LEAST_SHARE = 0.02  # of the model's effect
_MOST_CATEGORIES = 6
_FEW_VALUES = 20  # which are themselves the edges
_SHARES = np.array([0.04, 0.15, 0.3, 0.5, 0.7, 0.85, 0.96])  # of the values, below each edge


class Effect(NamedTuple):
    """On the log-odds of `label`, or on the number, beside the mean. It has `rows` or `bands`."""

    noun: str  # marked as a sentence is
    label: int
    unknown: float | None  # where the latch holds nothing
    rows: list[Category]
    bands: list[float]
    ticks: list[str]
    is_between: bool = False  # whether the ticks lie between the bands, or one under each


def effects_of(study: Study) -> list[Effect]:
    model = study.explainer.rule_model
    if study.explainer.is_table or model.knows_only_stage:
        return []
    top = [one for one in drivers(study.findings)[:_MOST_DRAWN] if one.share >= _LEAST_SHARE]
    topics = {finding: dict(parts_of(finding)) for finding in study.findings.all}
    found = []
    for driver in top:
        own = [finding for finding, its in topics.items() if driver.topic in its]
        if effect := _effect(study, own, _most_tested(study, driver.topic, own)):
            found.append(effect)
    return found


def effect_text(effect: float, is_number: bool, is_duration: bool) -> str:
    if is_number:
        return ("+" if effect >= 0 else "\u2212") + rough_amount(abs(effect), is_duration)
    return ("\u00d7" if effect >= 0 else "\u00f7") + f"{np.exp(min(abs(effect), 20)):,.1f}"


def _most_tested(study: Study, topic: Topic, own: list[Finding]) -> Latch:
    gains: dict[Latch, float] = defaultdict(float)
    for finding in own:
        if finding.rule is None:
            gains[Latch(Event(events=(int(topic.key),)))] += finding.gain
            continue
        tests = study.explainer.rules[finding.rule].tests
        for test in tests:
            if topic in topics_of(study.explainer, test):
                gains[test.latch] += finding.gain / len(tests)
    return max(gains, key=gains.__getitem__)


def _effect(study: Study, own: list[Finding], latch: Latch) -> Effect | None:
    """None if the latch holds one and the same at every moment."""
    model, cohort, names = study.explainer.rule_model, study.cohort, study.explainer.names
    label = max(own, key=lambda finding: finding.gain).label
    pushes = np.array([study.findings.log_odds(finding.values)[label] for finding in own])
    effects = pushes @ holding(model, [finding.selector for finding in own], cohort.moments)
    effects -= np.average(effects, weights=cohort.weights)

    def mean(is_member: np.ndarray) -> float:
        return float(np.average(effects[is_member], weights=cohort.weights[is_member]))

    held, categories = _held(study, latch)
    is_known = np.isfinite(held)
    if len(np.unique(np.where(is_known, held, np.inf))) < 2 or not is_known.any():
        return None
    noun = names.capitalised(latch_noun(latch, names))
    unknown = mean(~is_known) if is_known.mean() < 1 - _LEAST_SHARE else None
    if categories is not None:
        rows, sizes = [], np.bincount(held[is_known].astype(np.int64))
        known_label = label if study.has_labels else None
        for code in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)][:_MOST_CATEGORIES]:
            row = category(cohort, categories[code], held == code, known_label)
            rows.append(row._replace(effect=mean(held == code)))
        return Effect(noun, label, unknown, sorted(rows, key=lambda row: -row.cases), [], [])

    edges = _edges(held[is_known], latch)
    band = np.where(is_known, np.searchsorted(edges, held), -1)
    bands = [mean(band == k) for k in range(len(edges) + 1)]
    if latch.unit == "count":
        return Effect(noun, label, unknown, [], bands, count_ticks(held, band, len(bands)))
    if latch.unit == "hour":
        ticks = [latch.set_by.figure(edge) for edge in edges]
    else:
        ticks = [short_amount(edge, latch.unit == "duration") for edge in edges]
    return Effect(noun, label, unknown, [], bands, ticks, is_between=True)


def _held(study: Study, latch: Latch) -> tuple[np.ndarray, list[str] | None]:
    """What it holds at each moment and, where that is a position in a list, the names."""
    moments, n_inputs = study.cohort.moments, len(study.explainer.rule_model.input_symbols)
    named, categories = [], None
    if latch.unit == "category" and (column := latch.set_by.column_read) is not None:
        categories = list(moments.events.columns[column].categories or ())
        named = [(column, name) for name in categories]
    elif latch.unit == "event":
        categories = [name_of(study, latch, code) for code in range(n_inputs)]
    elif latch.unit == "match":
        categories = ["differs", "the same"]
    elif latch.unit == "weekday":
        categories = [latch.set_by.figure(day) for day in range(7)]
    held = Latches([latch], n_inputs, (), named).at(moments)[:, 0]
    if (look_back := study.examples.question.look_back) and latch.is_timed:
        held[held > look_back] = np.nan
    return held, categories


def _edges(values: np.ndarray, latch: Latch) -> list[float]:
    """Round ones, each with a value at or below it and above the one before."""
    low, high = (np.quantile(values, _SHARES + reach, method="lower") for reach in (-0.03, 0.03))
    rounded = round_durations if latch.unit == "duration" else round_numbers
    edges = np.unique(rounded(low, high))
    if latch.unit == "count" or len(np.unique(values)) <= _FEW_VALUES:
        edges = np.unique([0, *low, *high[-1:]])
    edges = edges[edges < values.max()]
    below = np.searchsorted(np.sort(values), edges, "right")
    return edges[np.diff(below, prepend=0) > 0].tolist()

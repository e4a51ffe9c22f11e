"""Which of a log's cases can be learnt from, and each one's events and label at its point."""

from dataclasses import replace

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.histories import elapsed
from latchhmm.reading.assembling import judging
from latchhmm.reading.assembling.cases import NothingLeftError
from latchhmm.reading.assembling.labels import Labels, coded_numbers
from latchhmm.reading.log import EventLog
from latchhmm.reading.options import LabelUse
from latchhmm.reading.question.futures import examples_at, is_followed
from latchhmm.reading.schema import POINTS
from latchhmm.words import Remarks, Tally, duration_text, flag, listed, quoted

_RUNNING, _UNLABELLED, _TOO_RECENT = "still running", "with no label", "too near the log's end"


class _Selection:
    """The cases that can still be learnt from, and why the last ones to go could not."""

    def __init__(self, n_cases: int, leaves_out: bool, remarks: Remarks) -> None:
        self.known, self.why = np.ones(n_cases, bool), ""
        self.leaves_out, self.remarks = leaves_out, remarks

    def drop(self, cases: np.ndarray, why: str) -> None:
        if count := int(np.sum(self.known & cases)):
            note = f"{why} left out" if self.leaves_out else why
            self.remarks.notes.append(Tally(count, "case", note))
            self.known[cases], self.why = False, why


def select_cases(
    log: EventLog, labels: Labels | None, use: LabelUse, remarks: Remarks
) -> tuple[EventLog, np.ndarray]:
    """The log with its labels, cut at any --at-* point, and which of its cases stay."""
    schema, endings = log.schema, log.endings
    assert endings is not None
    selection = _Selection(len(log), use in ("required", "optional", "scored"), remarks)
    running = np.isinf(endings.seconds)
    if schema.slower_than and labels is not None:
        running = running & (labels.coded.codes == ABSENT)
    # A horizon settles the earlier moments of a running case.
    has_horizon = schema.horizon is not None and log.times is not None
    if not has_horizon:
        selection.drop(running, _RUNNING)
    if schema.has_point:
        log, labels = _at_point(log, labels, use, selection)
    elif schema.remaining_time and use != "unused":
        lasts = judging.at_point(log.coded, schema, endings, log.period)[0]
        left = elapsed(lasts.now, endings.seconds)
        labels = Labels(coded_numbers(left), "remaining time")
    if schema.forecasts and not (schema.has_point or schema.cuts_streams):
        _count_cases(log, use, remarks)
    if labels is not None:
        is_unsettled = running & (not schema.has_point)
        is_unlabelled = (labels.coded.codes == ABSENT) & ~(is_unsettled & has_horizon)
        _drop_unlabelled(log, is_unlabelled, selection)
        has_label = selection.known
        if schema.end and not selection.leaves_out:
            has_label = has_label & ~is_unsettled
        log = _labelled(log, labels, np.where(has_label, labels.coded.codes, ABSENT))
    if selection.leaves_out and not selection.known.any():
        raise NothingLeftError(_why_none(log, selection.why))
    log = replace(log, endings=endings._replace(is_known=endings.is_known & selection.known))
    return log, selection.known | (use not in ("required", "optional"))


def _at_point(
    log: EventLog, labels: Labels | None, use: LabelUse, selection: _Selection
) -> tuple[EventLog, Labels | None]:
    schema = log.schema
    assert log.endings is not None
    moments, reached = judging.at_point(log.coded, schema, log.endings, log.period)
    point = next(flag(name) for name in POINTS if getattr(schema, name))
    if not selection.leaves_out and not reached.all():
        after = f"short of the model's {point}, and so judged on the events so far"
        selection.remarks.warnings.append(Tally(int(np.sum(~reached)), "case", after))
    selection.drop(~reached, f"never at the {point} point")
    if schema.forecasts and use != "unused":
        examples, is_fair = examples_at(moments, moments.case, log.histories(), schema)
        if moments.now is not None:
            selection.drop(~is_followed(moments.now, log.period, schema), _TOO_RECENT)
        selection.drop(~is_fair, "over too soon after that point")
        if schema.remaining_time:
            labels = Labels(coded_numbers(examples.targets), "remaining time")
        elif labels is not None:
            labels = labels._replace(coded=labels.coded._replace(codes=examples.targets))
    if schema.slower_than and labels is not None and moments.now is not None:
        assert log.starts is not None
        age = elapsed(log.starts[0], moments.now)
        selection.drop(age > schema.slower_than, "slow already")
    coded = log.coded.take(moments.case, moments.seen)
    return replace(log, coded=coded, times=coded.times), labels


def _count_cases(log: EventLog, use: LabelUse, remarks: Remarks) -> None:
    def note(cases: np.ndarray, text: str) -> None:
        if cases.any():
            remarks.notes.append(Tally(int(cases.sum()), "case", text))

    schema, is_open = log.schema, log.status == judging.OPEN
    if use == "unused":
        note(~is_open, "already over, and judged as just before")
    elif schema.horizon and log.times is not None:
        if schema.end:
            note(is_open, _RUNNING)
        is_recent = ~is_followed(judging.first_times(log.coded), log.period, schema)
        if use == "scored" and is_recent.all():
            raise NothingLeftError(f"no case has been followed for {duration_text(schema.horizon)}")
        note(is_recent, "too recent to learn from")


def _drop_unlabelled(log: EventLog, is_unlabelled: np.ndarray, selection: _Selection) -> None:
    rows = np.flatnonzero(selection.known & is_unlabelled)
    if len(rows) and selection.leaves_out:
        examples = f" ({listed((log.cases[i] for i in rows), 3)})"
        warning = Tally(len(rows), "case", f"{_UNLABELLED} left out", "", examples)
        selection.remarks.warnings.append(warning)
        selection.drop(is_unlabelled, _UNLABELLED)
    selection.known[rows] = False


def _why_none(log: EventLog, why: str) -> str:
    if why in (_RUNNING, _UNLABELLED):
        return "every case is still running or has no label: check --end and --outcome"
    reason, name = f"every case is left out, the last of them as {why}", log.schema.at_event
    if why == _TOO_RECENT and log.schema.horizon:
        return f"{reason}. Give a --within shorter than {duration_text(log.schema.horizon)}"
    if name is None or judging.are_named(log.coded.symbols, name, log.schema).any():
        return reason
    symbols = listed(log.coded.symbols)
    return f"{reason}. {quoted(name)} matches no event. The events are: {symbols}"


def _labelled(log: EventLog, labels: Labels, codes: np.ndarray) -> EventLog:
    values = [*labels.coded.values, None]
    per_case = [values[code] for code in codes.tolist()]
    positive = labels.positive
    if positive and not log.schema.recurring:  # There, a label is only the first of many outcomes.
        positive = [name for name in positive if name in per_case]
    return replace(log, labels=per_case, positive=positive, origin=labels.origin)

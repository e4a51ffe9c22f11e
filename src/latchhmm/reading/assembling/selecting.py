"""Which of a log's cases can be learnt from, and each one's events and label at its point."""

from dataclasses import replace

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.reading.assembling import judging
from latchhmm.reading.assembling.cases import NothingLeftError
from latchhmm.reading.assembling.labels import Labels, coded_numbers
from latchhmm.reading.log import EventLog
from latchhmm.reading.options import LabelUse
from latchhmm.reading.schema import POINTS
from latchhmm.words import Remarks, Tally, flag, listed, quoted


def select_cases(
    log: EventLog, labels: Labels | None, use: LabelUse, remarks: Remarks
) -> tuple[EventLog, np.ndarray]:
    """The log with its labels, cut at any --at-* point, and which of its cases stay."""
    schema, endings = log.schema, log.endings
    assert endings is not None
    leaves_out = use in ("required", "optional")
    moments, reached = judging.at_point(log.coded, schema, endings)
    if schema.remaining_time and use != "unused":
        labels = Labels(coded_numbers(judging.seconds_left(moments, endings)), "remaining time")
    known, why_none = np.ones(len(log), bool), ""

    def leave_out(cases: np.ndarray, why: str) -> None:
        nonlocal why_none
        if count := int(np.sum(known & cases)):
            remarks.notes.append(Tally(count, "case", why + " left out" * leaves_out))
            known[cases], why_none = False, why

    running = np.isinf(endings.seconds)
    if schema.slower_than and labels is not None:
        running = running & (labels.coded.codes == ABSENT)
    if not schema.within or schema.forecasts_streams:  # A horizon settles their earlier moments.
        leave_out(running, "still running")
    if use == "unused" and schema.forecasts and not (schema.has_point or schema.forecasts_streams):
        over = ~running if schema.end else endings.is_outcome
        if count := int(over.sum()):
            remarks.notes.append(Tally(count, "case", "already over, and judged as just before"))
    if schema.has_point:
        point = next(flag(name) for name in POINTS if getattr(schema, name))
        if not leaves_out and not reached.all():
            after = f"short of the model's {point}, and so judged on the events so far"
            remarks.warnings.append(Tally(int(np.sum(~reached)), "case", after))
        leave_out(~reached, f"never at the {point} point")
        if use != "unused":
            leave_out(~judging.sees_horizon(moments, schema, endings), "too near the log's end")
        if schema.slower_than and labels is not None and moments.now is not None:
            age = judging.elapsed(judging.first_times(log.coded), moments.now)
            leave_out(age > schema.slower_than, "slow already")
        coded = log.coded.take(moments.case, moments.seen)
        log = replace(log, coded=coded, times=coded.times)
    if labels is not None:
        codes = labels.coded.codes
        if schema.has_point and schema.within:
            codes = np.where(judging.outcome_comes(moments, schema, endings), codes, 0)
        if (unlabelled := known & (codes == ABSENT)).any() and leaves_out:
            examples = f" ({listed((log.cases[i] for i in np.flatnonzero(unlabelled)), 3)})"
            count = int(np.sum(unlabelled))
            remarks.warnings.append(Tally(count, "case", "with no label left out", "", examples))
            leave_out(unlabelled, "with no label")
        known &= ~unlabelled
        unsettled = running & (not leaves_out and not schema.has_point)
        log = _labelled(log, labels, np.where(known & ~unsettled, codes, ABSENT))
    if leaves_out and not known.any():
        raise NothingLeftError(
            "every case is still running or has no label: check --end and --outcome"
            if why_none in ("still running", "with no label")
            else f"every case is left out, the last of them as {why_none}{_hint(log)}"
        )
    log = replace(log, endings=endings._replace(is_known=endings.is_known & known))
    return log, known | (not leaves_out)


def _hint(log: EventLog) -> str:
    name = log.schema.at_event
    if name is None or judging.are_named(log.coded.symbols, name, log.schema).any():
        return ""
    return f". {quoted(name)} matches no event. The events are: {listed(log.coded.symbols)}"


def _labelled(log: EventLog, labels: Labels, codes: np.ndarray) -> EventLog:
    values = [*labels.coded.values, None]
    per_case = [values[code] for code in codes.tolist()]
    positive = labels.positive and [name for name in labels.positive if name in per_case]
    return replace(log, labels=per_case, positive=positive, origin=labels.origin)

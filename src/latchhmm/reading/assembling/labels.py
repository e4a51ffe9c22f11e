"""A label for each case: from a file, a column, its duration or the way that it ended."""

from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.histories import elapsed
from latchhmm.data.moments import LARGEST_TARGET
from latchhmm.errors import InputError
from latchhmm.reading.assembling.cases import Cut, Timeline, one_per_case
from latchhmm.reading.assembling.judging import Endings
from latchhmm.reading.assembling.sidefiles import conflict_warning, labels_from_file
from latchhmm.reading.decoding.coding import Coded
from latchhmm.reading.decoding.marks import OUTCOME, no_outcome
from latchhmm.reading.decoding.rows import Rows
from latchhmm.reading.options import Options
from latchhmm.words import Remarks, duration_text, listed, quoted

SLOW, FAST = "slow", "fast"
INCIDENT = "incident"


class Labels(NamedTuple):
    coded: Coded  # a code per case
    origin: str  # for the summary
    positive: list[Any] | None = None


def label_cases(
    rows: Rows, timeline: Timeline, cut: Cut, cases: list[str], options: Options, remarks: Remarks
) -> Labels | None:
    """From anything but a case's duration."""
    schema = rows.schema
    if options.labels is not None:
        return Labels(labels_from_file(options, schema, cases, remarks), "from --labels")
    column, name = rows.label, schema.label
    if rows.target is not None:
        column, name = coded_numbers(rows.target.values), schema.target
        if abs(largest := max(column.values, key=abs, default=0)) >= LARGEST_TARGET:
            raise InputError(
                f"column {quoted(name)} has {largest:g}, which is too large to predict"
            )
    if column is not None and column.values:
        codes, conflicts = one_per_case(timeline, column.codes, last=True)
        if len(conflicts):
            where = f"column {quoted(name)}"
            remarks.warnings.append(conflict_warning([cases[i] for i in conflicts], where))
        return Labels(Coded(column.values, codes), quoted(name))
    if column is not None and options.settings.keys() & {"label", "target"}:
        lack = "is empty" if rows.target is None else "has no numbers"
        remarks.warnings.append(f"column {quoted(name)} {lack}, so there are no labels")
    outcomes = [*schema.outcome] if options.incidents is None else [*schema.outcome, INCIDENT]
    if outcomes and not (schema.slower_than or schema.is_number):
        codes = np.maximum(cut.ending - OUTCOME + 1, 0).astype(np.int32)
        names = [no_outcome(outcomes), *outcomes]
        return Labels(Coded(names, codes), f"by outcome {listed(outcomes)}", outcomes)
    return None


def label_durations(starts: np.ndarray, endings: Endings, limit: float, as_of: float) -> Labels:
    """A case that is still running is slow once it is as old as the limit."""
    codes = (elapsed(starts, endings.seconds) > limit).astype(np.int32)
    codes[np.isinf(endings.seconds) & (elapsed(starts, as_of) < limit)] = ABSENT
    return Labels(Coded([FAST, SLOW], codes), f"slower than {duration_text(limit)}", [SLOW])


def coded_numbers(numbers: np.ndarray) -> Coded:
    values = np.unique(numbers[np.isfinite(numbers)])
    codes = np.where(np.isfinite(numbers), np.searchsorted(values, numbers), ABSENT)
    return Coded(values.tolist(), codes.astype(np.int32))

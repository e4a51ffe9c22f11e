"""A label for each case: from a file, a column, its duration or the way that it ended."""

from typing import Any, NamedTuple

import numpy as np

from latchhmm.reading.cases import Cut, Timeline, one_per_case
from latchhmm.reading.coding import Coded
from latchhmm.reading.marks import OUTCOME
from latchhmm.reading.options import Options
from latchhmm.reading.rows import Rows
from latchhmm.reading.sidefiles import conflict_warning, labels_from_file
from latchhmm.words import Remarks, duration_text, listed, quoted

SLOW, FAST = "slow", "fast"
INCIDENT = "incident"
OTHER = "other"


class Labels(NamedTuple):
    coded: Coded  # a code per case
    origin: str  # for the summary
    positive: list[Any] | None = None


def label_cases(
    rows: Rows, timeline: Timeline, cut: Cut, cases: list[str], options: Options, remarks: Remarks
) -> Labels | None:
    schema = rows.schema
    if options.labels is not None:
        return Labels(labels_from_file(options, schema, cases, remarks), "from --labels")
    if rows.label is not None and rows.label.values:
        codes, conflicts = one_per_case(timeline, rows.label.codes, last=True)
        if len(conflicts):
            where = f"column {quoted(schema.label)}"
            remarks.warnings.append(conflict_warning([cases[i] for i in conflicts], where))
        return Labels(Coded(rows.label.values, codes), quoted(schema.label))
    if rows.label is not None and "label" in options.settings:
        remarks.warnings.append(f"column {quoted(schema.label)} is empty, so there are no labels")
    if schema.slower_than is not None and timeline.seconds is not None:
        durations = timeline.seconds[cut.lasts] - timeline.seconds[timeline.firsts]
        codes = (durations.round(6) > schema.slower_than).astype(np.int32)
        origin = f"slower than {duration_text(schema.slower_than)}"
        return Labels(Coded([FAST, SLOW], codes), origin, [SLOW])
    outcomes = [*schema.outcome, *[INCIDENT] * (options.incidents is not None)]
    if outcomes:
        other = OTHER if OTHER not in outcomes else f"not {OTHER}"
        codes = np.maximum(cut.ending - OUTCOME + 1, 0).astype(np.int32)
        return Labels(Coded([other, *outcomes], codes), f"by outcome {listed(outcomes)}", outcomes)
    return None

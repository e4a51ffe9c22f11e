"""How long before the end of a whole case a rule's first event comes."""

from typing import NamedTuple

import numpy as np

from latchhmm.forecast.evidence.holding import holding
from latchhmm.forecast.explain.findings import Finding
from latchhmm.latches.blocks.matching import Matcher
from latchhmm.latches.language.conditions import Codes, Occurrence, Occurs
from latchhmm.report.plots import unit_for
from latchhmm.report.study import Study

_MOST_TRIED = 5


class Gaps(NamedTuple):
    number: int  # of the rule
    trigger: Codes
    label: int | None  # the class that the cases have, if the log says
    events: np.ndarray  # after the trigger, for each case
    times: np.ndarray | None  # in `unit`
    unit: str


def gaps_of(study: Study) -> Gaps | None:
    """For the first rule that an event sets off, in the cases that bear it out."""
    if study.explainer.evidence.question.judged != "end" or study.findings.is_number:
        return None
    for number, finding in enumerate(study.findings.shown[:_MOST_TRIED], 1):
        if (trigger := _trigger(finding)) and (gaps := _measure(study, number, trigger)):
            return gaps
    return None


def _trigger(finding: Finding) -> Codes:
    tests = [test for tests in finding.description[0] for test in tests]
    firsts = [test.occurrence.chain[0] for test in tests if isinstance(test, Occurs) and test.holds]
    return tuple(sorted({code for moment in firsts for code in moment.events}))


def _measure(study: Study, number: int, trigger: Codes) -> Gaps | None:
    finding, log = study.findings.all[number - 1], study.log
    chosen, label = (
        holding(study.explainer.rule_model, [finding.selector], study.sample.moments)[0],
        None,
    )
    borne_out = chosen & (study.sample.targets == finding.label) & study.has_labels
    if 2 * borne_out.sum() > chosen.sum():
        chosen, label = borne_out, finding.label
    rows = study.sample.groups[chosen]
    known = study.sample.events.take(np.flatnonzero(chosen))
    first = Matcher(known).when(Occurrence(trigger))
    has_one = first >= 0
    if not has_one.any():
        return None
    events = (known.offsets[1:] - 1 - first)[has_one]
    if not np.median(events):  # The trigger is the last event, so there is nothing to draw.
        return None
    if log.times is None:
        return Gaps(number, trigger, label, events, None, "")
    last = log.coded.offsets[rows[has_one] + 1] - 1
    times = log.times[last] - log.times[last - events]
    times = times[~np.isnan(times)]
    unit, size = "units of time", 1.0
    if log.is_dated and len(times):
        unit, size = unit_for(float(np.quantile(times, 0.75)))
    return Gaps(number, trigger, label, events, times / size if len(times) else None, unit)

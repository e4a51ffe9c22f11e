"""Events that announce the outcome, but too late to warn of it."""

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.data.question import Question
from latchhmm.data.symbols import Symbol
from latchhmm.forecast.evidence.rates import Size, median
from latchhmm.latches.language.quantities import rough_duration
from latchhmm.stored import Count, Record
from latchhmm.words import counted, percent, spelled_out

_SHARE_OF_HORIZON, _LONGEST = 0.01, 60.0  # seconds: nobody acts on a shorter warning
_TIE = 1e-4  # seconds, so that an outcome at the same time counts as the next
_FEWEST = 8  # outcomes
_LEAST_PRECISION, _LEAST_RECALL = 0.3, 0.2
_MOST_NAMED = 4


class LateSign(Record):
    event: str
    seconds_ahead: Size  # the median
    outcomes: Count  # that it came before
    share: Size  # of all the outcomes

    def __str__(self) -> str:
        when = "is recorded together with"
        if self.seconds_ahead >= 0.5:
            when = f"comes typically {rough_duration(self.seconds_ahead)} before"
        which = f"{counted(self.outcomes, 'outcome')} ({percent(self.share)} of all)"
        return f"Too late to warn: `{spelled_out(self.event)}` {when} {which}."


def too_late(question: Question) -> float:
    """The seconds of warning that are of no use."""
    return min(_SHARE_OF_HORIZON * (question.horizon or 0.0), _LONGEST)


def name_of(symbol: Symbol) -> str:
    """As the flags take it."""
    return "+".join(map(str, symbol)) if isinstance(symbol, tuple) else str(symbol)


def is_outcome(symbol: Symbol, question: Question) -> bool:
    """Whether it is an outcome that recurs, and so is an input too."""
    return any(outcome in name_of(symbol) for outcome in question.outcomes) and question.recurs


def late_signs(examples: Examples) -> list[LateSign]:
    """From all of the log's events, since no moment that the outcome follows at once is kept."""
    histories, question = examples.histories, examples.question
    if histories is None or histories.events.times is None or not examples.classes:
        return []
    events, outcomes = histories.events, histories.outcomes
    if not len(outcomes.subject):
        return []
    subject, just_before = histories.subject[events.owners], histories.events.times - _TIE
    which, left, _ = outcomes.around(subject, just_before)
    own = [code for code, symbol in enumerate(events.symbols) if is_outcome(symbol, question)]
    is_late = (left <= too_late(question) + _TIE) & ~np.isin(events.codes, own)
    totals = np.bincount(events.codes + 1)
    counts = np.bincount(events.codes[is_late] + 1, minlength=len(totals))
    is_sign = (counts >= _FEWEST) & (counts >= _LEAST_PRECISION * totals)
    starts_incident = outcomes.starts_incident(question.burst)
    signs = []
    for code in np.flatnonzero(is_sign[1:]).tolist():
        rows = np.flatnonzero(is_late & (events.codes == code))
        rows = rows[starts_incident[which[rows]]]  # The rest of a burst is no new outcome.
        n_outcomes = len(np.unique(which[rows]))
        share = n_outcomes / int(starts_incident.sum())
        if n_outcomes >= _FEWEST and share >= _LEAST_RECALL:
            ahead = round(median(np.maximum(left[rows] - _TIE, 0)) or 0.0, 3)
            signs.append(LateSign(name_of(events.symbols[code]), ahead, n_outcomes, share))
    return sorted(signs, key=lambda sign: (-sign.outcomes, -sign.seconds_ahead))[:_MOST_NAMED]

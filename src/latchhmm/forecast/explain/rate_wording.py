"""A finding's figures in English."""

import numpy as np

from latchhmm.data.question import Question
from latchhmm.forecast.evidence.late import too_late
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.forecast.explain.findings import Finding
from latchhmm.latches.language.quantities import rough_amount, rough_duration
from latchhmm.words import counted, percent

_ALIKE = 2.5  # a factor


class RateWords:
    """The parts of "fraud in 95% of 86 cases (89% to 98%; 8.9% overall)", which `str` gives."""

    def __init__(self, finding: Finding, rate: Rate, n_cases: float | None = None) -> None:
        """Where most of `n_cases` have the rule, the overall rate hides how the others differ."""
        question, is_share = finding.explainer.evidence.question, rate.squares is None

        def say(value: float) -> str:
            return percent(value) if is_share else rough_amount(value, question.is_duration, 3)

        self.rate, self.share = rate, say(rate.share or 0.0)
        self.cases = counted(round(rate.cases), noun_of(question))
        if finding.is_approximate and finding.surrogate is None and finding.support is None:
            self.cases = f"about {self.cases}"
        if is_share:
            self.headline = f"{finding.explainer.names.label(finding.label)} in {self.share}"
            self.seen = f"{self.headline} of {self.cases}"
        else:
            self.headline = f"{self.share} on average"
            self.seen = f"{self.headline} in {self.cases}"
        self.interval = " to ".join(map(say, rate.interval))
        peers = {"every step": "at that stage", "stream": "when as busy"}
        self.usual = f"{say(rate.usual)} {peers.get(question.judged, 'overall')}"
        if n_cases and is_share and not question.has_stage and 2 * rate.cases > n_cases:
            others = rate.others(n_cases).share
            self.usual += "" if others is None else f", {say(others)} in the others"
        self.warning = warning_words(rate, question) if finding.raises else ""

    def __str__(self) -> str:
        text = f"{self.seen} ({self.interval}; {self.usual})"
        return f"{text}, {self.warning}" if self.warning else text


def noun_of(question: Question) -> str:
    return "occasion" if question.judged == "stream" or question.recurs else "case"


def warning_words(rate: Rate, question: Question) -> str:
    if rate.seconds_ahead is not None:
        if not rate.seconds_ahead:
            return "typically with no warning"
        ahead = f"typically {rough_duration(rate.seconds_ahead)} ahead"
        return f"{ahead}: too late to warn" if rate.seconds_ahead <= too_late(question) else ahead
    if rate.steps_ahead is not None:
        return f"typically {counted(round(rate.steps_ahead), 'event')} ahead"
    return ""


def effect_words(finding: Finding) -> str:
    """What the model makes of it."""
    explainer = finding.explainer
    label = explainer.names.label(finding.label)
    if explainer.is_table:
        return f"{label} {percent(finding.values[finding.label])}"
    if len(finding.values) > 1:
        return f"the odds of {label} {odds_words(finding.effect)}"
    size = rough_amount(abs(finding.effect), explainer.evidence.question.is_duration)
    return f"{'adds' if finding.effect >= 0 else 'subtracts'} {size}"


def looks_like_gap(finding: Finding, rate: Rate, n_cases: float) -> bool:
    """Whether a rule's effect on a number is about what its mean suggests. Other rules that hold
    with it can make the two differ, which would read as a contradiction."""
    gap, rest = abs((rate.share or 0.0) - rate.usual), max(1 - rate.cases / n_cases, 0.1)
    return gap / _ALIKE <= abs(finding.effect) <= _ALIKE * gap / rest


def odds_words(log_odds: float) -> str:
    factor = np.exp(min(abs(log_odds), 20))
    size = f"{factor:,.{0 if factor >= 10 else 1 if factor >= 1.2 else 2}f}"
    size = "under 1.01" if size == "1.00" else size
    size = "over a million" if factor > 1e6 else size
    return f"{'multiplied' if log_odds >= 0 else 'divided'} by {size}"

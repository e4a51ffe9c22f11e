"""How a new log differs from the one that a model learnt from: as a whole, and rule by rule."""

from typing import Any, NamedTuple, Self

import numpy as np

from latchhmm.forecast.evidence.performance import Figures, Performance
from latchhmm.forecast.evidence.quality import Calibration, whole_if_possible
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.forecast.evidence.significance import Estimate, holm, p_higher
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding, Findings
from latchhmm.forecast.explain.rate_wording import RateWords, noun_of
from latchhmm.forecast.explain.rules import condition_words
from latchhmm.latches.language.quantities import rough_amount
from latchhmm.words import counted, joined, percent, unmarked

_RAREST = 1e-4
_SLACK = 1.3  # One change of the odds moves a mixed group of cases less than a uniform one.


class Change(NamedTuple):
    """With labels, the shares are of the rule's cases that have its class, or their means.
    Without, they are of the log's cases in which it holds."""

    finding: Finding
    number: int  # of the rule, from 1
    rate: Rate  # in this log
    old: Estimate | None
    new: Estimate | None
    has_labels: bool
    drifted: bool = False

    def to_json(self) -> dict[str, Any]:
        return {
            "text": unmarked(condition_words(self.finding)),
            "rule": self.number,
            "cases": whole_if_possible(self.rate.cases),
            "share": None if self.new is None else self.new.mean,
            "stored_share": None if self.old is None else self.old.mean,
            "drifted": self.drifted,
        }

    def words(self) -> tuple[str, str]:
        """For now, and for then."""
        noun = noun_of(self.finding.explainer.evidence.question)

        def say(rate: Rate | None, sample: Estimate | None) -> str:
            if rate is None or sample is None:
                return f"no such {noun}"
            if self.has_labels:
                return RateWords(self.finding, rate).seen
            whole = "cases" if noun == "case" else "moments"
            return f"{counted(round(rate.cases), noun)}, {percent(sample.mean)} of the {whole}"

        return say(self.rate, self.new), say(self.finding.rate, self.old)


def changes(
    findings: Findings, rates: list[Rate], n_cases: float, has_labels: bool
) -> list[Change]:
    """For each of `findings.all` and its new rate. Those that drifted come first."""
    evidence = findings.explainer.evidence
    found, p_values = [], {}
    for i, (finding, rate) in enumerate(zip(findings.all, rates, strict=True)):
        old = _sample(finding.rate, evidence.n_cases, has_labels)
        new = _sample(rate, n_cases, has_labels)
        found.append(change := Change(finding, i + 1, rate, old, new, has_labels))
        if not (old and new and finding.rate and _is_comparable(change)):
            continue
        if has_labels:
            totals = None if evidence.question.has_stage else (evidence.n_cases, n_cases)
            p_values[i] = _p_of_rate(finding.rate, rate, totals)
        else:
            p_values[i] = _p_differs(old, new)
    for i, drifted in zip(p_values, holm(np.array([*p_values.values()])).tolist(), strict=True):
        found[i] = found[i]._replace(drifted=drifted)
    return sorted(found, key=lambda change: not change.drifted)


def _sample(rate: Rate | None, everywhere: float, has_labels: bool) -> Estimate | None:
    if rate is None or not everywhere:
        return None
    if has_labels:
        return None if rate.share is None else rate.sample
    independence = rate.cases / rate.clumping if rate.clumping else 1.0
    size = everywhere * min(independence, 1 / rate.crowding)
    return Estimate(min(rate.cases / everywhere, 1.0), size)


def _p_differs(one: Estimate, other: Estimate) -> float:
    return 2 * min(p_higher(one, other), p_higher(other, one))


def _p_of_rate(old: Rate, new: Rate, totals: tuple[float, float] | None) -> float:
    """Two-sided. A rule has changed only if its rate has neither stayed where it was, nor moved as
    that of the other cases has. `totals` are all the old and the new cases, if each counts once."""
    before, after = old.sample, new.sample
    # What luck may have added to the old rate is not held against the new one.
    low, high = before.interval_at(abs(old.luck)) if old.luck else (before.mean, before.mean)
    stayed = sorted([before.mean, low if old.luck > 0 else high])
    if totals is None:
        others = [Estimate(old.usual, np.inf), Estimate(new.usual, np.inf)]
    else:
        others = [_of_others(old, totals[0]), _of_others(new, totals[1])]
    means = list(stayed)
    for start in stayed:
        shifted = start + others[1].mean - others[0].mean
        for end in shifted, _scaled(start, others, old, new):
            means.append(start + _SLACK * (end - start))
    nearest = float(np.clip(after.mean, min(means), max(means)))
    if not stayed[0] <= nearest <= stayed[1]:  # The move is only known so well.
        unsure = sum(1 / max(one.size, 1.0) for one in others)
        before = before._replace(size=1 / (1 / before.size + unsure))
    return _p_differs(before._replace(mean=nearest), after)


def _of_others(rate: Rate, n_cases: float) -> Estimate:
    size = n_cases - rate.cases
    if size < 1:
        return Estimate(rate.usual, n_cases)
    return Estimate((rate.usual * n_cases - rate.total) / size, size)


def _scaled(mean: float, others: list[Estimate], old: Rate, new: Rate) -> float:
    """Where it would be, had its odds or its number changed by the same factor as the others'."""
    before, after = others[0].mean, others[1].mean
    if old.squares is not None:
        return mean * after / before if before * after > 0 else mean
    shares = np.clip([mean, before, after, old.usual, new.usual], _RAREST, 1 - _RAREST)
    own, *logits = np.log(shares / (1 - shares))
    # Where the others seldom have the outcome, their odds can change vastly and mean little.
    most = 2 * abs(logits[3] - logits[2])
    return float(1 / (1 + np.exp(-own - np.clip(logits[1] - logits[0], -most, most))))


def _is_comparable(change: Change) -> bool:
    finding = change.finding
    if not change.has_labels and finding.explainer.evidence.question.judged == "every step":
        return False  # Cases with no label are unfinished, and fewer rules have held in them yet.
    if finding.support is None:
        return not finding.is_approximate or finding.surrogate is not None
    return finding.support.is_proposed  # Otherwise luck has an unknown part in its old rate.


def verdict(found: list[Change]) -> str:
    """One sentence on them all."""
    n_drifted = sum(change.drifted for change in found)
    if not any(change.old and change.new and _is_comparable(change) for change in found):
        return "This log cannot show whether any rule has changed."
    beyond = "beyond that" if found[0].has_labels else "by more than chance"
    if n_drifted > 1:
        what = "their rates" if found[0].has_labels else "how often they hold"
        return f"{n_drifted:,} rules have changed {what} {beyond}."
    what = "its rate" if found[0].has_labels else "how often it holds"
    return f"{'1 rule' if n_drifted else 'No rule'} has changed {what} {beyond}."


class Level(NamedTuple):
    """How common the classes of interest are, or a number's mean, and what the model expects."""

    seen: float
    expected: float
    gap: float | None = None  # the mean miss of the probabilities, over tenths of their scale

    @classmethod
    def of(cls, figures: Figures | None, bins: Calibration | None, n_classes: int) -> Self | None:
        """`bins` count each moment once for each of the `n_classes` of interest."""
        if bins is not None and len(bins.cases):
            terms = [bins.observed, bins.predicted, abs(bins.observed - bins.predicted)]
            seen, expected, gap = np.average(terms, axis=1, weights=bins.cases).tolist()
            return cls(seen * n_classes, expected * n_classes, gap)
        if figures is None or "mean" not in figures:
            return None
        return cls(figures["mean"], figures["mean_prediction"])


class Movement(NamedTuple):
    """Of the whole log, since the fit's held-out cases."""

    explainer: Explainer
    old: Level | None
    new: Level

    @classmethod
    def of(cls, explainer: Explainer, performance: Performance) -> Self | None:
        evidence, quality = explainer.evidence, performance.quality
        n_classes = len(evidence.positive)
        stored = Calibration(*np.transpose(evidence.calibration)) if evidence.calibration else None
        bins = None if quality is None else quality.calibration(evidence.positive)
        new = Level.of(performance.to_json(), bins, n_classes)
        if new is None or (quality is not None and n_classes == len(quality.confusion)):
            return None
        return cls(explainer, Level.of(evidence.quality, stored, n_classes), new)

    def to_json(self) -> dict[str, Any]:
        return {"now": self.new._asdict(), "fitted": self.old and self.old._asdict()}

    def sentences(self) -> list[str]:
        evidence, new, old = self.explainer.evidence, self.new, self.old

        def say(value: float) -> str:
            if new.gap is None:
                return rough_amount(value, evidence.question.is_duration, 3)
            return percent(value)

        subject = "The mean"
        if new.gap is not None:
            labels = [self.explainer.names.label(y) for y in evidence.positive]
            subject = f"The rate of {joined(labels, 'or') if len(labels) < 5 else 'the outcomes'}"
        rate = f"{subject} is {say(new.seen)} here"
        calibration = f"The model expects {say(new.expected)}"
        if new.gap is not None:
            calibration += f", and its probabilities are typically {100 * new.gap:.1f} points off"
        if old is None:
            return [f"{rate}.", f"{calibration}."]
        then = say(old.expected) if old.gap is None else f"{100 * old.gap:.1f}"
        where = "in the fit's held-out cases" if evidence.held_out else "when fitted"
        return [f"{rate}, and was {say(old.seen)} {where}.", f"{calibration} ({then} then)."]

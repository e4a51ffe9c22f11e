"""Whether a model's rules are still as true in a new log as they were when it was fitted."""

from typing import Any, NamedTuple

import numpy as np

from latchhmm.forecast.evidence.quality import whole_if_possible
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.forecast.evidence.significance import Sample, holm, p_higher
from latchhmm.forecast.explain.findings import Finding, Findings
from latchhmm.forecast.explain.rate_wording import RateWords, noun_of
from latchhmm.forecast.explain.rules import condition_words
from latchhmm.words import counted, percent, unmarked


class Change(NamedTuple):
    """With labels, the shares are of the rule's cases that have its class, or their means.
    Without, they are of the log's cases in which it holds."""

    finding: Finding
    number: int  # of the rule, from 1
    rate: Rate  # in this log
    old: Sample | None
    new: Sample | None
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

        def say(rate: Rate | None, sample: Sample | None) -> str:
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
    n_stored = findings.explainer.evidence.n_cases

    def sample(rate: Rate | None, everywhere: float) -> Sample | None:
        if rate is None or not everywhere:
            return None
        if has_labels:
            return None if rate.share is None else rate.sample
        independence = rate.cases / rate.clumping if rate.clumping else 1.0
        return Sample(min(rate.cases / everywhere, 1.0), everywhere * independence)

    found = [
        Change(
            one,
            i,
            rate,
            sample(one.rate, n_stored),
            sample(rate, n_cases),
            has_labels,
        )
        for i, (one, rate) in enumerate(zip(findings.all, rates, strict=True), 1)
    ]
    p_values = {
        i: 2 * min(p_higher(change.old, change.new), p_higher(change.new, change.old))
        for i, change in enumerate(found)
        if change.old and change.new and _is_comparable(change)
    }
    for i, drifted in zip(p_values, holm(np.array([*p_values.values()])).tolist(), strict=True):
        found[i] = found[i]._replace(drifted=drifted)
    return sorted(found, key=lambda change: not change.drifted)


def _is_comparable(change: Change) -> bool:
    finding = change.finding
    if not change.has_labels and finding.explainer.evidence.question.judged == "every step":
        return False  # Cases with no label are unfinished, and fewer rules have held in them yet.
    if finding.support is None:
        return not finding.is_approximate or finding.surrogate is not None
    return finding.support.is_proposed  # Otherwise its old cases helped to choose it.


def verdict(found: list[Change]) -> str:
    """One sentence on them all."""
    n_drifted = sum(change.drifted for change in found)
    if not any(change.old and change.new and _is_comparable(change) for change in found):
        return "This log cannot show whether any rule has changed."
    what = "its rate" if found[0].has_labels else "how often it holds"
    if not n_drifted:
        return f"No rule has changed {what} by more than chance."
    if n_drifted == 1:
        return f"1 rule has changed {what} by more than chance."
    what = "their rates" if found[0].has_labels else "how often they hold"
    return f"{n_drifted:,} rules have changed {what} by more than chance."

"""Examples with a known truth, and rule models to measure on them."""

import numpy as np

from latchhmm.data.events import Events, offsets_of
from latchhmm.data.moments import Examples, Moments
from latchhmm.data.question import Question
from latchhmm.forecast.evidence.gathering import Models, gather_evidence
from latchhmm.forecast.evidence.search import Finder
from latchhmm.hmm.outputs import AdditiveOutput, NumberOutput
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison, Event

SYMBOLS = tuple("ABCDEF")
CLASSES = "fine", "fraud"
FORECAST = Question("every step", is_forecast=True)


def occurs(*names, times=1):
    """With no names, a rule of the stage."""
    latch = Latch(Event(events=tuple(map(SYMBOLS.index, names))))
    return Rule((Test(latch, Comparison(">=", float(times))),))


def model_of(rules, weights, bias=-1.0, classes=CLASSES):
    scores = np.array([bias, *weights])[:, None]
    if not classes:
        return RuleModel(
            SYMBOLS, ("prediction",), (), NumberOutput(scores[:1], scores[None, 1:]), (*rules,)
        )
    scores = np.hstack([0 * scores, scores])
    return RuleModel(SYMBOLS, classes, (), AdditiveOutput(scores[:1], scores[None, 1:]), (*rules,))


def events_of(rng, lengths, chances=None):
    """An event a minute."""
    offsets = offsets_of(np.asarray(lengths))
    codes = rng.choice(len(SYMBOLS), offsets[-1], p=chances).astype(np.int32)
    return Events(SYMBOLS, codes, offsets, 60.0 * np.arange(offsets[-1]))


def has(events, name):
    return np.array([name in case for case in events])


def whole_cases(rng, n, risk, chances=None):
    """`risk(events)` is each case's chance of fraud."""
    events = events_of(rng, np.full(n, 4), chances)
    return Examples.of_cases(events, (rng.random(n) < risk(events)).astype(int), CLASSES)


def forecast(events, is_outcome):
    """Every step of cases that an outcome, or an ending, cut a minute after their last event."""
    moments = Moments.at_every_step(events)
    comes, left = is_outcome[moments.case], events.lengths[moments.case] - moments.seen
    return Examples(
        moments,
        comes.astype(int),
        CLASSES,
        np.ones(len(moments)),
        moments.case,
        FORECAST,
        np.where(comes, 60.0 * (left + 1), np.nan),
        np.where(comes, left, -1),
        np.where(comes, moments.case, -1),
    )


def evidence_of(model, trained, held_out, n_proposed=None, baseline=None):
    """The model's own rules are tested and counted on the examples `trained` on."""
    baseline = baseline or model_of([], [], model.output.bias[0, -1], trained.classes)
    n_proposed = len(model.rules) if n_proposed is None else n_proposed
    models = Models(model, model, baseline, n_proposed)
    return gather_evidence(models, Finder(trained, None), trained, held_out)

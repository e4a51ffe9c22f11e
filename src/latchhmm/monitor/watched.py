"""What a monitor needs to know of a classifier, from the estimator or straight from its file."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from latchhmm import model_file
from latchhmm.errors import InputError
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.latches.model import RuleModel
from latchhmm.latches.triggers import Value
from latchhmm.monitor.online import Policy
from latchhmm.monitor.rows import Rows
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.words import listed, quoted

_SLACK = 1e-6  # far more than running sums are rounded by


@dataclass(frozen=True)
class Watched:
    model: RuleModel
    schema: LogSchema
    evidence: dict[str, Any] | None
    is_early: bool

    @classmethod
    def of(cls, source: Any, like: EventLog | None) -> Self:
        if isinstance(source, str | os.PathLike):
            _, settings, model, _, reading, evidence = model_file.read(source)
        elif hasattr(source, "model_"):
            model, reading, evidence = source.model_, source.reading_, source.evidence_
            settings = vars(source)
        else:
            raise InputError(
                f"a monitor needs a fitted classifier or its file, not {quoted(source)}"
            )
        if not isinstance(model, RuleModel):
            raise InputError(
                "this model has an output at every step. A monitor needs one that labels cases"
            )
        if model.output.is_number:
            raise InputError(
                "this model predicts a number, and a monitor alerts on a class. To be warned of "
                "cases that will take long, fit with --slower-than and --early"
            )
        if like is not None and not isinstance(like, EventLog):
            raise InputError(f"like must be an EventLog, not {type(like).__name__}")
        schema = LogSchema.from_json(reading or {})
        if like is not None:  # The log may ask for a forecast that the model never learnt.
            is_asked = schema.forecasts or like.schema.has_point
            schema = like.schema if is_asked else replace(like.schema, forecasts=False, within=None)
        return cls(model, schema, evidence, bool(settings.get("early")))

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.model, self._typical if self.schema.question.has_stage else None)

    @cached_property
    def _typical(self) -> np.ndarray:
        """(features,): the mean of each in training, or failing that its value before any event."""
        if (counts := Evidence.of(self.model, self.evidence).trained) is None:
            return Rows(self.model).fresh_features[0]
        return counts.states.sum(axis=1) / counts.classes.sum()

    def _at_start(self) -> np.ndarray:
        """(classes,): the forecast for a case to which nothing has happened. What any first event
        would tell, such as a customer's region, is taken to be typical."""
        features = self.rows.fresh_features
        for f, rule in enumerate(self.model.rules, self.model.first_state[-1]):
            if any(isinstance(t.latch.set_by, Value) and not t.latch.events for t in rule.tests):
                features[0, f] = self._typical[f]
        return self.model.output.read(features)[0]

    def policy(
        self, threshold: float, positive: Any, max_cases: int, idle: float, lateness: float
    ) -> Policy:
        schema, output, never = self.schema, self.model.output, math.inf
        is_endless = schema.forecasts_streams
        is_additive, has_stage = isinstance(output, AdditiveOutput), schema.question.has_stage
        at_start = self._at_start() if has_stage else np.zeros(len(self.model.output_symbols))
        least = np.maximum(at_start, threshold) * (1 - _SLACK) * is_additive
        with np.errstate(divide="ignore"):
            bars = np.log(least / (1 - least))
        return Policy(
            threshold,
            self._positions(positive),
            at_start,
            bars,
            is_additive=is_additive,
            max_cases=min(max_cases, 2**53),
            lateness=lateness,
            silence=float(min(idle, schema.gap or never)),
            window=never if is_endless else float(schema.window or never),
            is_stream=schema.cuts_streams,
            horizon=float(schema.horizon or never) if is_endless else never,
            point=float(schema.at_step or 1) if schema.has_point else never,
            at_age=float(schema.at_age or never),
        )

    def meaning(self, policy: Policy) -> str:
        question, model = self.schema.question, self.model
        if question.judged == "end" and self.is_early:
            return "This model was trained for early warning: it forecasts how a case will end."
        if question.judged == "end":
            cure = "it again" if self.schema.asks_outcome else "with --early"
            return (
                'This model was not trained for early warning, so a probability means "if the case '
                f'ended now". To forecast how a running case will end, fit {cure}.'
            )
        asked = f"This model answers the question: {question.sentence}"
        if not question.has_stage:
            return asked
        if model.knows_only_stage:
            stage = (
                "how busy the log is" if question.judged == "stream" else "how far a case has got"
            )
            return f"{asked} It has found nothing but {stage}, so it never alerts."
        y = policy.positive[policy.at_start[policy.positive].argmax()]
        if (start := policy.at_start[y]) < policy.threshold:
            return asked
        return (
            f"{asked} A case starts at {start:.0%} for {quoted(model.output_symbols[y])}"
            ", which reaches --threshold, so a case alerts only once its events raise that."
        )

    def _positions(self, positive: Any) -> np.ndarray:
        """Of the classes that are named, or else of the model's own classes of interest."""
        if positive is None:
            return np.array(Evidence.of(self.model, self.evidence).positive, np.int64)
        classes = self.model.output_symbols
        own = {symbol: position for position, symbol in enumerate(classes)}
        known = {form(symbol): at for form in (str, spelt) for symbol, at in own.items()} | own
        is_several = isinstance(positive, list | set | np.ndarray) or (
            isinstance(positive, tuple) and positive not in known
        )
        names = list(positive) if is_several else [positive]
        if unknown := [name for name in names or [positive] if not _is_in(name, known)]:
            raise InputError(
                f"--positive {quoted(unknown[0])} is not a class. "
                f"The classes are: {listed(classes)}"
            )
        return np.unique([known[name] for name in names]).astype(np.int64)


def spelt(symbol: Any) -> Any:
    return tuple(map(spelt, symbol)) if isinstance(symbol, tuple) else as_text(symbol)


def _is_in(name: Any, known: dict[Any, int]) -> bool:
    try:
        return name in known
    except TypeError:
        return False

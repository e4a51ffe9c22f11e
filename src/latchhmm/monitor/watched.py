"""What a monitor needs to know of a model, from the estimator or straight from its file."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from latchhmm import model_file
from latchhmm.errors import InputError
from latchhmm.forecast.alerting.episodes import DEFAULT_THRESHOLD, Policy
from latchhmm.forecast.alerting.rows import CaseRows
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.forecast.explain.reasons import Reasons
from latchhmm.latches.model import RuleModel
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.words import listed, quoted

if TYPE_CHECKING:
    from latchhmm.discover.watching import Watchable

Describe = Callable[[list[str], np.ndarray, np.ndarray, np.ndarray], list[dict[str, Any]]]
"""From some cases' names, features, classes and what their latches hold, to their alerts."""


@dataclass(frozen=True)
class Watched:
    """A classifier."""

    model: RuleModel
    schema: LogSchema
    evidence: dict[str, Any] | None = None
    is_early: bool = False

    @staticmethod
    def of(source: Any, like: EventLog | None) -> "Watched":
        if isinstance(source, str | os.PathLike):
            saved = model_file.read(source)
            if saved.is_detector:
                return WatchedDetector.given(saved, saved.reading)
            _, settings, model, _, reading, evidence = saved
        elif hasattr(source, "detector_"):
            return WatchedDetector.given(source, source.reading_)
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
        return Watched(model, schema, evidence, bool(settings.get("early")))

    @cached_property
    def rows(self) -> CaseRows:
        counts = Evidence.of(self.model, self.evidence).trained
        typical = None if counts is None else counts.typical
        return CaseRows(self.model, self.schema.question, typical)

    def policy(
        self, threshold: float, positive: Any, idle: float, max_cases: int, tells_ends: bool
    ) -> Policy:
        schema, never = self.schema, math.inf
        policy = Policy.of(
            self.rows, schema.question, self._positions(positive), np.array([threshold])
        )
        return policy._replace(
            tells_ends=tells_ends,
            point=float(schema.at_step or policy.point),
            silence=float(min(idle, schema.gap or never)),
            window=never if schema.forecasts_streams else float(schema.window or never),
            is_stream=schema.cuts_streams,
            max_cases=min(max_cases, policy.max_cases),
        )

    def describer(self, names: Mapping[Any, str] | None) -> Describe:
        reasons, symbols = Reasons(self.model, names, self.evidence), self.model.output_symbols
        has_stage = self.schema.question.has_stage

        def describe(
            cases: list[str], features: np.ndarray, labels: np.ndarray, held: np.ndarray
        ) -> list[dict[str, Any]]:
            chances = self.model.output.read(features)[np.arange(len(labels)), labels]
            # A forecast alerts only above what its stage would give, so that is never the reason.
            texts = reasons.because(features, labels, held, cites_stage=not has_stage)
            columns = labels.tolist(), chances.tolist(), texts
            return [
                {"case": case, "class": symbols[y], "probability": chance, "reason": reason}
                for case, y, chance, reason in zip(cases, *columns, strict=True)
            ]

        return describe

    def ends_with_input(self, has_times: bool) -> bool:
        """Whether the cases that are open at the end of the input are to be judged as ended."""
        return False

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
        y = policy.classes[policy.at_start[policy.classes].argmax()]
        if (start := policy.at_start[y]) < policy.thresholds[0]:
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


@dataclass(frozen=True, kw_only=True)
class WatchedDetector(Watched):
    detector: "Watchable"

    @classmethod
    def given(cls, source: Any, reading: dict[str, Any] | None) -> "WatchedDetector":
        from latchhmm.discover.watching import watchable

        detector = watchable(source)
        return cls(detector.model, LogSchema.from_json(reading or {}), detector=detector)

    def policy(
        self, threshold: float, positive: Any, idle: float, max_cases: int, tells_ends: bool
    ) -> Policy:
        if threshold != DEFAULT_THRESHOLD or positive is not None:
            raise InputError(
                "--threshold and --positive do not apply: this model alerts on unusual cases, by "
                "the threshold that discover set"
            )
        policy = super().policy(threshold, positive, idle, max_cases, tells_ends)
        return policy._replace(closing_code=self.detector.closing_code)

    def describer(self, names: Mapping[Any, str] | None) -> Describe:
        reasons = self.detector.reasons(names)

        def describe(
            cases: list[str], features: np.ndarray, labels: np.ndarray, held: np.ndarray
        ) -> list[dict[str, Any]]:
            scores = self.detector.scores(features).tolist()
            rows = zip(cases, scores, reasons.because(features, labels, held), strict=True)
            return [{"case": case, "score": score, "reason": why} for case, score, why in rows]

        return describe

    def ends_with_input(self, has_times: bool) -> bool:
        """Only if nothing else can show that a case has ended."""
        has_endings = bool(self.schema.end) or self.schema.cuts_streams
        has_deadlines = has_times and self.detector.detector.learnt.share_a_clock
        return not (has_endings or has_deadlines)

    def meaning(self, policy: Policy) -> str:
        return (
            "This model alerts once on each unusual case: at the event that makes it so, when a "
            "deadline passes, or when it ends."
        )


def spelt(symbol: Any) -> Any:
    return tuple(map(spelt, symbol)) if isinstance(symbol, tuple) else as_text(symbol)


def _is_in(name: Any, known: dict[Any, int]) -> bool:
    try:
        return name in known
    except TypeError:
        return False

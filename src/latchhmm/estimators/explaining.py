"""What every fitted estimator can say about itself."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from latchhmm.data.events import encode
from latchhmm.data.moments import Moments
from latchhmm.errors import InputError
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.pictures.diagram import Diagram, diagram_of
from latchhmm.forecast.explain.rules import Rules
from latchhmm.forecast.explain.story import Story, tell, tell_case
from latchhmm.forecast.scoring import at_usual_pace
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import seconds_of
from latchhmm.words import spelled_out


class Explaining:
    """List it before scikit-learn's BaseEstimator, whose notebook display it replaces.

    `names` maps events to the descriptions that stand in for them.
    """

    model_: Any
    evidence_: dict[str, Any] | None
    reading_: dict[str, Any] | None

    def rules(self, names: Mapping[Any, str] | None = None) -> Rules:
        """The model in sentences, the most important first: print it, index it, or `to_json()`."""
        return Rules(self._explainer(names))

    def story(
        self,
        sequence: Sequence[Any] | EventLog,
        times: Sequence[Any] | None = None,
        names: Mapping[Any, str] | None = None,
    ) -> Story:
        """Which event of one case set which latch or rule, and how the answer moved.

        The case is a sequence of events, with their `times` if need be, or a log of one case such
        as `log[3]`, which brings its own times and values.
        """
        return story_of(self._explainer(names), sequence, times)

    def diagram(self, names: Mapping[Any, str] | None = None) -> Diagram:
        """How events lead to the answer, as `.svg` and `.dot`. A notebook draws it."""
        return diagram_of(self._explainer(names))

    def _explainer(self, names: Mapping[Any, str] | None) -> Explainer:
        return Explainer(self._fitted(), self.evidence_, names, self.reading_)  # type: ignore[attr-defined]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "model_"):
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return notebook_view(self)


def story_of(
    explainer: Explainer, sequence: Sequence[Any] | EventLog, times: Sequence[Any] | None
) -> Story:
    if isinstance(sequence, EventLog):
        if len(sequence) != 1 or times is not None:
            raise InputError("a story takes one case of a log, such as log[0], and no times")
        return tell_case(explainer, sequence, 0)
    coded = encode([sequence], "[sequence]")
    schema = LogSchema.from_json(explainer.reading or {})
    if times is None:
        return tell(explainer, at_usual_pace(Moments.at_end(coded), schema).events)
    if len(times := list(times)) != len(coded.codes):
        raise InputError(f"there are {len(coded.codes):,} events but {len(times):,} times")
    if any(test.latch.uses_time for rule in explainer.rules for test in rule.tests):
        seconds = np.array([seconds_of(time, schema) for time in times], float)
        if (np.diff(seconds) < 0).any():
            raise InputError("the times go backwards: put the events in order of time")
        coded = replace(coded, times=seconds)
    return tell(explainer, coded, time_of=lambda t: spelled_out(str(times[t])))


def notebook_view(estimator: Any) -> dict[str, str]:
    """Of a fitted one: its diagram and its rules."""
    svg, rules = estimator.diagram().svg, html.escape(str(estimator.rules()))
    page = f'<div style="overflow:auto">{svg}</div><pre style="white-space:pre-wrap">{rules}</pre>'
    return {"text/plain": repr(estimator), "image/svg+xml": svg, "text/html": page}

"""A detector as a query: that of a model of rules, whose number is the score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latchhmm.discover.detector import Detector
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.sql import to_sql
from latchhmm.hmm.outputs import NumberOutput
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule
from latchhmm.latches.sql.query import number, refusal

Weighted = Sequence[tuple[Rule, float]]


def scores_sql(
    detector: Detector, reading: dict[str, Any], dialect: str, table: str, as_of: Any
) -> str:
    if reading.keys() & {"window", "gap"}:
        raise refusal("it cuts streams into periods, and a query gives one row for each case")
    learnt, has_endings = detector.learnt, "end" in reading
    if learnt.share_a_clock:  # With any spacing, "now" is the time of the export.
        reading = reading | {"spacing": 1.0}
    if has_endings:  # Only a forecast's query says which cases have ended.
        reading = reading | {"forecasts": True}

    def total(weighted: Weighted) -> str:
        rules = tuple(rule for rule, _ in weighted)
        weights = np.array([weight for _, weight in weighted]).reshape(1, -1, 1)
        output = NumberOutput(np.zeros((1, 1)), weights)
        model = RuleModel(detector.model.input_symbols, ("score",), (), output, rules)
        return to_sql(Explainer(model, None, None, reading), dialect, table, as_of=as_of)

    pairs = list(zip(learnt.invariants, detector.weights.tolist(), strict=True))
    at_once = [(one.rule, weight) for one, weight in pairs if not one.needs_end]
    at_end = [(one.rule, weight) for one, weight in pairs if one.needs_end]
    late = [(Rule((*one.tests(), one.is_late)), weight) for one, weight in pairs if one.is_late]
    if has_endings:
        once_ended = "CASE WHEN running.status = 'open' THEN 0 ELSE ended.prediction END"
        score = f"running.prediction + {once_ended}"
        source = f"(\n{total(at_once + late)}) AS running\n"
        source += f'JOIN (\n{total(at_end)}) AS ended USING ("case")'
    else:
        score = "prediction"
        source = f"(\n{total(at_once + (late if learnt.share_a_clock else at_end))}) AS scores"
    unusual = f"{score} >= {number(learnt.threshold)}"
    return f'SELECT "case", {score} AS score, {unusual} AS unusual\nFROM {source}\n'

"""A detector as a query: that of its model of rules, whose number is the score."""

from typing import Any

from latchhmm.discover.detector import Detector
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.sql import to_sql
from latchhmm.latches.sql.query import number, refusal


def scores_sql(
    detector: Detector, reading: dict[str, Any], dialect: str, table: str, as_of: Any
) -> str:
    if detector.learnt.share_a_clock or reading.keys() & {"end", "window", "gap"}:
        raise refusal("it tells running cases from finished ones")
    scores = to_sql(Explainer(detector.model, None, None, reading), dialect, table)
    unusual = f"prediction >= {number(detector.learnt.threshold)}"
    return f'SELECT "case", prediction AS score, {unusual} AS unusual FROM (\n{scores}) AS scores\n'

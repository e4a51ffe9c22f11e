"""What `predict` writes for a log: a row for each case."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from latchhmm.forecast.evidence.leaks import emptied
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.forecast.scoring import in_codes_of, moments_of
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import predict
from latchhmm.reading.assembling.judging import OPEN
from latchhmm.reading.log import EventLog
from latchhmm.workers import SERIAL, Workers

if TYPE_CHECKING:
    from latchhmm.forecast.explain.reasons import Reasons


def answers(
    model: RuleModel, log: EventLog, reasons: "Reasons | None" = None, workers: Workers = SERIAL
) -> pl.DataFrame:
    """`case` and the array `answer`; then any `reason`, and for a forecast its `status`."""
    moments = moments_of(model, log)
    columns = {"case": log.cases, "answer": predict(model, moments, workers)}
    if reasons is not None:
        columns["reason"] = reasons.at(moments)
    if log.schema.forecasts:
        columns["status"] = log.status
    return pl.DataFrame(columns)


def emptied_columns(model: RuleModel, evidence: Any, log: EventLog) -> list[str]:
    """Warnings of columns that training had and the open cases lack, as if filled in later."""
    if not model.columns:
        return []
    events = log.coded
    if log.schema.forecasts:
        events = events.take(np.flatnonzero(log.status == OPEN))
    return [*emptied(Evidence.of(model, evidence).filled, in_codes_of(model, events))]

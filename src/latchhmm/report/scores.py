"""The section on quality: the model beside baselines, on cases that are named for what they are."""

from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT, UTC_OFFSET
from latchhmm.forecast.evidence.alarms import is_replayed
from latchhmm.forecast.evidence.performance import Figures, extent
from latchhmm.forecast.evidence.quality import Calibration, Quality
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.scoring import Score
from latchhmm.hmm.model import SequenceModel
from latchhmm.reading.log import EventLog
from latchhmm.report.baseline import N_FOLDS, boosted
from latchhmm.report.study import Study
from latchhmm.words import joined

MODEL = "This model"
_MOST_CLASSES = 8
_FLATTERS = "If this log has some of the training cases, the first row flatters."


class ClassScore(NamedTuple):
    name: str
    called: list[float]  # a row of the confusion table
    precision: float | None
    recall: float | None


class Scores(NamedTuple):
    title: str
    note: str
    figures: dict[str, Figures]  # for each predictor: the model, and then its nearest rival
    classes: list[ClassScore]
    calibration: Calibration | None


def scores_of(study: Study) -> list[Scores]:
    """First this log, if it is a new one; then what `fit` measured, which no log can change."""
    explainer, found = study.explainer, stored_scores(study.explainer)
    if found and study.held_out is not None and 0 < study.held_out.sum() < len(study.held_out):
        note = f"{found[0].note} The baselines learnt from the same training cases."
        found = [found[0]._replace(note=note, figures=found[0].figures | _rivals(study))]
        stored = found[0].figures[MODEL].get("alarms", [])
        if not any(map(is_replayed, stored)) and not study.findings.is_number:
            found[0].figures[MODEL]["alarms"] = study.score.to_json().get("alarms", [])
    elif study.is_new and study.has_labels:
        figures = {MODEL: study.score.to_json()} | _rivals(study)
        note = f"{_FLATTERS} The baselines learnt from this log, in {N_FOLDS} folds."
        title = f"On {extent(figures[MODEL], study.examples.question)} of this log"
        bins = None
        if not study.findings.is_number:
            bins = study.score.quality.calibration(explainer.evidence.positive)
        found.insert(0, Scores(title, note, figures, _classes(explainer, figures[MODEL]), bins))
    return found


def stored_scores(explainer: Explainer) -> list[Scores]:
    evidence = explainer.evidence
    if evidence.quality is None:
        return []
    kind, note = "training", "None was held out, so these figures flatter the model."
    if evidence.held_out:
        kind, note = "held-out", "Set aside during the fit, and scored before it saw their labels."
    figures = {MODEL: evidence.quality.copy()}
    if evidence.baseline is not None:
        figures[_blind_name(explainer)] = evidence.baseline
    title = f"On {extent(evidence.quality, evidence.question, kind, evidence.unit)}"
    bins = Calibration(*np.transpose(evidence.calibration)) if evidence.calibration else None
    return [Scores(title, note, figures, _classes(explainer, evidence.quality), bins)]


def step_scores(explainer: Explainer, log: EventLog) -> list[Scores]:
    """For a model with an output at every step, beside a table with no memory."""
    found, outputs = stored_scores(explainer), log.coded_outputs
    if outputs is None or not isinstance(explainer.model, SequenceModel):
        return found
    score = Score.of_steps(explainer.model, log.coded, outputs)
    if score.performance is None:
        return found
    is_known = outputs.codes != ABSENT
    inputs, truth = log.coded.codes[is_known], outputs.codes[is_known]
    counts = np.full((len(log.coded.symbols), len(outputs.symbols)), 0.5 / len(outputs.symbols))
    np.add.at(counts, (inputs, truth), 1)
    memoryless = Quality.of((counts / counts.sum(axis=1, keepdims=True))[inputs], truth)
    figures: dict[str, Any] = {
        MODEL: score.to_json(),
        "The present event alone": memoryless.to_json(),
    }
    bins = score.quality.calibration(range(len(explainer.model.output_symbols)))
    title = f"On {score.total:,} outputs of this log"
    return [*found, Scores(title, _FLATTERS, figures, _classes(explainer, figures[MODEL]), bins)]


def _rivals(study: Study) -> dict[str, Figures]:
    examples, inputs = study.examples, ["event counts"]
    if examples.question.uses_time:
        inputs.append("times")
    if examples.events.columns.keys() - {UTC_OFFSET}:
        inputs.append("columns")
    name = f"Boosting on {joined(inputs, 'and')}"
    stored = None if study.is_new else study.explainer.evidence.baseline
    blind = stored or boosted(examples, study.held_out, is_blind=True)
    return {_blind_name(study.explainer): blind, name: boosted(examples, study.held_out)}


def _blind_name(explainer: Explainer) -> str:
    names = {"every step": "The stage alone", "stream": "How busy the log is"}
    return names.get(explainer.evidence.question.judged, "Ignoring the events")


def _classes(explainer: Explainer, figures: Figures) -> list[ClassScore]:
    """The classes of interest first, then the commonest. The rarest of many share a row."""
    if "confusion" not in figures or explainer.evidence.question.has_stage:
        return []
    names, table = explainer.names.classes, np.array(figures["confusion"], float)
    sizes = table.sum(axis=1)
    order = sorted(
        range(len(names)), key=lambda y: (y not in explainer.evidence.positive, -sizes[y])
    )
    groups = [[y] for y in order]
    if len(order) > _MOST_CLASSES:
        groups[_MOST_CLASSES - 1 :] = [order[_MOST_CLASSES - 1 :]]
    pooled = [[table[np.ix_(row, column)].sum() for column in groups] for row in groups]
    quality = Quality(np.array(pooled), 0.0, ())
    return [
        ClassScore(names[group[0]], pooled[i], quality.precision(i), quality.recall(i))
        if len(group) == 1
        else ClassScore(f"{len(group)} others", pooled[i], None, None)
        for i, group in enumerate(groups)
    ]

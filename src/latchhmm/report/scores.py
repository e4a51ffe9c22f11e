"""The section on quality: the model beside baselines, on cases that are named for what they are."""

from typing import Any, NamedTuple

import numpy as np

from latchhmm.explain.quality import Calibration, Quality
from latchhmm.report.baseline import N_FOLDS, baselines, cross_validated
from latchhmm.report.study import Study
from latchhmm.words import counted

MODEL, BOOSTING, BLIND = "This model", "Boosting on event counts", "Ignoring the events"
_MOST_CLASSES = 8


class ClassScore(NamedTuple):
    name: str
    called: list[float]  # a row of the confusion table
    precision: float | None
    recall: float | None


class Scores(NamedTuple):
    title: str
    note: str
    figures: dict[str, dict[str, Any]]  # for each predictor, `Quality.to_json`
    classes: dict[str, list[ClassScore]]  # for the model and for boosting
    calibration: Calibration | None

    @property
    def has_baselines(self) -> bool:
        return BOOSTING in self.figures


def scores_of(study: Study) -> list[Scores]:
    """First what `fit` measured, which no later log can change; then this log, if it is another."""
    evidence, found = study.meanings.evidence, []
    n_classes, mask = len(study.meanings.model.output_symbols), study.held_out
    if evidence.quality is not None:
        figures = {MODEL: dict(evidence.quality)}
        kind, note = "training", "None was held out, so these figures flatter the model."
        if evidence.held_out:
            kind, note = (
                "held-out",
                "Set aside during the fit, and scored before it saw their labels.",
            )
        if mask is not None and 0 < mask.sum() < len(mask):
            figures |= _rivals(*baselines(study.cases, mask, n_classes))
            note += " The baselines learnt from the same training cases, but see no order."
        title = f"On {counted(round(evidence.quality['cases']), f'{kind} case')}"
        bins = Calibration(*np.transpose(evidence.calibration)) if evidence.calibration else None
        found.append(Scores(title, note, figures, _classes(study, figures), bins))
    if study.has_labels and mask is None:
        quality = Quality.of(study.probabilities, study.sample.labels)
        figures = {MODEL: quality.to_json()} | _rivals(*cross_validated(study.sample, n_classes))
        note = (
            "This log is not the same as the training log. If it has some of those cases, "
            f"the first row flatters. The baselines learnt from this log, in {N_FOLDS} folds."
        )
        title = f"On {counted(len(study.sample), 'case')} of this log"
        calibration = quality.calibration(evidence.positive)
        found.append(Scores(title, note, figures, _classes(study, figures), calibration))
    return found


def _rivals(boosted: Quality, blind: Quality) -> dict[str, dict[str, Any]]:
    # Folds differ a little in their shares of the classes, which ranks nothing.
    return {BOOSTING: boosted.to_json(), BLIND: blind.to_json() | {"auc": blind.auc and 0.5}}


def _classes(study: Study, figures: dict[str, dict[str, Any]]) -> dict[str, list[ClassScore]]:
    """The classes of interest first, then the commonest. The rarest of many share a row."""
    if "confusion" not in figures[MODEL]:
        return {}
    names, positive = study.meanings.names.classes, study.meanings.evidence.positive
    sizes = np.sum(figures[MODEL]["confusion"], axis=1)
    order = sorted(range(len(names)), key=lambda y: (y not in positive, -sizes[y]))
    groups = [[y] for y in order]
    if len(order) > _MOST_CLASSES:
        groups[_MOST_CLASSES - 1 :] = [order[_MOST_CLASSES - 1 :]]
    found = {}
    for predictor in (name for name in (MODEL, BOOSTING) if name in figures):
        table = np.array(figures[predictor]["confusion"], float)
        pooled = [[table[np.ix_(row, column)].sum() for column in groups] for row in groups]
        quality = Quality(np.array(pooled), 0.0, ())
        found[predictor] = [
            ClassScore(names[group[0]], pooled[i], quality.precision(i), quality.recall(i))
            if len(group) == 1
            else ClassScore(f"{len(group)} others", pooled[i], None, None)
            for i, group in enumerate(groups)
        ]
    return found

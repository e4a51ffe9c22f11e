"""A few cases to show, mistakes among them."""

from typing import NamedTuple

import numpy as np

from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.explain.story import Story, tell_case
from latchhmm.report.study import Study

_MOST_OF_A_KIND = 3


class ExampleCase(NamedTuple):
    verdict: str
    is_mistake: bool
    truth: int | None
    called: int
    story: Story


def examples_of(study: Study) -> list[ExampleCase]:
    """A typical case for each of the commonest right and wrong answers. A case that is judged at
    many moments counts at its first alarm, or else at its last moment."""
    sample, evidence, n_classes = study.sample, study.explainer.evidence, study.answers.shape[1]
    if sample.question.judged == "stream" or study.findings.is_number:
        return []
    cohort, likeliest = Cohort(sample), study.answers.argmax(axis=1)
    moments = np.flatnonzero(~np.roll(cohort.follows, -1))
    if len(evidence.positive) == 1:
        alarms = cohort.onsets(likeliest == evidence.positive[0])
        moments[cohort.subjects[alarms]] = alarms
    called, confidence = likeliest[moments], study.answers[moments].max(axis=1)
    truth = sample.targets[moments] if study.has_labels else called
    lengths = sample.events.lengths[sample.moments.case[moments]]
    cells, sizes = np.unique(truth * n_classes + called, return_counts=True)
    pairs = [divmod(int(cell), n_classes) for cell in cells[np.argsort(-sizes, kind="stable")]]
    pairs.sort(key=lambda pair: pair[0] not in evidence.positive)
    right = [pair for pair in pairs if pair[0] == pair[1]][:_MOST_OF_A_KIND]
    wrong = [pair for pair in pairs if pair[0] != pair[1]][:_MOST_OF_A_KIND]
    examples = []
    for y, guess in right + wrong:
        rows = np.flatnonzero((truth == y) & (called == guess))
        rows = rows[confidence[rows] >= np.median(confidence[rows])]
        row = moments[rows[np.argsort(lengths[rows], kind="stable")[len(rows) // 2]]]
        story = tell_case(study.explainer, study.log, int(sample.groups[row]), study.findings)
        verdict = "Right" if y == guess else "Mistake"
        if evidence.positive == [y]:
            verdict = "Caught" if y == guess else "Missed"
        elif evidence.positive == [guess]:
            verdict = "False alarm"
        if study.has_labels:
            examples.append(ExampleCase(verdict, y != guess, y, guess, story))
        else:
            examples.append(ExampleCase("No label", False, None, guess, story))
    return examples

"""A few cases to show, mistakes among them."""

from typing import NamedTuple

import numpy as np

from latchhmm.explain.story import Story, tell_case
from latchhmm.report.study import Study

_MOST_OF_A_KIND = 3


class Example(NamedTuple):
    verdict: str
    is_mistake: bool
    truth: int | None
    called: int
    story: Story


def examples_of(study: Study) -> list[Example]:
    """A typical case for each of the commonest right and wrong answers."""
    evidence, labels = study.meanings.evidence, study.sample.labels
    called, confidence = study.probabilities.argmax(axis=1), study.probabilities.max(axis=1)
    truth, n_classes = labels if study.has_labels else called, study.probabilities.shape[1]
    cells, sizes = np.unique(truth * n_classes + called, return_counts=True)
    pairs = [divmod(int(cell), n_classes) for cell in cells[np.argsort(-sizes, kind="stable")]]
    pairs.sort(key=lambda pair: pair[0] not in evidence.positive)
    right = [pair for pair in pairs if pair[0] == pair[1]][:_MOST_OF_A_KIND]
    wrong = [pair for pair in pairs if pair[0] != pair[1]][:_MOST_OF_A_KIND]
    examples = []
    for y, guess in right + wrong:
        rows = np.flatnonzero((truth == y) & (called == guess))
        rows = rows[confidence[rows] >= np.median(confidence[rows])]
        row = rows[np.argsort(study.sample.sequences.lengths[rows], kind="stable")[len(rows) // 2]]
        story = tell_case(study.meanings, study.log, int(study.rows[row]), study.findings)
        verdict = "Right" if y == guess else "Mistake"
        if evidence.positive == [y]:
            verdict = "Caught" if y == guess else "Missed"
        elif evidence.positive == [guess]:
            verdict = "False alarm"
        if study.has_labels:
            examples.append(Example(verdict, y != guess, y, guess, story))
        else:
            examples.append(Example("No label", False, None, guess, story))
    return examples

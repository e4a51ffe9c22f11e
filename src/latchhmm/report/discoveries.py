"""The page of a detector: dependencies, invariants and unusual cases. It needs no script."""

import re
from itertools import groupby

from markupsafe import Markup

from latchhmm import __version__
from latchhmm.atomic import StrPath, write_text
from latchhmm.discover.dependencies import CONTEXT
from latchhmm.discover.discoveries import Discoveries
from latchhmm.discover.survey import Example
from latchhmm.latches.language.quantities import rough_amount
from latchhmm.reading.log import EventLog
from latchhmm.report.templating import templates

_MOST_DEPENDENCIES = 12
_MOST_EXAMPLES = 12
_MOST_RUNS = 24
_MOST_WARNINGS = 20


def write_discoveries(path: StrPath, found: Discoveries, log: EventLog) -> None:
    """`found` has the survey of a log, of which `log` may be a sample."""
    survey, learnt = found.survey, found.detector.learnt
    assert survey is not None
    svg = found.diagram().svg if learnt.dependencies else ""
    page = (
        templates()
        .get_template("discoveries.html")
        .render(
            version=__version__,
            found=found,
            names=found.names,
            noun=found.detector.noun,
            learnt=learnt,
            survey=survey,
            context=CONTEXT,
            dependencies=found.dependencies(_MOST_DEPENDENCIES),
            diagram=Markup(svg),  # Graphviz escapes the text that it draws.
            diagram_width=int(re.findall(r'width="(\d+)', svg)[0]) if svg else 0,
            invariants=list(zip(found.lines(), survey.n_breaking.tolist(), strict=True)),
            examples=[(one, *_runs(one)) for one in survey.strangest(_MOST_EXAMPLES)],
            rough=lambda score: rough_amount(score, is_duration=False),
            summary=log.summary,
            cautions=log.warnings[:_MOST_WARNINGS],
        )
    )
    write_text(path, page)


def _runs(example: Example) -> tuple[list[tuple[object, int]], int]:
    """Its first events, each with how many times it comes running, and how many more there are."""
    runs = [(event, len(list(run))) for event, run in groupby(example.events)][:_MOST_RUNS]
    return runs, example.n_events - sum(length for _, length in runs)

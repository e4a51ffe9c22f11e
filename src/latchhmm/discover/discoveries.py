"""What was discovered, as three short lists: in text, in JSON, as expressions and as a picture."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from latchhmm.discover.dependencies import CONTEXT, Dependency
from latchhmm.discover.detector import Detector, Listed
from latchhmm.discover.survey import Example, Survey
from latchhmm.latches.expressions.writing import write_rule
from latchhmm.latches.language.quantities import rough_amount
from latchhmm.latches.registers import Codes
from latchhmm.words import capitalised, counted, spelled_out, unmarked

if TYPE_CHECKING:
    from latchhmm.forecast.explain.pictures.diagram import Diagram

MOST_SHOWN = 8
"""Of the dependencies, and of the kinds of unusual case."""


class Line(NamedTuple):
    """An invariant of the short list, in words."""

    text: str
    cases: int
    broken: int


class Discoveries:
    """Print it, or call `to_json()`. The unusual cases are there if a log was surveyed."""

    def __init__(
        self,
        detector: Detector,
        names: Mapping[Any, Any] | None = None,
        survey: Survey | None = None,
        reading: dict[str, Any] | None = None,
    ) -> None:
        self.detector, self.survey, self._reading = detector, survey, reading
        self.names, self._learnt = detector.names(names), detector.learnt

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def lines(self, every: bool = False) -> list[Line]:
        """The short list of invariants, or `every` one that scores, the weightiest first."""
        lines = []
        for one in self._listed(every):
            lead, *others = (self._learnt.invariants[i] for i in one.members)
            if others:
                text = lead.joint_statement(self.names, [lead, *others])
            else:
                text = lead.statement(self.names)
            lines.append(Line(capitalised(text), one.cases, one.broken))
        return lines

    def _listed(self, every: bool) -> list[Listed]:
        if not every:
            return self._learnt.listed
        invariants = self._learnt.invariants
        order = (-self.detector.weights).argsort(kind="stable").tolist()
        return [Listed((i,), invariants[i].cases, invariants[i].broken) for i in order]

    def dependencies(self, most: int | None) -> list[Dependency]:
        """In a short list, an earlier event decides a next one once, wherever else it does."""
        if most is None:
            return self._learnt.dependencies
        firsts: dict[tuple[Codes, int], Dependency] = {}
        for one in self._learnt.dependencies:
            firsts.setdefault((one.earlier, one.next), one)
        return list(firsts.values())[:most]

    def how_often(self, line: Line) -> str:
        among = counted(line.cases, self.detector.noun)
        return f"broken in {line.broken:,} of {among}" if line.broken else f"all {among}"

    @property
    def no_dependency(self) -> str:
        if self._learnt.are_periods:
            return "None is looked for in periods, which mix many activities."
        return f"None: no earlier event tells more of what comes next than the last {CONTEXT} do."

    @property
    def verdict(self) -> str:
        """How many of the surveyed cases are unusual."""
        assert self.survey is not None
        among = counted(self.survey.n_cases, self.detector.noun)
        least = rough_amount(self._learnt.threshold, is_duration=False)
        if not self.survey.n_unusual:
            return f"none of the {among} scores {least} or more"
        verb = "scores" if self.survey.n_unusual == 1 else "score"
        return f"{self.survey.n_unusual:,} of the {among} {verb} {least} or more"

    def text(self, every: bool = False) -> str:
        """The short lists, or with `every` the whole ones."""
        most = None if every else MOST_SHOWN
        parts = [self._dependency_lines(most), self._invariant_lines(most)]
        if self.survey is not None:
            parts.append(self._unusual_lines(self.survey, most))
        return unmarked("\n\n".join("\n".join(part) for part in parts))

    def _dependency_lines(self, most: int | None) -> Iterator[str]:
        yield "Long-term dependencies"
        shown = self.dependencies(most)
        if not shown:
            yield f"  {self.no_dependency}"
        for number, one in enumerate(shown, 1):
            remark = " (parallel work)" if one.is_parallel else ""
            yield f"{number:3}. {one.text(self.names)}{remark}."
        if n_more := len(self._learnt.dependencies) - len(shown):
            yield f"  And {n_more:,} more, which --all prints."

    def _invariant_lines(self, most: int | None) -> Iterator[str]:
        yield "Invariants"
        lines = self.lines(every=most is None)
        if not lines:
            among = counted(self._learnt.n_cases, self.detector.noun)
            yield f"  None holds in nearly all of the {among}."
        for number, line in enumerate(lines, 1):
            yield f"{number:3}. {line.text} ({self.how_often(line)})."

    def _unusual_lines(self, survey: Survey, most: int | None) -> Iterator[str]:
        yield f"Unusual {self.detector.noun}s: {self.verdict}"
        shown = survey.strangest(most)
        for number, example in enumerate(shown, 1):
            if self._learnt.are_periods:  # Templates are long, and several change together.
                yield f"{number:3}. {_heading(example)}:"
                yield from (f"       {breach}" for breach in example.breaches)
            else:
                yield f"{number:3}. {_heading(example)}: {example.unusual.reason}."
        if n_more := survey.n_unusual - sum(example.n_alike for example in shown):
            yield f"  And {n_more:,} more, for other reasons. `latchhmm predict` lists them all."

    def to_json(self, every: bool = False) -> dict[str, Any]:
        symbols = self.detector.model.input_symbols
        found: dict[str, Any] = {
            "dependencies": [
                {
                    "text": unmarked(one.text(self.names)),
                    "earlier": [symbols[code] for code in one.earlier],
                    "since": [symbols[code] for code in one.since],
                    "at": symbols[one.at],
                    "next": symbols[one.next],
                    "share": one.share,
                    "otherwise": one.otherwise,
                    "steps": one.steps,
                    "other_steps": one.other_steps,
                    "gap": one.gap,
                    "parallel": one.is_parallel,
                }
                for one in self._learnt.dependencies
            ],
            "invariants": [
                line._asdict() | {"text": unmarked(line.text)} for line in self.lines(every)
            ],
            "threshold": self._learnt.threshold,
        }
        if self.survey is not None:
            cases = self.survey.unusual
            found["unusual"] = [one._asdict() | {"reason": unmarked(one.reason)} for one in cases]
        return found

    def expressions(self, every: bool = False) -> str:
        """The rules that hold where an invariant is broken, for `check`."""
        invariants, symbols = self._learnt.invariants, self.detector.model.input_symbols
        lines = []
        for line, listed in zip(self.lines(every), self._listed(every), strict=True):
            lines.append(f"# Breaches of: {unmarked(line.text)}")
            lines += [write_rule(invariants[i].rule, symbols) for i in listed.members]
        return "".join(f"{line}\n" for line in lines)

    def to_sql(self, dialect: str = "duckdb", table: str = "events", *, as_of: Any = None) -> str:
        """A query that gives each case's `score`, and whether it is `unusual`."""
        from latchhmm.discover.sql import scores_sql

        return scores_sql(self.detector, self._reading or {}, dialect, table, as_of)

    def diagram(self) -> "Diagram":
        """Each earlier event, joined to the choice that it decides."""
        from latchhmm.discover.picture import picture_of

        return picture_of(self.dependencies(MOST_SHOWN), self.names)


def _heading(example: Example) -> str:
    score = rough_amount(example.unusual.score, is_duration=False)
    alike = f", and {example.n_alike - 1:,} more like it" if example.n_alike > 1 else ""
    return f"{spelled_out(example.unusual.case)} (score {score}{alike})"

"""What every fitted estimator can say about itself."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

from latchhmm.data.events import encode
from latchhmm.errors import InputError
from latchhmm.explain.diagram import Diagram, diagram_of
from latchhmm.explain.meanings import Meanings
from latchhmm.explain.rules import Rules
from latchhmm.explain.story import Story, tell, time_texts
from latchhmm.model.parameters import Model


class Explaining:
    """List it before scikit-learn's BaseEstimator, whose notebook display it replaces.

    `names` maps events to the descriptions that stand in for them.
    """

    model_: Model
    evidence_: dict[str, Any] | None

    def rules(self, names: Mapping[Any, str] | None = None) -> Rules:
        """The model in sentences, the most important first: print it, index it, or `to_json()`."""
        return Rules(self._meanings(names))

    def story(
        self,
        sequence: Sequence[Any],
        times: Sequence[Any] | None = None,
        names: Mapping[Any, str] | None = None,
    ) -> Story:
        """Which event of one sequence set which latch, and how the probability moved."""
        meanings, coded = self._meanings(names), encode([sequence], "[sequence]")
        if times is not None and len(times) != len(coded.codes):
            raise InputError(f"there are {len(coded.codes):,} events but {len(times):,} times")
        return tell(meanings, coded, time_of=time_texts(None if times is None else list(times)))

    def diagram(self, names: Mapping[Any, str] | None = None) -> Diagram:
        """The automaton or the tree of latches, as `.svg` and `.dot`. A notebook draws it."""
        return diagram_of(self._meanings(names))

    def _meanings(self, names: Mapping[Any, str] | None) -> Meanings:
        return Meanings(self._fitted(), self.evidence_, names)  # type: ignore[attr-defined]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "model_"):
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        svg, rules = self.diagram().svg, html.escape(str(self.rules()))
        page = (
            f'<div style="overflow:auto">{svg}</div><pre style="white-space:pre-wrap">{rules}</pre>'
        )
        return {"text/plain": repr(self), "image/svg+xml": svg, "text/html": page}

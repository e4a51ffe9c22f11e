"""What a fitted HMM can say about its parameters and its states."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, Unpack

import numpy as np

from latchhmm.errors import InputError
from latchhmm.estimators.explaining import Explaining
from latchhmm.estimators.hmms.sequential import Covariates, SequenceQueries
from latchhmm.estimators.hmms.states import States, states_of
from latchhmm.estimators.hmms.summary import Summary
from latchhmm.estimators.hmms.timeline import Timeline
from latchhmm.forecast.explain.pictures.diagram import Diagram
from latchhmm.hmm import dense, estimates
from latchhmm.hmm.em.standard_errors import standard_errors
from latchhmm.hmm.regression import has_regressions
from latchhmm.hmm.structure import Structure
from latchhmm.workers import Workers


class Describing(Explaining, SequenceQueries):
    _errors: np.ndarray | None = None  # the standard errors, if the fit worked them out

    def summary(self, X: Any = None, Y: Any = None, **covariates: Unpack[Covariates]) -> Summary:
        """Every parameter with its label and its standard error, in the data's own units.

        A large model, or a plain fit that did not converge, has standard errors only if it is
        given its training data here.
        """
        model, errors = self._fitted(), self._errors
        if not model.output.is_exact:
            raise InputError('a model with inference="approximate" has no such table: use rules()')
        if Y is None and (X is not None or covariates):
            raise InputError("Y is None: standard errors need the outputs, as in summary(X, Y)")
        if Y is not None:
            with Workers(self.n_jobs) as workers:
                errors = standard_errors(model, self._observed(X, Y, covariates), workers)
        note = "For standard errors, give summary() the training data."
        if errors is not None:
            note = (
                "Standard errors come from the observed information. An estimate has none if it "
                "lies at a bound, or if the data does not determine it."
            )
        notes = [f"Free parameters: {self.n_parameters_:,}.", note]
        return Summary(estimates.parameters(model, errors), notes)

    def timeline(
        self, X: Any, Y: Any = None, sequence: int = 0, **covariates: Unpack[Covariates]
    ) -> Timeline:
        """The states along one of the sequences. A notebook draws it, with the outputs."""
        data = self._observed(X, Y, covariates)
        if not isinstance(sequence, int | np.integer) or not 0 <= sequence < len(data):
            raise InputError(
                f"sequence must be a position from 0 to {len(data) - 1}, not {sequence!r}"
            )
        data, joint = data.between(sequence, sequence + 1), Structure(dense.components(self.model_))
        posteriors, path = self._posteriors(data), self._decoded(data) @ joint.strides
        return Timeline(
            estimates.state_names(joint), posteriors, path, self._emissions(), data.outputs
        )

    def rules(self, names: Mapping[Any, str] | None = None) -> Any:
        """The model in sentences: print it, index it, or `to_json()`.

        They are rules about the inputs where those decide the state, and else describe the states.
        """
        return self._states(names) or super().rules(names)

    def diagram(self, names: Mapping[Any, str] | None = None) -> Diagram:
        """The states and their moves, as `.svg` and `.dot`. A notebook draws it."""
        states = self._states(names)
        return super().diagram(names) if states is None else states.diagram()

    def story(
        self,
        sequence: Any,
        times: Sequence[Any] | None = None,
        names: Mapping[Any, str] | None = None,
        **covariates: Unpack[Covariates],
    ) -> Any:
        """Which event of one sequence set which latch, and how the probability moved.

        With emissions, covariates or a learnt start, it is the `timeline` from the inputs alone.
        """
        if not has_regressions(self._fitted()) and not covariates:
            return super().story(sequence, times, names)
        each: Any = {name: None if one is None else [one] for name, one in covariates.items()}
        return self.timeline(None if sequence is None else [sequence], **each)

    def _states(self, names: Mapping[Any, str] | None) -> States | None:
        return states_of(self._fitted(), self.evidence_, names)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "model_") or (states := self._states(None)) is None:
            return super()._repr_mimebundle_(**options)
        picture = f'<div style="overflow:auto">{states.diagram().svg}</div>'
        words = f'<pre style="white-space:pre-wrap">{escape(str(states))}</pre>'
        return {
            "text/plain": repr(self),
            "text/html": picture + words + self.summary()._repr_html_(),
        }

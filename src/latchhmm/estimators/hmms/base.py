"""The methods of the three HMM classes. Each is a few lines around a function of `hmm/`."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, ClassVar, Self, TypedDict, Unpack

import numpy as np

from latchhmm.control import Control, Progress
from latchhmm.data import arguments
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.estimators.base import Estimator
from latchhmm.estimators.explaining import notebook_view, story_of
from latchhmm.estimators.hmms.states import states_of
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.pictures.diagram import Diagram, diagram_of
from latchhmm.forecast.explain.rules import Rules
from latchhmm.hmm import dense, estimates, queries
from latchhmm.hmm.arguments import check_unambiguous, observed, with_known
from latchhmm.hmm.em.standard_errors import standard_errors
from latchhmm.hmm.inference.generating import sample_outputs
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS
from latchhmm.hmm.queries import HMMQuery
from latchhmm.hmm.regression import has_regressions
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.settings import Settings, check_form
from latchhmm.hmm.summary import Summary, summary_of
from latchhmm.hmm.timeline import StateTimeline
from latchhmm.hmm.training import TrainedHMM, train
from latchhmm.stored import Count, Finite, Record, checked
from latchhmm.workers import Workers


class StepData(TypedDict, total=False):
    """For each sequence, (steps, columns). A model needs the covariates that it was fitted with."""

    transition_covariates: Any
    emission_covariates: Any
    known_states: Any


class _TrainingRecord(Record):
    history: list[Finite]
    converged: bool
    n_updates: Count
    standard_errors: list[Finite | None] | None = None


class SequenceEstimator(Estimator[SequenceModel]):
    """X is a list of sequences of symbols, or None. `Y[i][t]` is the output at step t, or None.

    With several emissions, an output is a tuple, and so is whatever describes one.

    A sequence with an output that the model holds to be impossible, such as a symbol that
    training never had, has a log-likelihood of -inf. The other methods pass over that output.
    """

    _SIZE_NAMES: ClassVar[tuple[str, str]]  # the settings for how many components, and how large

    inference = "exact"
    init: Any
    n_restarts: int
    max_iter: int
    tol: float
    max_time: float | None
    n_jobs: int | None
    random_state: Any
    _errors: np.ndarray | None = None  # the standard errors, if the fit worked them out

    def fit(
        self,
        X: Any,
        Y: Any,
        *,
        transition_covariates: Any = None,
        emission_covariates: Any = None,
        known_states: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Maximise p(Y | X). `Y[i][t]` is the output at step t of `X[i]`, or None.

        `X=None` means no inputs. Covariates are (steps, columns) for each sequence, and act on
        their own step. `known_states[i][t]` is the state, or None where it is hidden. `progress`
        is called with the stage and the fraction that is done.
        """
        self._check_settings()
        origin = None if isinstance(self.init, str) else self.init._fitted()
        given, defaults = self.get_params(deep=False), type(self)().get_params(deep=False)
        settings = Settings.of(given, defaults, self._shapes(), self._SIZE_NAMES, origin)
        if transition_covariates is None and emission_covariates is None and known_states is None:
            check_unambiguous(X, Y, settings.kinds)
        data = observed(settings.kinds, X, Y, transition_covariates, emission_covariates)
        if known_states is not None:
            data = with_known(data, known_states, settings.structure("known_states"))
        rng = arguments.generator(self.random_state)
        with Workers(self.n_jobs) as workers:
            control = Control(workers, self.max_time, progress or Control.progress)
            return self._keep(train(settings, data, rng, control))

    @property
    def input_symbols_(self) -> list[Symbol]:
        symbols = self._fitted().input_symbols
        return [] if symbols == NO_INPUTS else list(symbols)

    @property
    def output_symbols_(self) -> Any:
        """The columns of `predict_proba`."""
        return _one_or_all([list(part.forecast_names) for part in self._fitted().emissions])

    @property
    def n_states_(self) -> int:
        """The joint states of all components."""
        return dense.n_joint_states(self._fitted())

    @property
    def n_parameters_(self) -> int:
        """The free parameters of the model's shape, whether or not pruning set them to zero."""
        return estimates.n_parameters(self._fitted())

    def predict(self, X: Any, Y: Any = None, **more: Unpack[StepData]) -> list[list[Any]]:
        """The likeliest symbol, or the expected number, at each step: see `predict_proba`."""
        query = self._query(X, Y, **more)
        pairs = zip(query.model.emissions, queries.forecasts(query), strict=True)
        return queries.as_outputs(query, [part.predictions(own) for part, own in pairs])

    def predict_proba(self, X: Any, Y: Any = None, **more: Unpack[StepData]) -> list[Any]:
        """For each sequence, (steps, outputs): p(y_t | inputs up to t, and any Y before t).

        For a number, the two columns are that distribution's mean and standard deviation. For
        d numbers that are jointly Gaussian, a step has (1 + d, d): the mean, then the covariance.
        """
        query = self._query(X, Y, **more)
        first, *others = map(query.data.split, queries.forecasts(query))
        return list(zip(first, *others, strict=True)) if others else first

    def log_likelihood(self, X: Any, Y: Any, **more: Unpack[StepData]) -> np.ndarray:
        """(sequences,): log p(outputs | inputs), in nats."""
        return queries.log_likelihoods(HMMQuery.of(self._fitted(), self.n_jobs, X, Y, **more))

    def score(self, X: Any, y: Any, **more: Unpack[StepData]) -> float:
        """The log-likelihood for each step with an output, as model selection needs."""
        query = HMMQuery.of(self._fitted(), self.n_jobs, X, y, **more)
        return float(queries.log_likelihoods(query).sum() / query.n_outputs)

    def bic(self, X: Any, Y: Any, **more: Unpack[StepData]) -> float:
        """-2 log-likelihood + n_parameters_ log(steps with an output). Lower is better."""
        query = HMMQuery.of(self._fitted(), self.n_jobs, X, Y, **more)
        deviance = -2 * float(queries.log_likelihoods(query).sum())
        return deviance + self.n_parameters_ * math.log(query.n_outputs)

    def aic(self, X: Any, Y: Any, **more: Unpack[StepData]) -> float:
        """-2 log-likelihood + 2 n_parameters_. Lower is better."""
        return 2 * (self.n_parameters_ - float(self.log_likelihood(X, Y, **more).sum()))

    def residuals(self, X: Any, Y: Any, **more: Unpack[StepData]) -> list[Any]:
        """For each sequence, each output's pseudo-residual, or NaN where it has none.

        That is the standard normal quantile of the output's place in its forecast from the steps
        before it. A count or a symbol is placed in the middle of its own probability.
        """
        query = self._query(X, Y, **more)
        by_emission = map(query.data.split, queries.residuals(query))
        return [_one_or_all(own) for own in zip(*by_emission, strict=True)]

    def filtered(self, X: Any, Y: Any = None, **more: Unpack[StepData]) -> list[np.ndarray]:
        """For each sequence, (steps, joint states): p(s_t | X and Y up to t)."""
        query = self._query(X, Y, **more)
        return query.data.split(queries.filtered(query))

    def posteriors(self, X: Any, Y: Any = None, **more: Unpack[StepData]) -> list[np.ndarray]:
        """For each sequence, (steps, joint states): p(s_t | X, Y), in `to_dense`'s order."""
        query = self._query(X, Y, **more)
        return query.data.split(queries.posteriors(query))

    def marginals(self, X: Any, Y: Any = None, **more: Unpack[StepData]) -> list[np.ndarray]:
        """For each sequence, (steps, components, values): p(component's value at t | X, Y)."""
        query = self._query(X, Y, **more)
        return query.data.split(queries.marginals(query))

    def decode(self, X: Any, Y: Any = None, **more: Unpack[StepData]) -> list[np.ndarray]:
        """For each sequence, (steps, components): the values on the likeliest path. 0 is U."""
        query = self._query(X, Y, **more)
        return query.data.split(queries.likeliest_values(query))

    def sample(self, X: Any, random_state: Any = None, **more: Unpack[StepData]) -> list[list[Any]]:
        """Outputs drawn for every step. `random_state` defaults to the model's own.

        With no inputs or covariates, `X=[[None] * 100]` asks for one sequence of 100 steps.
        """
        if more.get("known_states") is not None:
            raise InputError("sample draws the states too, so it takes no known_states")
        query = self._query(X, None, **more)
        rng = arguments.generator(self.random_state if random_state is None else random_state)
        return queries.as_outputs(query, sample_outputs(query.model, query.data, rng))

    def to_dense(self) -> dense.Dense:
        """`start[s]`, `trans[x, s, s']` and `emit[x, s', y]`, with covariates at their means.

        `start` comes before any input, unless it was learnt: then it is the first step's state.
        Joint states count in mixed radix, the first component being the most significant.
        """
        return dense.to_dense(self._fitted())

    def summary(self, X: Any = None, Y: Any = None, **more: Unpack[StepData]) -> Summary:
        """Every parameter with its label and its standard error, in the data's own units.

        A large model, or a plain fit that did not converge, has standard errors only if it is
        given its training data here.
        """
        model, errors = self._fitted(), self._errors
        if not model.output.is_exact:
            raise InputError('a model with inference="approximate" has no such table: use rules()')
        if Y is not None:
            with Workers(self.n_jobs) as workers:
                errors = standard_errors(model, self._query(X, Y, **more).data, workers)
        elif X is not None or more:
            raise InputError("Y is None: standard errors need the outputs, as in summary(X, Y)")
        return summary_of(model, errors)

    def timeline(
        self, X: Any, Y: Any = None, sequence: int = 0, **more: Unpack[StepData]
    ) -> StateTimeline:
        """The states along one of the sequences. A notebook draws it, with the outputs."""
        return queries.timeline(self._query(X, Y, **more), sequence)

    def rules(self, names: Mapping[Any, str] | None = None) -> Any:
        """The model in sentences: print it, index it, or `to_json()`.

        They are rules about the inputs where those decide the state, and else describe the states.
        """
        return states_of(self._fitted(), self.evidence_, names) or Rules(self._explainer(names))

    def diagram(self, names: Mapping[Any, str] | None = None) -> Diagram:
        """The states and their moves, as `.svg` and `.dot`. A notebook draws it."""
        states = states_of(self._fitted(), self.evidence_, names)
        return diagram_of(self._explainer(names)) if states is None else states.diagram()

    def story(
        self,
        sequence: Any,
        times: Sequence[Any] | None = None,
        names: Mapping[Any, str] | None = None,
        **more: Unpack[StepData],
    ) -> Any:
        """Which event of one sequence set which latch, and how the probability moved.

        With emissions, covariates or a learnt start, it is the `timeline` from the inputs alone.
        """
        if not has_regressions(self._fitted()) and not more:
            return story_of(self._explainer(names), sequence, times)
        each: Any = {name: None if one is None else [one] for name, one in more.items()}
        return self.timeline(None if sequence is None else [sequence], **each)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "model_"):
            return super()._repr_mimebundle_(**options)
        if (states := states_of(self.model_, self.evidence_, None)) is None:
            return notebook_view(self)
        picture = f'<div style="overflow:auto">{states.diagram().svg}</div>'
        words = f'<pre style="white-space:pre-wrap">{escape(str(states))}</pre>'
        page = picture + words + self.summary()._repr_html_()
        return {"text/plain": repr(self), "text/html": page}

    def _explainer(self, names: Mapping[Any, str] | None) -> Explainer:
        return Explainer(self._fitted(), self.evidence_, names, self.reading_)

    def _query(self, X: Any, Y: Any, **more: Any) -> HMMQuery:
        return HMMQuery.of(self._fitted(), self.n_jobs, X, Y, **more).passing_over_unseen()

    def _keep(self, learnt: TrainedHMM) -> Self:
        self._adopt(learnt.model)
        self.history_ = learnt.history
        self.converged_ = learnt.converged
        self.n_updates_ = learnt.n_updates
        self._errors = learnt.errors
        return self

    @abstractmethod
    def _shapes(self) -> Shapes: ...

    def _check_settings(self) -> None:
        is_named = isinstance(self.init, str) and self.init in ("sticky", "random")
        is_fitted = isinstance(self.init, type(self)) and hasattr(self.init, "model_")
        if not (is_named or is_fitted):
            raise InputError(
                f"init must be 'sticky', 'random' or a fitted {type(self).__name__}, "
                f"not {self.init!r:.60}"
            )
        check_form(self.get_params(deep=False))
        arguments.check_whole("n_restarts", self.n_restarts, 1)
        arguments.check_whole("max_iter", self.max_iter, 1)
        arguments.check_number("tol", self.tol)
        arguments.check_number("max_time", self.max_time, None)
        arguments.check_jobs(self.n_jobs)
        arguments.check_seed(self.random_state)

    def _training_record(self) -> dict[str, Any]:
        history = self.history_.tolist()
        record = {"history": history, "converged": self.converged_, "n_updates": self.n_updates_}
        if self._errors is not None:
            errors = self._errors.tolist()
            record["standard_errors"] = [None if math.isnan(e) else e for e in errors]
        return record

    def _restore(self, training: dict[str, Any]) -> None:
        model = self.model_
        if not isinstance(model, SequenceModel):
            raise InputError("its output must have a context for each input")
        record: _TrainingRecord = checked(training, _TrainingRecord, "training")
        self.history_ = np.array(record.history)
        self.converged_, self.n_updates_ = record.converged, record.n_updates
        if (errors := record.standard_errors) is not None:
            if not model.output.is_exact or len(errors) != estimates.n_estimates(model):
                raise InputError("training.standard_errors must have one for each estimate")
            self._errors = np.array(errors, float)

    def __sklearn_clone__(self) -> Self:
        """A model given as `init` must stay fitted."""
        return super().__sklearn_clone__().set_params(init=self.init)


def _one_or_all(each: Any) -> Any:
    return each[0] if len(each) == 1 else tuple(each)

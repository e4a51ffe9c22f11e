"""A label for each sequence, as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin

from latchhmm.data.events import Events, encode
from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.estimators import labels, settings
from latchhmm.estimators.base import Estimator, occurring, warn
from latchhmm.estimators.explaining import Explaining
from latchhmm.explain import split
from latchhmm.explain.gathering import gather
from latchhmm.inference.filtering import at_end, predict
from latchhmm.inference.workers import Workers
from latchhmm.learning.blas import one_blas_thread
from latchhmm.learning.cases import Cases
from latchhmm.learning.control import Control, Progress
from latchhmm.learning.interrupts import deferred_interrupt
from latchhmm.learning.labelled.learning import Goal, learn
from latchhmm.learning.structure import memory
from latchhmm.learning.structure.shapes import Shapes
from latchhmm.model.outputs import AdditiveOutput
from latchhmm.model.parameters import Model
from latchhmm.stored import Record, checked

_MOST_CLASSES = 200


class LatchClassifier(Explaining, ClassifierMixin, Estimator):
    """Learns which earlier events, in what order, decide a sequence's label.

    Parameters
    ----------
    n_latches, n_values : the shape of one exact block, or "auto" to find the smallest model.
        `n_values` counts the uncommitted value.
    max_latches : an upper limit for "auto".
    early : learn from every prefix, so that an unfinished case gets a calibrated probability.
    soft : let a latch be rewritten where the data pays for it.
    n_free : ordinary components, which may take any value at any step, beside the latches.
    inference : "exact" for one block of coupled latches, "approximate" for many small blocks
        under an additive output (`n_latches` is then an upper limit), or "auto" for the better.
    class_weight : None, "balanced", or a weight for each class. It moves the probabilities, and
        never passes for evidence.
    positive : the class, or list of classes, that rules and alerts speak of. By default, every
        class but the commonest.
    max_time : seconds after which the search keeps its best model so far, as it does on Ctrl-C.
    n_jobs : threads; -1 is every core. It does not change the model.
    random_state : a seed. One seed gives one model.

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba`'s columns.
    n_latches_ : how many latches the model has; 0 if nothing bears on the label.
    size_curve_ : (latches, held-out log-loss) for the best model found at each size.
    """

    def __init__(
        self,
        n_latches: int | Literal["auto"] = "auto",
        n_values: int | Literal["auto"] = "auto",
        *,
        max_latches: int | None = None,
        early: bool = False,
        soft: bool = False,
        n_free: int = 0,
        inference: Literal["auto", "exact", "approximate"] = "auto",
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        positive: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_latches = n_latches
        self.n_values = n_values
        self.max_latches = max_latches
        self.early = early
        self.soft = soft
        self.n_free = n_free
        self.inference = inference
        self.class_weight = class_weight
        self.positive = positive
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        held_out: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn, measure the model on held-out cases, then finish on all of them.

        `sample_weight` counts cases: 2 is as much evidence as two equal cases. `held_out` marks
        the cases to measure on; by default it is a fifth of each class, given 100 cases or more.
        `progress` is called with the name of the stage and the fraction that is done.
        """
        self._check_settings()
        rng = settings.generator(self.random_state)
        classes, cases = _cases(X, y, sample_weight)
        withheld = labels.held_out_weights(held_out, cases.labels, cases.weights, rng)
        training, measuring = _divided(cases, withheld, classes)
        goal = self._goal(classes, np.bincount(cases.labels, cases.weights, len(classes)))
        positive, alphabets = self._positive(classes), (cases.sequences.symbols, classes)
        if goal.is_exact_only or self.n_values != "auto" or self.n_free:
            steps = goal.steps(training, len(classes))
            memory.check_fits(goal.exact_shapes, steps, 16, "n_latches", "n_values")
        with Workers(self.n_jobs) as workers, one_blas_thread():
            control = Control(workers, self.max_time, progress or Control.progress)
            with deferred_interrupt(control):
                learnt = learn(training, measuring, alphabets, goal, rng, control)
            if not learnt.is_measured:
                training, measuring = cases.take(np.flatnonzero(cases.weights)), None
            scored = None if measuring is None else _examples(measuring, classes)
            models = learnt.finished, learnt.measured, _constant(learnt.measured, training)
            evidence = gather(*models, 0, _examples(training, classes), scored, positive)
        evidence.size_curve = [(n, loss) for n, loss in learnt.size_curve]
        marks = withheld > 0
        if measuring is not None and (withheld == cases.weights)[marks].all():
            evidence.split = split.remember(learnt.measured, _examples(cases, classes), marks)
        self._adopt(learnt.finished)
        self.evidence_, self._stopped = evidence.to_json(), control.stopped
        if control.stopped:
            warn(f"the fit stopped early because {control.stopped}; it keeps its best model so far")
        elif learnt.is_doubtful:
            warn("the model fits every case, but there are too few cases to rule out chance")
        elif not any(len(block.inputs) for block in self.model_.blocks):
            warn("no event bears on the label beyond chance, so the model has no latch")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(sequences, classes). An input that training never saw leaves the state alone."""
        model = self._fitted()
        steps = at_end(model, self._inputs(X))
        with Workers(self.n_jobs) as workers:
            if len(model.blocks) < 2:
                return predict(model, steps, workers)
            # Many blocks cost more to filter than equal sequences cost to find.
            distinct, rows = np.unique(steps.first_equal(), return_inverse=True)
            return predict(model, steps.take(distinct), workers)[rows]

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of sequences whose label is predicted."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        if not len(likeliest):
            raise InputError("X has no sequences to score")
        given = Events(*labels.encode_labels(y, len(likeliest)), np.array([0, len(likeliest)]))
        is_right = given.recode(self.model_.output_symbols).codes == likeliest
        return float(
            np.average(is_right, weights=labels.case_weights(sample_weight, len(is_right)))
        )

    @property
    def classes_(self) -> np.ndarray:
        return labels.as_array(self._fitted().output_symbols)

    @property
    def n_latches_(self) -> int:
        return self._fitted().n_latches

    @property
    def size_curve_(self) -> list[tuple[int, float]]:
        self._fitted()
        return [(int(n), loss) for n, loss in (self.evidence_ or {}).get("size_curve") or []]

    def _goal(self, classes: tuple[Any, ...], totals: np.ndarray) -> Goal:
        """`totals` is each class's weight in the data."""
        shapes = Shapes.of(self.n_latches, self.n_values, self.soft, self.n_free, self.max_latches)
        weights = labels.class_weights(self.class_weight, classes, totals)
        return Goal(shapes, self.inference, self.early, weights)

    def _positive(self, classes: tuple[Any, ...]) -> list[int] | None:
        named = self.positive
        return None if named is None else labels.positions(named, classes, "positive") or None

    def _check_settings(self) -> None:
        settings.check_whole("n_latches", self.n_latches, 1, "auto")
        settings.check_whole("n_values", self.n_values, 2, "auto")
        settings.check_whole("max_latches", self.max_latches, 1, None)
        if self.max_latches and self.n_latches != "auto" and self.n_latches > self.max_latches:
            raise InputError(
                f"n_latches is {self.n_latches}, but max_latches is {self.max_latches}"
            )
        settings.check_flag("early", self.early)
        settings.check_flag("soft", self.soft)
        settings.check_whole("n_free", self.n_free, 0)
        settings.check_choice("inference", self.inference, "auto", "exact", "approximate")
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                settings.check_number(f"class_weight[{label!r:.40}]", weight)
        else:
            settings.check_choice("class_weight", self.class_weight, None, "balanced")
        settings.check_number("max_time", self.max_time, None)
        settings.check_jobs(self.n_jobs)
        settings.check_seed(self.random_state)

    def _training_record(self) -> dict[str, Any]:
        return {}

    def _restore(self, training: dict[str, Any]) -> None:
        checked(training, Record, "training")
        model: Model = self.model_
        if model.output.n_contexts != 1 or len(model.output_symbols) < 2:
            raise InputError("a classifier's output must have one context and two classes or more")


def _cases(X: Any, y: Any, sample_weight: Any) -> tuple[tuple[Any, ...], Cases]:
    sequences = encode(X)
    if not len(sequences):
        raise InputError("X has no sequences to learn from")
    classes, positions = labels.encode_labels(y, len(sequences))
    if len(classes) > _MOST_CLASSES:
        raise InputError(
            f"there are {len(classes):,} distinct labels, and the limit is {_MOST_CLASSES}. "
            "A label must be a class, not a measurement or an id"
        )
    if not (seen := tuple(occurring(sequences))):
        raise InputError("every sequence is empty, so there is nothing to learn from")
    weights = labels.case_weights(sample_weight, len(sequences))
    return classes, Cases(sequences.recode(seen), positions, weights)


def _examples(cases: Cases, classes: tuple[Any, ...]) -> Examples:
    return Examples.of_cases(cases.sequences, cases.labels, classes, cases.weights)


def _constant(model: Model, cases: Cases) -> Model:
    sizes = np.bincount(cases.labels, cases.weights, len(model.output_symbols)) + 0.5
    output = AdditiveOutput(np.log(sizes)[None], np.zeros((1, 0, len(sizes))))
    return replace(model, blocks=(), output=output)


def _divided(
    cases: Cases, withheld: np.ndarray, classes: tuple[Any, ...]
) -> tuple[Cases, Cases | None]:
    training, measuring = (
        replace(cases, weights=part).take(np.flatnonzero(part))
        for part in (cases.weights - withheld, withheld)
    )
    if not len(training):
        raise InputError("every case is held out, so there is nothing to learn from")
    if len(present := np.unique(training.labels)) == 1:
        which = "case" if len(classes) == 1 else "training case"
        raise InputError(
            f"every {which} has the label {classes[present[0]]!r:.60}, "
            "and learning needs two classes or more"
        )
    return training, measuring if len(measuring) else None

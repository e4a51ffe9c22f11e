"""From labelled cases to a classifier: the exact block, or many latches where they do better."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from latchhmm.data.events import offsets_of
from latchhmm.inference.filtering import predict
from latchhmm.inference.steps import Steps
from latchhmm.learning import logistic
from latchhmm.learning.additive import Additive
from latchhmm.learning.cases import Cases
from latchhmm.learning.control import Control
from latchhmm.learning.interrupts import should_stop
from latchhmm.learning.labelled import prefixes, selection
from latchhmm.learning.labelled.many import ManyLatches
from latchhmm.learning.labelled.one_block import FEW_EVENTS, Alphabets, ExactSearch
from latchhmm.learning.labelled.selection import Option
from latchhmm.learning.refit import finish, in_memory, reweighted
from latchhmm.learning.sampling import stratified
from latchhmm.learning.structure.shapes import Shapes
from latchhmm.model.outputs import TableOutput
from latchhmm.model.parameters import Model

# The search sees a sample of this size. Only the output is then refitted on everything.
_MOST_CASES, _MOST_STEPS, _LEAST_CASES = 50_000, 4_000_000, 400
# Standard errors by which many latches must beat the exact block, with and without other signs.
_LEAD_IF_EXPECTED, _LEAD_IF_NOT = 1.0, 3.0
_FEW_CASES = 60


@dataclass(frozen=True)
class Goal:
    shapes: Shapes
    inference: Literal["auto", "exact", "approximate"] = "auto"
    early: bool = False
    class_weights: np.ndarray | None = None

    @property
    def is_exact_only(self) -> bool:
        is_sized = self.shapes.n_latches is not None or self.shapes.n_values is not None
        return self.inference == "exact" or (self.inference == "auto" and is_sized)

    @property
    def exact_shapes(self) -> Shapes:
        """Under approximate inference, `n_latches` is no more than an upper limit."""
        if self.inference != "approximate":
            return self.shapes
        most = self.shapes.n_latches or self.shapes.max_latches
        return replace(self.shapes, n_latches=None, max_latches=most)

    def steps(self, cases: Cases, n_classes: int) -> Steps:
        """The form in which `finish` takes cases."""
        steps = _labelled(cases, n_classes)
        return prefixes.at_every_prefix(steps) if self.early else steps


class Learnt(NamedTuple):
    measured: Model  # has seen the training cases alone
    finished: Model  # has seen the held-out ones too
    size_curve: list[tuple[int, float]]  # latches and held-out loss
    is_doubtful: bool = False  # fits every case, but there are too few to rule out chance
    is_measured: bool = True  # False if the held-out cases had to be learnt from after all


class _Choice(NamedTuple):
    build: Callable[[Steps | None], Model]
    size_curve: list[tuple[int, float]]
    is_doubtful: bool = False


def learn(
    training: Cases,
    held_out: Cases | None,
    alphabets: Alphabets,
    goal: Goal,
    rng: np.random.Generator,
    control: Control,
) -> Learnt:
    n_classes = len(alphabets[1])
    given = [training] if held_out is None else [training, held_out]
    parts, is_sample = _searchable([_labelled(cases, n_classes) for cases in given], goal, rng)
    choice = _choose(parts[0], parts[-1], held_out is not None, alphabets, goal, rng, control)
    control.progress("finishing on all cases", 0.9)
    measured = choice.build(None)
    if held_out is not None and _lacks_examples(measured, *parts):
        everything = _joined(parts).merged()
        search = ExactSearch(everything, alphabets, goal.exact_shapes)
        model = search.model(search.run(rng, control, is_only_hope=True))
        if _is_faultless(model, everything):
            shard = _joined([goal.steps(cases, n_classes) for cases in given])
            model = finish(model, in_memory(shard), goal.class_weights)
            return Learnt(model, model, [], is_measured=False)
    if is_sample or isinstance(measured.output, TableOutput):
        shards = [goal.steps(cases, n_classes) for cases in given] if is_sample else parts
        finished = finish(measured, in_memory(_joined(shards)), goal.class_weights)
        if is_sample or goal.class_weights is not None:
            measured = finish(measured, in_memory(shards[0]), goal.class_weights)
    else:
        finished = reweighted(choice.build(_joined(parts).merged()), goal.class_weights)
        measured = reweighted(measured, goal.class_weights)
    return Learnt(measured, finished, choice.size_curve, choice.is_doubtful)


def _choose(
    steps: Steps,
    held_out: Steps,
    has_held_out: bool,
    alphabets: Alphabets,
    goal: Goal,
    rng: np.random.Generator,
    control: Control,
) -> _Choice:
    shapes, weights = goal.exact_shapes, held_out.weights
    # Overfitting a class that is not held out would look like a gain.
    n_learnt, n_checked = (np.count_nonzero(part.output_counts) for part in (steps, held_out))
    may_grow = not goal.is_exact_only and has_held_out and n_checked > 1
    search = ExactSearch(steps, alphabets, shapes)
    options = [_as_option(_no_latch(steps, alphabets), held_out)]
    is_doubtful, least_lead = False, _LEAD_IF_EXPECTED
    if goal.inference != "approximate" or not may_grow:
        found = search.run(rng, control, is_only_hope=not may_grow)
        if not found.structure.components and steps.weights.sum() < _FEW_CASES:
            # A handful of examples cannot pay for any rule, yet a user who gives them wants it.
            louder = replace(steps, weights=steps.weights * _FEW_CASES / steps.weights.sum())
            guess = ExactSearch(louder, alphabets, shapes).run(rng, control, is_only_hope=True)
            is_doubtful = bool(guess.structure.components) and _is_faultless(
                search.model(guess), steps
            )
            found = guess if is_doubtful else found
        model = search.model(found)
        if model.blocks[0].structure.components:
            options.append(_as_option(model, held_out))
        if may_grow and not should_stop(control) and not search.leads(found).grown:
            is_sharp = 0 < len(found.view.inputs) <= FEW_EVENTS or _is_faultless(model, steps)
            may_grow = not (found.is_crisp and is_sharp) and n_checked >= n_learnt
            least_lead = _LEAD_IF_NOT
    chosen = options[-1]
    if may_grow and not should_stop(control):
        many = ManyLatches(search.occurrences, held_out, alphabets, rng, control)
        exact, incumbent = options, chosen

        def choose(others: list[Option]) -> Option:
            return selection.choose(exact + others, incumbent, least_lead, weights, goal.early)

        others = many.options(goal.shapes, choose)
        chosen, options = choose(others), exact + others
    curve = selection.size_curve(options, chosen, weights) if has_held_out else []
    return _Choice(chosen.build, curve, is_doubtful)


def _lacks_examples(model: Model, training: Steps, held_out: Steps) -> bool:
    """Whether the labels follow an exact rule, part of which shows in held-out cases alone."""
    is_exact = isinstance(model.output, TableOutput)
    return is_exact and _is_faultless(model, training) and not _is_faultless(model, held_out)


def _is_faultless(model: Model, steps: Steps) -> bool:
    return bool((predict(model, steps).argmax(axis=1) == steps.labels).all())


def _no_latch(steps: Steps, alphabets: Alphabets) -> Model:
    counts = steps.output_counts + 0.5
    return Additive((), logistic.logits_of(counts / counts.sum()).T).model(*alphabets)


def _as_option(model: Model, held_out: Steps) -> Option:
    losses = -np.log(predict(model, held_out)[np.arange(len(held_out)), held_out.labels])
    return Option(
        model.n_latches,
        losses,
        lambda steps: model if steps is None else finish(model, in_memory(steps)),
    )


def _labelled(cases: Cases, n_classes: int) -> Steps:
    return Steps.labelled(cases.sequences, cases.labels, cases.weights, n_classes)


def _searchable(
    parts: list[Steps], goal: Goal, rng: np.random.Generator
) -> tuple[list[Steps], bool]:
    """The training and held-out cases, merged and within the limits, and whether that has changed
    how common each class is."""
    merged = [part.merged() for part in parts]
    excess = max(len(merged[0]) / _MOST_CASES, len(merged[0].inputs) / _MOST_STEPS)
    wanted = max(_LEAST_CASES, int(len(merged[0]) / max(excess, 1)))
    is_sample = wanted < len(merged[0])
    if is_sample:
        sizes = [wanted * len(part) // len(parts[0]) + 1 for part in parts]
        rows = [stratified(part.labels, n, rng) for part, n in zip(parts, sizes, strict=True)]
        merged = [part.take(kept).merged() for part, kept in zip(parts, rows, strict=True)]
    if goal.early:
        merged = [prefixes.as_cases(part, _MOST_CASES, _MOST_STEPS // 2, rng) for part in merged]
    return merged, is_sample


def _joined(parts: list[Steps]) -> Steps:
    inputs, outputs, lengths, weights = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("inputs", "outputs", "lengths", "weights")
    )
    offsets = offsets_of(lengths)
    return replace(parts[0], inputs=inputs, outputs=outputs, offsets=offsets, weights=weights)

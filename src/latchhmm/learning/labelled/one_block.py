"""The best single exact block for labelled cases, with grown latches as the search's scout."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.inference.filtering import predict
from latchhmm.inference.steps import Steps
from latchhmm.learning import logistic
from latchhmm.learning.control import Control
from latchhmm.learning.em import reshaping
from latchhmm.learning.labelled.growing import Growth
from latchhmm.learning.labelled.grown import Grown
from latchhmm.learning.labelled.occurrences import NO_INPUT, Occurrences
from latchhmm.learning.refit import finish, in_memory
from latchhmm.learning.structure.problem import Candidate
from latchhmm.learning.structure.search import Effort, Search
from latchhmm.learning.structure.shapes import Shapes
from latchhmm.model.outputs import TableOutput
from latchhmm.model.parameters import Block, Model

Alphabets = tuple[tuple[Symbol, ...], tuple[Symbol, ...]]

_MOST_LEADS, _MOST_SPARE = 12, 30
# A long search pays only where a few events promise a sharp rule, or nothing else is to be had.
FEW_EVENTS, _SHARP_SHARE, _NEARLY_ALL = 6, 0.1, 0.75
_BRIEF = Effort(patience=1, max_work=100_000_000, tries_races=False)
_BLIND = Effort(patience=4, max_work=600_000_000, tries_races=False)
_THOROUGH = Effort(max_work=2_000_000_000, tries_races=False)


class Leads(NamedTuple):
    """Grown latches that explain more of a model's errors than chance would."""

    grown: list[Grown]
    share: float  # of the loss, that they save
    spare: int  # leads and events that are to be expected from the number of classes alone

    @property
    def are_diffuse(self) -> bool:
        """Whether many events each explain a little, so that no one block can be the answer."""
        events = {x for one in self.grown for x in (one.input, one.previous)} - {NO_INPUT}
        is_full = len(self.grown) >= _MOST_LEADS + self.spare - 1
        return is_full and len(events) > FEW_EVENTS + self.spare + 2 and self.share < _NEARLY_ALL

    @property
    def are_sharp(self) -> bool:
        return len(self.inputs) <= FEW_EVENTS + self.spare and self.share > _SHARP_SHARE

    @property
    def inputs(self) -> np.ndarray:
        """Neighbours and endings often stand in for something simpler, so they come second."""
        plain = [o.input for o in self.grown if o.previous == NO_INPUT and o.kind != "ending"]
        rest = [x for one in self.grown for x in (one.input, one.previous) if x != NO_INPUT]
        return np.unique(np.array(plain or rest, np.int64))


class _Scouted(Search):
    scout: Callable[[Candidate], np.ndarray]

    def _follow_leads(self) -> bool:
        while not self._is_perfect():
            before, inputs = self.best, self.scout(self.best)
            if not len(inputs):
                return False
            self._refine_once(np.union1d(before.view.inputs, inputs), self.problem.all_contexts)
            if self.best.length > before.length - 1:
                break
        return True

    def _is_settled(self, has_leads: bool, failures: int) -> bool:
        return super()._is_settled(has_leads, max(failures, 1))


class ExactSearch:
    def __init__(self, steps: Steps, alphabets: Alphabets, shapes: Shapes) -> None:
        self.steps, self.alphabets, self.shapes = steps, alphabets, shapes
        self._leads: dict[float, Leads] = {}

    @cached_property
    def occurrences(self) -> Occurrences:
        return Occurrences(self.steps)

    def run(self, rng: np.random.Generator, control: Control, is_only_hope: bool) -> Candidate:
        def scout(candidate: Candidate) -> np.ndarray:
            leads = self.leads(candidate)
            if is_only_hope or leads.are_sharp:
                search.effort = _THOROUGH
            else:
                search.effort = _BRIEF if leads.grown or candidate.structure.sizes else _BLIND
            return leads.inputs

        search = _Scouted(self.steps, self.shapes, _THOROUGH, rng, control)
        search.scout = scout
        if not is_only_hope and self.leads(search.best).are_diffuse:
            return search.best
        return search.run()

    def leads(self, candidate: Candidate) -> Leads:
        if candidate.length not in self._leads:
            logits = logistic.logits_of(predict(self.model(candidate), self.steps))
            growth = Growth(self.occurrences, logits)
            before = growth.errors.losses.sum()
            spare = min(self.steps.n_outputs - 2, _MOST_SPARE)
            while (room := _MOST_LEADS + spare - len(growth.grown)) > 0:
                if not growth.extend(room, growth.significance, thorough=True):
                    break
            share = 1 - growth.errors.losses.sum() / before
            self._leads[candidate.length] = Leads(growth.grown, share, spare)
        return self._leads[candidate.length]

    def model(self, candidate: Candidate) -> Model:
        """In the shape that was asked for, with a calibrated output."""
        home = self.shapes.holding(candidate.structure)
        assert home is not None
        run = reshaping.padded(candidate.run, home)
        block = Block(home, candidate.view.inputs, run.moves[0])
        n_classes = self.steps.n_outputs
        emit = run.emit[0, 0].T if run.emit.size else np.ones((home.n_states, n_classes))
        rough = Model(*self.alphabets, (block,), TableOutput(emit[None]))
        return finish(rough, in_memory(self.steps), tie=True)

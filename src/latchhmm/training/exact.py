"""The best single exact block for labelled cases, with grown latches as the search's scout."""

from functools import cached_property

import numpy as np

from latchhmm.events.symbols import Symbol
from latchhmm.inference.filtering import predict
from latchhmm.inference.steps import Steps
from latchhmm.model.parameters import Block, Model, TableOutput
from latchhmm.training import logistic, reshaping
from latchhmm.training.control import Control
from latchhmm.training.finishing import finish, in_memory
from latchhmm.training.growing import Growth
from latchhmm.training.grown import Grown
from latchhmm.training.occurrences import NO_INPUT, Occurrences
from latchhmm.training.problem import Candidate
from latchhmm.training.search import Effort, Search, Shapes

Alphabets = tuple[tuple[Symbol, ...], tuple[Symbol, ...]]

_MOST_LEADS = 12
# Where many events matter, no one block will be the answer, so it gets little effort.
_FEW_EVENTS = 6
_BRIEF = Effort(patience=1, max_work=120_000_000)
_THOROUGH = Effort(max_work=2_000_000_000)


class ExactSearch:
    def __init__(self, steps: Steps, alphabets: Alphabets, shapes: Shapes) -> None:
        self.steps, self.alphabets, self.shapes = steps, alphabets, shapes
        self._leads: dict[float, list[Grown]] = {}

    @cached_property
    def occurrences(self) -> Occurrences:
        return Occurrences(self.steps)

    def run(self, rng: np.random.Generator, control: Control, is_only_hope: bool) -> Candidate:
        search = Search(self.steps, self.shapes, _THOROUGH, rng, control, self._scout)
        if not is_only_hope and len({one.input for one in self.leads(search.best)}) > _FEW_EVENTS:
            search.effort = _BRIEF
        return search.run()

    def leads(self, candidate: Candidate) -> list[Grown]:
        """Grown latches that explain more of the candidate's errors than chance would."""
        if candidate.length not in self._leads:
            logits = logistic.logits_of(predict(self.model(candidate), self.steps))
            growth = Growth(self.occurrences, logits)
            while (room := _MOST_LEADS - len(growth.grown)) > 0:
                if not growth.extend(room, growth.significance, thorough=True):
                    break
            self._leads[candidate.length] = growth.grown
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

    def _scout(self, candidate: Candidate) -> np.ndarray:
        leads = self.leads(candidate)
        plain = [one.input for one in leads if one.previous == NO_INPUT and one.kind != "ending"]
        rest = [x for one in leads for x in (one.input, one.previous) if x != NO_INPUT]
        return np.unique(np.array(plain or rest, np.int64))

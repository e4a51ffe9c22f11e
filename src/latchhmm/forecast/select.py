"""Choosing among the learners' models, by their loss on moments that they did not see."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from latchhmm.latches.model import RuleModel

# In nats of validation loss. A meaningless addition saves t nats with a chance under e^-t.
BLOCK_PENALTY = -2.0  # Its search has checked its description length, and it is the least to read.
BLOCK_EVENT_PENALTY = 2.0  # in its place, for each event of a block that cannot be validated
BLOCK_LATCH_PENALTY = 3.0  # for each latch of a block past the events that the strong rules name
STRONG_PENALTY = 0.5  # Each strong rule has already saved its own penalty.
WEAK_PENALTY = 4.5  # Nobody reads weak rules, so they are kept only where they clearly pay.
RARE_ERRORS_WEAK_PENALTY = 2.0  # Errors that are so rare are seldom noise.
RARE_ERRORS = 0.03  # nats a case
SHRINKAGE_PENALTY = 1.0  # for holding back the weights of rules that a user gave
TAUGHT_PENALTY = -1.0  # The model that such rules imitate has already been validated.
SIZE_PENALTY = 0.0007  # a share of the loss, for each doubling of the latches


class Finished(NamedTuple):
    """The two share their blocks. Only the first `n_proposed` rules of `model` may be findings."""

    measured: RuleModel  # has not seen the held-out moments
    model: RuleModel  # has seen all
    n_proposed: int = 0


class Contender(NamedTuple):
    n_latches: int
    loss: float  # in all, on the validation moments
    penalty: float
    finish: Callable[[], Finished]
    nat: float = 1.0  # in the units of the loss, which for a number are its own

    @property
    def cost(self) -> float:
        for_size = SIZE_PENALTY * self.n_latches.bit_length()
        return self.loss * (1 + for_size) + self.penalty * self.nat


def select(contenders: Sequence[Contender]) -> Contender:
    return min(contenders, key=lambda contender: contender.cost)


def size_curve(
    contenders: Sequence[Contender], chosen: Contender, n_latches: int, total: float
) -> list[tuple[int, float]]:
    """Latches and mean loss of each that beats all smaller ones, and of the one that was chosen,
    which has `n_latches` once it is finished."""
    points: dict[int, float] = {}
    for one in sorted(contenders, key=lambda one: (one.n_latches, one.loss)):
        if one is not chosen and all(one.loss < loss for loss in points.values()):
            points[one.n_latches] = one.loss
    points[n_latches] = chosen.loss
    return sorted((n, float(loss / total)) for n, loss in points.items())

"""Choosing among the learners' candidates, by their loss on moments that they did not see."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from latchhmm.latches.model import RuleModel

# Tolls, in nats of validation loss. A meaningless addition saves t nats with a chance under e^-t.
BLOCK_TOLL = -2.0  # It has paid for itself in description length, and is the smallest to read.
EVENT_TOLL = 2.0
LATCH_TOLL = 3.0  # for each latch of a block past the events that the strong rules name
STRONG_TOLL = 0.5  # These have paid too.
# A few strong rules and an even noise are most often all there is. Beside many rules there is
# usually more, as there is where errors are too rare to be noise.
WEAK_TOLLS, FEW_RULES, RARE_ERRORS = (4.5, 2.0), 3, 0.03
TAUGHT_TOLL = -1.0  # Their teacher has paid.
GRADED_TOLL = 0.5  # They are tried only where they were asked for.
SIZE_TOLL = 0.0007  # a share of the loss, for each doubling of the latches


class Finished(NamedTuple):
    """The two share their blocks and their first `n_proposed` rules."""

    measured: RuleModel  # has not seen the held-out moments
    model: RuleModel  # has seen all
    n_proposed: int = 0


class Candidate(NamedTuple):
    n_latches: int
    loss: float  # in all, on the validation moments
    toll: float
    finish: Callable[[], Finished]
    nat: float = 1.0  # in the units of the loss, which for a number are its own

    @property
    def cost(self) -> float:
        return self.loss * (1 + SIZE_TOLL * self.n_latches.bit_length()) + self.toll * self.nat


def select(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.cost)


def size_curve(
    candidates: Sequence[Candidate], chosen: Candidate, n_latches: int, total: float
) -> list[tuple[int, float]]:
    """Latches and mean loss of each that beats all smaller ones, and of the one that was chosen,
    which has `n_latches` once it is finished."""
    points: dict[int, float] = {}
    for one in sorted(candidates, key=lambda one: (one.n_latches, one.loss)):
        if one is not chosen and all(one.loss < loss for loss in points.values()):
            points[one.n_latches] = one.loss
    return sorted(
        (n, float(loss / total)) for n, loss in (points | {n_latches: chosen.loss}).items()
    )

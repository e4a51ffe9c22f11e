"""An invariant that a log suggests, before its breaches are counted."""

import math
from typing import NamedTuple

from latchhmm.discover.invariants import AnyInvariant

MOST_BROKEN = 0.05
"""The share of its cases that may break what "nearly always" holds."""

LEAST_WEIGHT = 5.0
"""What a fifth of the cases break is no invariant at all."""


class Proposal(NamedTuple):
    """Its weight will be `stake` over the cases that break it, and at most `ceiling`."""

    invariant: AnyInvariant
    stake: float
    ceiling: float = math.inf
    interest: float = 0.0  # how much it says beside others of its topic; 0 is never listed
